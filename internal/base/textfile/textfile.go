// Package textfile reads text as editors and shells really save it, and writes
// files so that a crash leaves either the old content or the new.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const bom = "\uFEFF"

// An Encoding is how a file's text was stored. The zero value is plain UTF-8.
type Encoding struct {
	bom   bool
	utf16 byteOrder
}

type byteOrder interface {
	binary.ByteOrder
	binary.AppendByteOrder
}

// Decode returns data as UTF-8 without a byte order mark, and the encoding that
// it had. UTF-16 is recognised by its mark or by a first ASCII character. Line
// endings are left as they are.
func Decode(data []byte) ([]byte, Encoding) {
	var enc Encoding
	if len(data) >= 2 && len(data)%2 == 0 {
		switch a, b := data[0], data[1]; {
		case a == 0xFF && b == 0xFE, a != 0 && a < utf8.RuneSelf && b == 0:
			enc.utf16 = binary.LittleEndian
		case a == 0xFE && b == 0xFF, a == 0 && b != 0 && b < utf8.RuneSelf:
			enc.utf16 = binary.BigEndian
		}
	}
	if enc.utf16 != nil {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = enc.utf16.Uint16(data[2*i:])
		}
		data = []byte(string(utf16.Decode(units)))
	}
	data, enc.bom = bytes.CutPrefix(data, []byte(bom))
	return data, enc
}

// Encode stores UTF-8 text in this encoding.
func (e Encoding) Encode(text []byte) []byte {
	if e.bom {
		text = append([]byte(bom), text...)
	}
	if e.utf16 == nil {
		return text
	}
	var data []byte
	for _, unit := range utf16.Encode(bytes.Runes(text)) {
		data = e.utf16.AppendUint16(data, unit)
	}
	return data
}

// Write replaces the file at path in one step.
func Write(path string, data []byte, mode os.FileMode) error {
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err := errors.Join(err, f.Chmod(mode), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

// ExpandHome replaces a leading ~ in path with the user's home directory.
func ExpandHome(path string) string {
	rest, ok := strings.CutPrefix(path, "~")
	if !ok || rest != "" && !os.IsPathSeparator(rest[0]) {
		return path
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return path
	}
	return home + rest
}

// Clip returns at most n bytes of UTF-8 text, without splitting a character.
func Clip[T ~string | ~[]byte](text T, n int) T {
	if len(text) <= n {
		return text
	}
	for n > 0 && !utf8.RuneStart(text[n]) {
		n--
	}
	return text[:n]
}
