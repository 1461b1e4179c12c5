package clients

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"github.com/patchbay/patchbay/internal/base/textfile"
)

var update = flag.Bool("update", false, "rewrite the golden files")

var launch = Launch{"/opt/patchbay", []string{"mcp"}, map[string]string{"PATCHBAY_HOME": "/data"}}

func gone(string) bool { return false }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// userFile gives a client's file this content, in a home of its own.
func userFile(t *testing.T, client string, content []byte) File {
	t.Helper()
	m := Machine{"linux", t.TempDir(), "/project", func(string) string { return "" }}
	f := must(m.Target(must(Lookup(client)), false))
	if content != nil {
		check(t, os.MkdirAll(filepath.Dir(f.Path), 0o700))
		check(t, os.WriteFile(f.Path, content, 0o640))
	}
	return f
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func removeAll(t *testing.T, d *Draft, patchbay bool) {
	t.Helper()
	for _, e := range d.Entries {
		if e.Server.IsPatchbay() == patchbay {
			check(t, d.Remove(e))
		}
	}
}

// Each golden file shows what was read, the file with Patchbay added, and the
// file with the other servers then taken out.
func TestGolden(t *testing.T) {
	for _, in := range must(filepath.Glob("testdata/*.in")) {
		name := strings.TrimSuffix(filepath.Base(in), ".in")
		t.Run(name, func(t *testing.T) {
			client, variant, _ := strings.Cut(name, "_")
			original := must(os.ReadFile(in))
			f := userFile(t, client, original)
			var got strings.Builder
			for _, e := range must(f.Entries()) {
				fmt.Fprintf(&got, "%s: %s %q %v\n", e.Name, must(json.Marshal(e.Server, json.Deterministic(true))), e.Notes, e.Err)
			}
			d := must(f.Edit())
			check(t, d.Add(launch, gone))
			if backup := must(d.Save()); string(must(os.ReadFile(backup))) != string(original) {
				t.Error("the backup differs from the original")
			}
			fmt.Fprintf(&got, "-- added --\n%s\n", must(os.ReadFile(f.Path)))
			removeAll(t, d, false)
			fmt.Fprintf(&got, "-- pruned --\n%s", d.text)

			golden, text := "testdata/"+name+".golden", strings.ReplaceAll(got.String(), f.machine.Home, "/home")
			if *update {
				check(t, os.WriteFile(golden, []byte(text), 0o644))
			}
			if diff := cmp.Diff(string(must(os.ReadFile(golden))), text); diff != "" {
				t.Error(diff)
			}

			d = must(f.Edit())
			if check(t, d.Add(launch, gone)); d.Changed() {
				t.Error("adding twice changed the file")
			}
			removeAll(t, d, true)
			must(d.Save())
			if diff := cmp.Diff(string(original), string(must(os.ReadFile(f.Path)))); diff != "" && variant != "bare" {
				t.Errorf("removing did not restore the file:\n%s", diff)
			}
		})
	}
}

func TestNewAndEmptyFiles(t *testing.T) {
	for _, client := range Names() {
		for _, content := range [][]byte{nil, {}, []byte("\r\n"), {0xff, 0xfe}} {
			f := userFile(t, client, content)
			d := must(f.Edit())
			check(t, d.Add(launch, gone))
			must(d.Save())
			found := f.machine.Discover()
			if len(found) != 1 || !must(found[0].Entries())[0].Server.IsPatchbay() {
				t.Errorf("%s, from %q: found %v in\n%s", client, content, found, d.text)
			}
			if _, encoding := textfile.Decode(must(os.ReadFile(f.Path))); encoding != d.encoding {
				t.Errorf("%s, from %q: the encoding changed", client, content)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ client, content, want string }{
		{"cursor", "{\n\"mcpServers\": {\"a\": sk-secret}}", "line 2"},
		{"cursor", `[]`, "not a JSON object"},
		{"cursor", `{"mcpServers": []}`, "must be an object"},
		{"cursor", `{"mcpServers": {"patchbay": {"command": "other"}}}`, "rename or delete"},
		{"codex", "a = 1\n[mcp_servers", "line 2"},
		{"codex", `mcp_servers = { a = { command = "a" } }`, "inline table"},
	} {
		d, err := userFile(t, c.client, []byte(c.content)).Edit()
		if err == nil {
			err = d.Add(launch, gone)
		}
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "sk-secret") {
			t.Errorf("%s: got %v, want %q", c.content, err, c.want)
		}
	}
}

func TestAddRepairsAMovedProgram(t *testing.T) {
	d := must(userFile(t, "cursor", []byte(`{"mcpServers":{"pb":{"command":"/old/patchbay","args":["mcp","--profile","p"]}}}`)).Edit())
	if check(t, d.Add(launch, func(string) bool { return true })); d.Changed() {
		t.Error("an entry that works was replaced")
	}
	check(t, d.Add(launch, gone))
	if s := d.Entries[0].Server; len(d.Entries) != 1 || s.Command != launch.Command || len(s.Args) != 3 {
		t.Errorf("got %s", d.text)
	}
}

func TestSaveFollowsLinksAndNoticesOtherWriters(t *testing.T) {
	f := userFile(t, "cursor", []byte(`{}`))
	target := filepath.Join(t.TempDir(), "dotfile")
	check(t, os.Rename(f.Path, target))
	check(t, os.Symlink(target, f.Path))
	first, second := must(f.Edit()), must(f.Edit())
	check(t, first.Add(launch, gone))
	must(first.Save())
	if info := must(os.Stat(target)); info.Size() != int64(len(first.text)) || info.Mode() != 0o640 {
		t.Errorf("the link's target has %d bytes and mode %v", info.Size(), info.Mode())
	}
	if _, err := second.Save(); err == nil {
		t.Error("a stale draft was saved")
	}
}

func TestPlaces(t *testing.T) {
	env := map[string]string{"APPDATA": "/roaming", "CODEX_HOME": "/codex"}
	for _, c := range [][3]string{
		{"darwin", "claude-desktop", "/h/Library/Application Support/Claude/claude_desktop_config.json"},
		{"darwin", "zed", "/h/.config/zed/settings.json"},
		{"windows", "zed", "/roaming/Zed/settings.json"},
		{"windows", "vscode", "/roaming/Code/User/mcp.json"},
		{"linux", "claude-code", "/h/.claude.json"},
		{"linux", "codex", "/codex/config.toml"},
	} {
		m := Machine{c[0], "/h", "/p", func(name string) string { return env[name] }}
		if got := must(m.Target(must(Lookup(c[1])), false)).Path; filepath.ToSlash(got) != c[2] {
			t.Errorf("%s on %s: got %s", c[1], c[0], got)
		}
		if f := m.File("../app/.vscode/mcp.json"); f.Client.Name != "vscode" || filepath.ToSlash(f.Project) != "/app" {
			t.Errorf("a named file: got %+v", f)
		}
	}
}
