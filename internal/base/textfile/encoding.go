package textfile

import (
	"bytes"
	"net/http"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
)

const byteOrderMark = "\uFEFF"

// An Encoding is how a file's text was stored. The zero value is plain UTF-8.
type Encoding struct {
	utf16   string // "utf-16le" or "utf-16be", or empty for UTF-8
	hasMark bool
	// isANSI says that it is Windows-1252, which is Latin-1 with curly quotes and the euro sign.
	isANSI bool
}

// Decode returns data as UTF-8 without a byte order mark, and the encoding that
// it had. Line endings and bytes that are not valid UTF-8 are left as they are,
// so that Encode gives the file back unchanged.
func Decode(data []byte) ([]byte, Encoding) {
	var stored Encoding
	_, name, _ := charset.DetermineEncoding(data, "text/plain; charset="+charsetWithoutMark(data))
	if name != "utf-8" {
		stored.utf16 = name
		data, _ = stored.codec().NewDecoder().Bytes(data) // Invalid input becomes U+FFFD and is not an error.
	}
	data, stored.hasMark = bytes.CutPrefix(data, []byte(byteOrderMark))
	return data, stored
}

// charsetWithoutMark names the encoding to assume if data has no byte order
// mark. Some Windows programs write UTF-16 without one, which the library does
// not recognize, but no other text has a zero byte in its first character.
func charsetWithoutMark(data []byte) string {
	isASCII := func(b byte) bool { return b != 0 && b < utf8.RuneSelf }
	switch {
	case len(data) < 2 || len(data)%2 != 0:
	case isASCII(data[0]) && data[1] == 0:
		return "utf-16le"
	case data[0] == 0 && isASCII(data[1]):
		return "utf-16be"
	}
	return "utf-8"
}

// DecodeOrANSI is Decode for a file that is only read. It always returns valid
// UTF-8, because it takes anything else to be Windows-1252, which Notepad
// calls ANSI.
func DecodeOrANSI(data []byte) []byte {
	text, _ := decodeOrANSI(data)
	return text
}

func decodeOrANSI(data []byte) ([]byte, Encoding) {
	text, stored := Decode(data)
	if !utf8.Valid(text) {
		stored.isANSI = true
		text, _ = stored.codec().NewDecoder().Bytes(text) // Every byte decodes to something.
	}
	return text, stored
}

// DecodeForEditing is DecodeOrANSI for a file that may be binary, and that may be
// written back. It reports false unless data is text that Encode gives back unchanged.
func DecodeForEditing(data []byte) (string, Encoding, bool) {
	text, stored := decodeOrANSI(data)
	// Any bytes can be read as Windows-1252, and many as UTF-16, so those need another sign of being text.
	isText := stored == Encoding{} || strings.HasPrefix(http.DetectContentType(data), "text/")
	if !isText || bytes.IndexByte(text, 0) >= 0 || !bytes.Equal(stored.Encode(text), data) {
		return "", Encoding{}, false
	}
	return string(text), stored, true
}

// LegacyCharset names the character set if it is not one of Unicode's, and is otherwise empty.
func (e Encoding) LegacyCharset() string {
	if e.isANSI {
		return charmap.Windows1252.String()
	}
	return ""
}

// CanEncode reports whether the encoding has every character of a text.
func (e Encoding) CanEncode(text string) bool {
	_, err := e.codec().NewEncoder().String(text)
	return err == nil
}

// HasMark reports whether the text began with a byte order mark.
func (e Encoding) HasMark() bool { return e.hasMark }

// Encode stores UTF-8 text in this encoding. For one that has a LegacyCharset, ask CanEncode first.
func (e Encoding) Encode(text []byte) []byte {
	if e.hasMark {
		text = append([]byte(byteOrderMark), text...)
	}
	data, _ := e.codec().NewEncoder().Bytes(text) // Unicode's encodings have every character.
	return data
}

func (e Encoding) codec() encoding.Encoding {
	if e.isANSI {
		return charmap.Windows1252
	}
	if e.utf16 == "" {
		return encoding.Nop
	}
	codec, _ := charset.Lookup(e.utf16)
	return codec
}
