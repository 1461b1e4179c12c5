package spell

import (
	"slices"
	"strings"
	"testing"
)

func TestNearest(t *testing.T) {
	names := slices.Values([]string{"command", "args", "env", "url", "files__read_file", "files__read_files"})
	for word, want := range map[string]string{
		"comand":          "command",
		"Command":         "command",
		"agrs":            "args",
		"files_read_file": "files__read_file files__read_files",
		"autoApprove":     "",
		"":                "",
	} {
		if got := strings.Join(Nearest(word, names, 3), " "); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", word, got, want)
		}
	}
}
