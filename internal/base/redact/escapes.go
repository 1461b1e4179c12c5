package redact

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// A secret can be written with any mix of the escapes of JSON and of URLs, and
// escaped again after that. So its spellings are not listed. Instead the text
// is unescaped, a layer at a time, and each layer is searched.

// maxLayers is how many times text is unescaped: enough for a URL in JSON that
// is itself inside a JSON string.
const maxLayers = 3

// A scheme is a way of escaping, given as the characters that begin its escapes.
type scheme string

const (
	jsonEscapes scheme = `\`
	urlEscapes  scheme = `%`
	allEscapes         = jsonEscapes + urlEscapes
)

// schemesIn returns the ways in which the outermost layer of a text may have been escaped.
func schemesIn(text string) []scheme {
	if strings.Contains(text, string(jsonEscapes)) && strings.Contains(text, string(urlEscapes)) {
		return []scheme{allEscapes, jsonEscapes, urlEscapes}
	}
	return []scheme{allEscapes}
}

// unescape takes one layer of escapes off text. It also turns each plus into a
// space, since a query string may write either for the other.
func (s scheme) unescape(text string) string {
	special := string(s) + "+"
	if !strings.ContainsAny(text, special) {
		return text
	}
	plain := make([]byte, 0, len(text))
	for {
		i := strings.IndexAny(text, special)
		if i < 0 {
			return string(append(plain, text...))
		}
		var width int
		plain, width = s.appendUnescaped(append(plain, text[:i]...), text[i:])
		text = text[i+width:]
	}
}

// appendUnescaped appends what the start of text stands for, and returns how
// many bytes of text that was: one, unless they are an escape.
func (s scheme) appendUnescaped(dst []byte, text string) (_ []byte, width int) {
	value, isByte, width := rune(text[0]), true, 1
	switch {
	case text[0] == '%' && s != jsonEscapes:
		if b, ok := parseHex(text[1:], 2); ok {
			value, width = b, len("%00")
		}
	case text[0] == '\\' && s != urlEscapes:
		value, isByte, width = parseBackslash(text)
	}
	switch {
	case value == '+':
		return append(dst, ' '), width
	case isByte:
		return append(dst, byte(value)), width
	}
	return utf8.AppendRune(dst, value), width
}

// parseBackslash reads an escape of JSON, or one that Go or Python adds to those.
// A backslash that begins none stands for itself.
func parseBackslash(text string) (value rune, isByte bool, width int) {
	const unitWidth = len(`\u0000`)
	if len(text) > 1 && strings.IndexByte(`/"'`, text[1]) >= 0 {
		return rune(text[1]), true, 2
	}
	if high, ok := parseCodeUnit(text); ok && utf16.IsSurrogate(high) {
		if low, ok := parseCodeUnit(text[unitWidth:]); ok {
			return utf16.DecodeRune(high, low), false, 2 * unitWidth
		}
	}
	value, isRune, rest, err := strconv.UnquoteChar(text, 0)
	if err != nil {
		return '\\', true, 1
	}
	return value, !isRune, len(text) - len(rest)
}

// parseCodeUnit reads \uXXXX.
func parseCodeUnit(text string) (rune, bool) {
	digits, isUnit := strings.CutPrefix(text, `\u`)
	if !isUnit {
		return 0, false
	}
	return parseHex(digits, 4)
}

func parseHex(text string, digits int) (rune, bool) {
	if len(text) < digits || strings.Trim(text[:digits], "0123456789abcdefABCDEF") != "" {
		return 0, false
	}
	value, err := strconv.ParseUint(text[:digits], 16, 16)
	return rune(value), err == nil
}

// withoutCutEscape drops the start of an escape from the end of truncated text.
func withoutCutEscape(text string) string {
	const longest = len(`\ud83d\ude00`) - 1
	for start := max(0, len(text)-longest); start < len(text); start++ {
		if text[start] != '\\' && text[start] != '%' {
			continue
		}
		_, width := allEscapes.appendUnescaped(nil, text[start:])
		if width == 1 && strings.Trim(text[start:], `\%u0123456789abcdefABCDEF`) == "" {
			return text[:start]
		}
		start += width - 1
	}
	return text
}

// inEscaped moves spans of unescape(text), which are in order, to where they are in text.
func (s scheme) inEscaped(text string, spans []span) []span {
	var buffer [utf8.UTFMax]byte
	escaped, plain := 0, 0
	advanceTo := func(target int) int {
		for plain < target {
			decoded, width := s.appendUnescaped(buffer[:0], text[escaped:])
			escaped, plain = escaped+width, plain+len(decoded)
		}
		return escaped
	}
	for i, found := range spans {
		spans[i] = span{start: advanceTo(found.start), end: advanceTo(found.end)}
	}
	return spans
}
