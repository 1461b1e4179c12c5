package agent

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// decodeLatin1 reads data that is not UTF-8 as text of one byte a character, if
// it has none of the control characters that mark a binary file. The character
// set is nil if it has. Encoding the text with that set gives data back.
func decodeLatin1(data []byte) (string, *charmap.Charmap) {
	isControl := func(b byte) bool { return b < ' ' && bytes.IndexByte([]byte("\t\n\v\f\r\x1b"), b) < 0 }
	if utf8.Valid(data) || slices.ContainsFunc(data, isControl) {
		return "", nil
	}
	// Windows-1252 is Latin-1 with curly quotes and the euro sign, but leaves five bytes without a meaning.
	charset := charmap.Windows1252
	if slices.ContainsFunc(data, func(b byte) bool { return charset.DecodeByte(b) == utf8.RuneError }) {
		charset = charmap.ISO8859_1
	}
	text, _ := charset.NewDecoder().Bytes(data) // Every byte has a meaning in it.
	return string(text), charset
}
