package cli

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
)

func TestConfigurePicksTheMode(t *testing.T) {
	startDaemonFor(t, "{}")
	for _, variable := range []string{"XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CURSOR_CONFIG_DIR"} {
		t.Setenv(variable, "")
	}
	t.Chdir(t.TempDir())
	configure := func(client string) (file, text string) {
		var done configured
		if err := json.Unmarshal([]byte(expect(t, 0, words("configure --json "+client))), &done); err != nil {
			t.Fatal(err)
		}
		data, _ := os.ReadFile(done.File)
		return done.File, strings.Join(strings.Fields(string(data)), "")
	}
	for client, want := range map[string]string{
		"claude-code": `["mcp","--mode","all"]`,
		"cursor":      `["mcp","--mode","lean"]`,
		"windsurf":    `["mcp","--mode","lean","--max-tools","100"]`,
	} {
		if _, text := configure(client); !strings.Contains(text, want) {
			t.Errorf("%s has %s, want %s", client, text, want)
		}
	}

	// An entry without options gets the mode, and one with the user's own keeps them.
	file, text := configure("cursor")
	for before, after := range map[string]string{`["mcp"]`: `["mcp","--mode","lean"]`, `["mcp","--profile","p"]`: `["mcp","--profile","p"]`} {
		if err := os.WriteFile(file, []byte(strings.Replace(text, `["mcp","--mode","lean"]`, before, 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, got := configure("cursor"); !strings.Contains(got, after) {
			t.Errorf("%s has become %s", before, got)
		}
	}
	expect(t, 2, words("mcp --mode lean --max-tools 3"), "at least 7")
	expect(t, 0, words("tools forget --all"), "forgotten")
}
