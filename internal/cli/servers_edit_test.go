package cli

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func TestAddSaysWhomAKeyServes(t *testing.T) {
	startDaemonFor(t, "{}")
	add := func(flags string) []string {
		return append(words("servers add "+flags+" --"), fake.Script{}.Command()...)
	}
	expect(t, 0, add("shared --env API_KEY=marker-1"), "serve every user", "--own-keys", "Connected")
	expect(t, 0, add("own --own-keys --env API_KEY=marker-2"), "your own credentials: API_KEY")
	expect(t, 0, add("plain --own-keys --env LEVEL=debug"), "nothing in the entry looks like a key")
	expect(t, 0, words("servers show own"), `"API_KEY": "${MCP_OWN_API_KEY}"`)
	expect(t, 0, words("tools call own__do"), `"API_KEY":"marker-2"`)
	expect(t, 0, words("servers show shared --json"), `"API_KEY": "[redacted:`)
}

func TestEditWithFlags(t *testing.T) {
	startDaemonFor(t, "{}")
	expect(t, 0, words("servers add s --env A=1 --env B=2 -- no-such-program"), "Cannot run")
	expect(t, 0, append(words("servers edit s --unset-env A -e C=3 --timeout 2m --"), fake.Script{Tools: fake.Tools("do", "drop")}.Command()...),
		"Connected, 2 tools")
	expect(t, 0, words(`servers edit s --set hiddenTools=["drop"] --set trust=strict --unset timeout`), "1 tool")
	if shown := expect(t, 0, words("servers show s"), `"env": { "B": "2", "C": "3" }`, `"trust": "strict"`); strings.Contains(shown, "timeout") {
		t.Errorf("the timeout is still in %s", shown)
	}

	web := fake.Script{}.Serve(t)
	expect(t, 0, []string{"servers", "edit", "s", web.URL, "-H", "X-Api-Key: marker-key", "--set", "oauth.assumePkce=true"}, "serves every user")
	expect(t, 0, words("tools call s__do"), `"X-Api-Key":["marker-key"]`)
	expect(t, 0, words("servers show s"), `"oauth": { "assumePkce": true }`)
	expect(t, 1, words("servers edit s --set lazzy=true"), `did you mean "lazy"`)
	expect(t, 2, words("servers edit s --env A"), "--env takes")
}

func TestEditInAnEditor(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the editor is a shell script")
	}
	startDaemonFor(t, `{"mcpServers": {"filed": {"command": "x", "disabled": true}}}`)
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	t.Setenv("VISUAL", "")
	editWith := func(script string) {
		t.Setenv("EDITOR", `edit() { sed '`+script+`' "$1" >"$1.new" && mv "$1.new" "$1"; }; edit`)
	}
	expect(t, 0, append(words("servers add s --env API_KEY=marker-key --env LEVEL=low --"), fake.Script{}.Command()...))

	editWith(`s|"low"|"high", // A comment, after a trailing comma.|`)
	expect(t, 0, words("servers edit s"), "Connected")
	expect(t, 0, words("tools call s__do"), `"API_KEY":"marker-key"`, `"LEVEL":"high"`)
	expect(t, 0, words("servers edit s"), "Nothing was changed")
	expect(t, 1, words("servers edit filed"), "edit it there")
	t.Setenv("EDITOR", "false")
	expect(t, 1, words("servers edit s"), "the editor failed")
	t.Setenv("EDITOR", "")
	expect(t, 2, words("servers edit s"), "$EDITOR")

	editWith(`s|"high"|high|`)
	expect(t, 1, words("servers edit s"), "Your text is kept in")
	kept, _ := filepath.Glob(filepath.Join(scratch, "patchbay-entry-*"))
	if len(kept) != 1 {
		t.Fatalf("these files were left: %q", kept)
	}
	if text, err := os.ReadFile(kept[0]); err != nil || !strings.Contains(string(text), `"LEVEL": high`) || strings.Contains(string(text), "marker") {
		t.Errorf("the file has %s, with %v", text, err)
	}
}
