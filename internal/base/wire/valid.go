package wire

import (
	"bytes"
	"encoding/binary"
)

// The functions here check JSON's grammar and depth in one pass. They leave
// repeated names and invalid UTF-8 for the two ends to judge. jsontext is as
// fast in a tight loop, but through the daemon it costs a lone caller about 5 µs
// more for each call.
//
// Each takes the index at which its part starts, and returns the index just
// past it, or one of these.
const (
	malformed = -1
	tooDeep   = -2
)

// deepest bounds the recursion whatever the configuration says. Go's decoders
// stop there too.
const deepest = 10_000

// validate returns len(b) if b is one value, nested at most depth deep.
func validate(b []byte, depth int) int {
	end := validValue(b, 0, depth)
	if end >= 0 && end < len(b) {
		return malformed
	}
	return end
}

func isValid(b []byte) bool { return validate(b, deepest) >= 0 }

// validValue takes in the white space on both sides.
func validValue(b []byte, i, depth int) int {
	switch i = skipSpace(b, i); at(b, i) {
	case '"':
		i = validString(b, i)
	case '{':
		i = validContainer(b, i, '}', depth)
	case '[':
		i = validContainer(b, i, ']', depth)
	case 't':
		i = validWord(b, i, "true")
	case 'f':
		i = validWord(b, i, "false")
	case 'n':
		i = validWord(b, i, "null")
	default:
		i = validNumber(b, i)
	}
	return skipSpace(b, i)
}

func validContainer(b []byte, i int, closer byte, depth int) int {
	if depth <= 0 {
		return tooDeep
	}
	if i = skipSpace(b, i+1); at(b, i) == closer {
		return i + 1
	}
	for ; ; i++ {
		if closer == '}' {
			if i = skipSpace(b, validString(b, skipSpace(b, i))); at(b, i) != ':' {
				return malformed
			}
			i++
		}
		switch i = validValue(b, i, depth-1); {
		case i < 0:
			return i
		case at(b, i) == closer:
			return i + 1
		case at(b, i) != ',':
			return malformed
		}
	}
}

func validString(b []byte, i int) int {
	if at(b, i) != '"' {
		return malformed
	}
	for i++; ; {
		switch c := at(b, i); {
		case c == '"':
			return i + 1
		case c == '\\':
			switch at(b, i+1) {
			case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
				i += 2
			case 'u':
				if !isHex(at(b, i+2)) || !isHex(at(b, i+3)) || !isHex(at(b, i+4)) || !isHex(at(b, i+5)) {
					return malformed
				}
				i += 6
			default:
				return malformed
			}
		case c < ' ':
			return malformed
		default:
			for i++; i+8 <= len(b) && isPlain(binary.LittleEndian.Uint64(b[i:])); {
				i += 8
			}
		}
	}
}

// isPlain reports whether eight bytes are free of control characters, quotes
// and backslashes. Each subtraction borrows from the top bit of such a byte.
func isPlain(word uint64) bool {
	const each = 0x0101010101010101
	borrows := (word - ' '*each) | ((word ^ '"'*each) - each) | ((word ^ '\\'*each) - each)
	return borrows&^word&(0x80*each) == 0
}

func validNumber(b []byte, i int) int {
	if at(b, i) == '-' {
		i++
	}
	if at(b, i) == '0' {
		i++
	} else {
		i = validDigits(b, i)
	}
	if at(b, i) == '.' {
		i = validDigits(b, i+1)
	}
	if c := at(b, i); c == 'e' || c == 'E' {
		if i++; at(b, i) == '+' || at(b, i) == '-' {
			i++
		}
		i = validDigits(b, i)
	}
	return i
}

func validDigits(b []byte, i int) int {
	if !isDigit(at(b, i)) {
		return malformed
	}
	for isDigit(at(b, i)) {
		i++
	}
	return i
}

func validWord(b []byte, i int, word string) int {
	if !bytes.HasPrefix(b[i:], []byte(word)) {
		return malformed
	}
	return i + len(word)
}

func skipSpace(b []byte, i int) int {
	for c := at(b, i); c == ' ' || c == '\n' || c == '\r' || c == '\t'; c = at(b, i) {
		i++
	}
	return i
}

// at returns b[i], or outside b a zero, which JSON allows nowhere. So the end of
// the input needs no check of its own, and a failure passes through later steps.
func at(b []byte, i int) byte {
	if uint(i) >= uint(len(b)) {
		return 0
	}
	return b[i]
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isHex(c byte) bool { return isDigit(c) || 'a' <= c && c <= 'f' || 'A' <= c && c <= 'F' }
