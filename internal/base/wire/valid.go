package wire

import (
	"bytes"
	"encoding/binary"
)

// The functions here check JSON's grammar and depth in one pass. They leave
// repeated names and invalid UTF-8 for the two ends to judge.
//
// They are kept in place of jsontext because they read strings eight bytes at a
// time. In paired runs of the daemon, jsontext took 18% more processor time for
// a call with a result of 1 MiB. For a small call it took 2 to 3% more, which
// was within the noise.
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

// validValue checks one value, together with the white space on both sides of
// it.
func validValue(b []byte, i, depth int) int {
	i = skipSpace(b, i)
	switch at(b, i) {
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
	i = skipSpace(b, i+1)
	if at(b, i) == closer {
		return i + 1
	}
	for ; ; i++ {
		if closer == '}' {
			nameEnd := validString(b, skipSpace(b, i))
			i = skipSpace(b, nameEnd)
			if at(b, i) != ':' {
				return malformed
			}
			i++
		}
		i = validValue(b, i, depth-1)
		switch {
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
		i++
		if at(b, i) == '+' || at(b, i) == '-' {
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

// at returns b[i], or a zero if i is outside b. JSON allows a zero byte
// nowhere, so the end of the input needs no check of its own, and a negative
// index from a failed step fails every later step too.
func at(b []byte, i int) byte {
	if uint(i) >= uint(len(b)) {
		return 0
	}
	return b[i]
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isHex(c byte) bool { return isDigit(c) || 'a' <= c && c <= 'f' || 'A' <= c && c <= 'F' }
