package textfile

import "testing"

func TestDecodeAndEncodeAgain(t *testing.T) {
	for name, saved := range map[string]string{
		"plain":           "{é😀",
		"BOM":             "\xEF\xBB\xBF{é😀",
		"UTF-16LE":        "\xFF\xFE{\x00\xE9\x00\x3D\xD8\x00\xDE",
		"UTF-16BE":        "\xFE\xFF\x00{\x00\xE9\xD8\x3D\xDE\x00",
		"UTF-16, no mark": "{\x00\xE9\x00\x3D\xD8\x00\xDE",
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
