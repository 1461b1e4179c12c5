package wire

import "bytes"

// The functions here find the edges of JSON values without decoding them. On
// valid JSON they are exact; on anything else they stay within bounds.

// skipSeparators returns the index of the next token at or after i.
func skipSeparators(b []byte, i int) int {
	for ; i < len(b); i++ {
		if c := b[i]; c > ' ' && c != ',' && c != ':' {
			break
		}
	}
	return i
}

// skipString returns the index just past the string that opens at b[i].
func skipString(b []byte, i int) int {
	for i++; ; {
		n := bytes.IndexByte(b[i:], '"')
		if n < 0 {
			return len(b)
		}
		i += n + 1
		backslashes := 0
		for b[i-2-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i
		}
	}
}

// skipValue returns the index just past the value that starts at b[i].
func skipValue(b []byte, i int) int {
	for depth := 0; i < len(b); {
		switch c := b[i]; c {
		case '"':
			i = skipString(b, i)
			if depth == 0 {
				return i
			}
			continue
		case '{', '[':
			depth++
		case '}', ']':
			if depth == 0 {
				return i
			}
			depth--
			if depth == 0 {
				return i + 1
			}
		default:
			if depth == 0 && (c <= ' ' || c == ',') {
				return i
			}
		}
		i++
	}
	return i
}

// flatten turns line breaks into spaces. In valid JSON they are only ever
// white space, and stdio and SSE both end a message at one.
func flatten(b []byte) {
	for _, c := range []byte{'\n', '\r'} {
		for rest := b; ; {
			i := bytes.IndexByte(rest, c)
			if i < 0 {
				break
			}
			rest[i], rest = ' ', rest[i+1:]
		}
	}
}
