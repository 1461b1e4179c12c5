package textfile

import (
	"strings"
	"testing"
)

func TestDecodeAndEncodeAgain(t *testing.T) {
	for name, saved := range map[string]string{
		"plain":             "{é😀",
		"BOM":               "\xEF\xBB\xBF{é😀",
		"UTF-16LE":          "\xFF\xFE{\x00\xE9\x00\x3D\xD8\x00\xDE",
		"UTF-16BE":          "\xFE\xFF\x00{\x00\xE9\xD8\x3D\xDE\x00",
		"UTF-16LE, no mark": "{\x00\xE9\x00\x3D\xD8\x00\xDE",
		"UTF-16BE, no mark": "\x00{\x00\xE9\xD8\x3D\xDE\x00",
	} {
		text, enc := Decode([]byte(saved))
		if string(text) != "{é😀" {
			t.Errorf("%s: read as %q", name, text)
		}
		if again := enc.Encode(text); string(again) != saved {
			t.Errorf("%s: written back as %q", name, again)
		}
	}
}

func TestClipKeepsCharactersWhole(t *testing.T) {
	for n, want := range []string{"", "a", "a", "a", "a", "a😀", "a😀"} {
		if got := Clip("a😀", n); got != want {
			t.Errorf("Clip to %d = %q, want %q", n, got, want)
		}
	}
}

func TestUTF8IsReadAsItIsWhereverItsFirstAccentStands(t *testing.T) {
	for _, saved := range []string{"", "a", strings.Repeat("a", 5000) + "é", `<meta charset="shift_jis">é`} {
		if text := DecodeOrANSI([]byte(saved)); string(text) != saved {
			t.Errorf("%.40q was read as %.40q", saved, text)
		}
	}
}

func TestEightBitTextIsKeptForEditingAndConvertedForReading(t *testing.T) {
	const saved = "Z\xFCrich \x80"
	text, stored := Decode([]byte(saved + "\x81"))
	if again := stored.Encode(text); string(again) != saved+"\x81" {
		t.Errorf("written back as %q", again)
	}
	if text := DecodeOrANSI([]byte(saved)); string(text) != "Zürich €" {
		t.Errorf("read as %q", text)
	}
}

func TestOnlyWhatCanBeWrittenBackIsDecodedForEditing(t *testing.T) {
	for saved, want := range map[string]string{
		"café\x01":          "café\x01",
		"\xef\xbb\xbfcafé":  "café",
		"\xff\xfe\xe9\x00":  "é",
		"caf\xe9 \x80":      "café €",
		"a\x00b\x00":        "",
		"\xff\xfe\x00\xd8":  "",
		"\xe9\x01\x02":      "",
		"caf\xe9\x81":       "",
		"\xef\xbb\xbfa\xe9": "",
	} {
		text, stored, ok := DecodeForEditing([]byte(saved))
		if text != want || ok != (want != "") || ok && string(stored.Encode([]byte(text))) != saved {
			t.Errorf("%q was read as %q, %t", saved, text, ok)
		}
	}
}
