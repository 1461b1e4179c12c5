package clients

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/config"
)

var update = flag.Bool("update", false, "rewrite the golden files")

var launch = Launch{Command: "/opt/patchbay", Args: []string{"mcp"}, Env: map[string]string{"PATCHBAY_HOME": "/data"}}

func notInstalled(string) bool { return false }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newMachine returns a machine with a home and system folders of its own. Its
// user is in the project ~/app.
func newMachine(t *testing.T) Machine {
	root := t.TempDir()
	home := filepath.Join(root, "home")
	return Machine{OS: "linux", Root: root, Home: home, Project: filepath.Join(home, "app"), Getenv: func(string) string { return "" }}
}

func writeFile(t *testing.T, path string, content []byte) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, content, 0o640))
}

// userFile gives a client's file this content, in a home of its own.
func userFile(t *testing.T, client string, content []byte) File {
	t.Helper()
	f := must(newMachine(t).Target(must(Lookup(client)), false))
	if content != nil {
		writeFile(t, f.Path, content)
	}
	return f
}

func setUp(f File) *Setup { return must(f.Setup(filepath.Join(f.machine.Root, "journal"))) }

// brief returns an entry as JSON, without the desktop's variables.
func brief(s config.Server) string {
	s.Env = merged(s.Env, nil)
	for _, name := range config.DesktopVariables {
		if isAmbient(name, s.Env[name]) {
			delete(s.Env, name)
		}
	}
	return string(encode(s))
}

// Each golden file shows what was read, the file with Patchbay added, and the
// file with the other servers then taken out.
func TestGolden(t *testing.T) {
	for _, in := range must(filepath.Glob("testdata/*.in")) {
		name := strings.TrimSuffix(filepath.Base(in), ".in")
		t.Run(name, func(t *testing.T) {
			client, _, _ := strings.Cut(name, "_")
			original := must(os.ReadFile(in))
			f := userFile(t, client, original)
			entries := must(f.Entries())
			var got strings.Builder
			for _, e := range entries {
				fmt.Fprintf(&got, "%s: %s %q %v\n", e.Name, brief(e.Server), e.Notes, e.Err)
			}

			s := setUp(f)
			check(t, s.AddPatchbay(launch, notInstalled))
			backup := must(s.Save())
			if string(must(os.ReadFile(backup))) != string(original) {
				t.Error("the backup differs from the original")
			}
			fmt.Fprintf(&got, "-- added --\n%s\n", must(os.ReadFile(f.Path)))

			s = setUp(f)
			check(t, s.AddPatchbay(launch, notInstalled))
			if s.Changed() != nil {
				t.Error("adding twice changed the file")
			}
			for _, e := range entries {
				check(t, s.Prune(e))
			}
			must(s.Save())
			fmt.Fprintf(&got, "-- pruned --\n%s", must(os.ReadFile(f.Path)))
			compareWithGolden(t, "testdata/"+name+".golden", strings.ReplaceAll(got.String(), f.machine.Home, "/home"))

			s = setUp(f)
			must(s.Undo())
			must(s.Save())
			if diff := cmp.Diff(string(original), string(must(os.ReadFile(f.Path)))); diff != "" {
				t.Errorf("undoing did not restore the file:\n%s", diff)
			}
		})
	}
}

func compareWithGolden(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		check(t, os.WriteFile(path, []byte(got), 0o644))
	}
	if diff := cmp.Diff(string(must(os.ReadFile(path))), got); diff != "" {
		t.Error(diff)
	}
}

func TestUndoKeepsWhatTheUserChangedSince(t *testing.T) {
	for _, in := range must(filepath.Glob("testdata/*.in")) {
		client, _, _ := strings.Cut(strings.TrimSuffix(filepath.Base(in), ".in"), "_")
		f := userFile(t, client, must(os.ReadFile(in)))
		before := must(f.Entries())
		s := setUp(f)
		check(t, s.AddPatchbay(launch, notInstalled))
		for _, e := range before {
			check(t, s.Prune(e))
		}
		must(s.Save())
		comment := "// A later note.\n"
		if isTOML(f.Path) {
			comment = "# A later note.\n"
		}
		text, encoding := textfile.Decode(must(os.ReadFile(f.Path)))
		writeFile(t, f.Path, encoding.Encode(append([]byte(comment), text...)))

		s = setUp(f)
		undone := must(s.Undo())
		must(s.Save())
		after := must(f.Entries())
		if len(after) != len(before) || len(undone.Restored) != len(before) || !strings.HasPrefix(string(s.target.text), comment) {
			t.Fatalf("%s: %+v, and the file has\n%s", in, undone, s.target.text)
		}
		for i := range before {
			if digest(before[i].raw) != digest(after[i].raw) {
				t.Errorf("%s: %s came back as %s", in, before[i].raw, after[i].raw)
			}
		}
	}
}

func TestUndoWithoutTheBackupSaysSo(t *testing.T) {
	f := userFile(t, "cursor", []byte(`{"mcpServers": {"a": {"command": "a"}}}`))
	s := setUp(f)
	check(t, s.AddPatchbay(launch, notInstalled))
	check(t, s.Prune(must(f.Entries())[0]))
	check(t, os.Remove(must(s.Save())))
	undone := must(setUp(f).Undo())
	if len(undone.Lost) != 1 || !strings.Contains(undone.Lost[0], "mcp.json.patchbay.bak") || undone.Restored != nil {
		t.Errorf("got %+v", undone)
	}
}

func TestNewAndEmptyFiles(t *testing.T) {
	for _, client := range Names() {
		for _, content := range [][]byte{nil, {}, []byte("\r\n"), {0xff, 0xfe}} {
			f := userFile(t, client, content)
			s := setUp(f)
			check(t, s.AddPatchbay(launch, notInstalled))
			must(s.Save())
			found := f.machine.Discover()
			if len(found) != 1 || !must(found[0].Entries())[0].Server.IsPatchbay() || s.Obstacle() != "" {
				t.Errorf("%s, from %q: found %d files, and %q in\n%s", client, content, len(found), s.Obstacle(), s.target.text)
			}
			_, encoding := textfile.Decode(must(os.ReadFile(f.Path)))
			if encoding != s.target.encoding {
				t.Errorf("%s, from %q: the encoding changed", client, content)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ client, content, want string }{
		{client: "cursor", content: "{\n\"mcpServers\": {\"a\": sk-secret}}", want: "line 2"},
		{client: "cursor", content: `[]`, want: "not a JSON object"},
		{client: "cursor", content: `{"mcpServers": []}`, want: "must be an object"},
		{client: "cursor", content: `{"mcpServers": {"patchbay": {"command": "other"}}}`, want: "rename or delete"},
		{client: "codex", content: "a = 1\n[mcp_servers", want: "line 2"},
		{client: "codex", content: "a = 1\nb =\u00a0\"sk-secret\"", want: "line 2, column 4: U+00A0 is a no-break space"},
		{client: "codex", content: "\"é\"\u00a0= 1", want: "line 1, column 4: U+00A0"},
		{client: "codex", content: "a = “sk-secret”", want: "U+201C"},
		{client: "codex", content: `mcp_servers = { a = { command = "a" } }`, want: "inline table"},
	} {
		s, err := userFile(t, c.client, []byte(c.content)).Setup(t.TempDir())
		if err == nil {
			err = s.AddPatchbay(launch, notInstalled)
		}
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "sk-secret") {
			t.Errorf("%s: got %v, want %q", c.content, err, c.want)
		}
	}
}

func TestAddRepairsAMovedProgram(t *testing.T) {
	s := setUp(userFile(t, "cursor", []byte(`{"mcpServers":{"pb":{"command":"/old/patchbay","args":["mcp","--profile","p"]}}}`)))
	check(t, s.AddPatchbay(launch, func(string) bool { return true }))
	if s.Changed() != nil {
		t.Error("an entry that works was replaced")
	}
	check(t, s.AddPatchbay(launch, notInstalled))
	want := `{"mcpServers":{"pb":{"command":"/opt/patchbay","args":["mcp","--profile","p"]}}}`
	if string(s.target.text) != want {
		t.Errorf("got %s", s.target.text)
	}
}

func TestSaveFollowsLinksAndNoticesOtherWriters(t *testing.T) {
	f := userFile(t, "cursor", []byte(`{}`))
	target := filepath.Join(t.TempDir(), "dotfile")
	check(t, os.Rename(f.Path, target))
	check(t, os.Symlink(target, f.Path))
	first, second := setUp(f), setUp(f)
	check(t, first.AddPatchbay(launch, notInstalled))
	check(t, second.AddPatchbay(launch, notInstalled))
	must(first.Save())
	info := must(os.Stat(target))
	if info.Size() != int64(len(first.target.text)) || info.Mode() != 0o640 {
		t.Errorf("the link's target has %d bytes and mode %v", info.Size(), info.Mode())
	}
	_, err := second.Save()
	if err == nil {
		t.Error("a stale draft was saved")
	}
}

func TestPlaces(t *testing.T) {
	root := t.TempDir()
	env := map[string]string{"APPDATA": "/roaming", "LOCALAPPDATA": "/local", "CODEX_HOME": "/codex", "GEMINI_CLI_HOME": "/g"}
	for _, c := range []struct {
		system, client, want string
		exists               bool
	}{
		{system: "darwin", client: "claude-desktop", want: "/h/Library/Application Support/Claude/claude_desktop_config.json"},
		{system: "windows", client: "claude-desktop", want: "/roaming/Claude/claude_desktop_config.json"},
		{
			system: "windows", client: "claude-desktop", exists: true,
			want: "/local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/claude_desktop_config.json",
		},
		{system: "darwin", client: "zed", want: "/h/.config/zed/settings.json"},
		{system: "windows", client: "zed", want: "/roaming/Zed/settings.json"},
		{system: "windows", client: "vscode", want: "/roaming/Code/User/mcp.json"},
		{system: "linux", client: "claude-code", want: "/h/.claude.json"},
		{system: "linux", client: "codex", want: "/codex/config.toml"},
		{system: "linux", client: "gemini", want: "/g/.gemini/settings.json"},
		{system: "linux", client: "copilot", want: "/h/.copilot/mcp-config.json"},
		{system: "linux", client: "windsurf", want: "/h/.codeium/windsurf/mcp_config.json", exists: true},
		{system: "linux", client: "windsurf", want: "/h/.config/devin/mcp_config.json", exists: true},
		{system: "windows", client: "windsurf", want: "/roaming/devin/mcp_config.json", exists: true},
	} {
		m := Machine{OS: c.system, Home: root + "/h", Project: "/p", Getenv: func(name string) string {
			if env[name] == "" {
				return ""
			}
			return root + env[name]
		}}
		if c.exists {
			writeFile(t, root+c.want, nil)
		}
		got := must(m.Target(must(Lookup(c.client)), false)).Path
		if filepath.ToSlash(got) != root+c.want {
			t.Errorf("%s on %s: got %s", c.client, c.system, got)
		}
	}
	for path, client := range map[string]string{"../app/.vscode/mcp.json": "vscode", "/app/.opencode/opencode.json": "opencode"} {
		f := Machine{Project: "/p", Getenv: func(string) string { return "" }}.File(path)
		if f.Client.Name != client || filepath.ToSlash(f.Project) != "/app" {
			t.Errorf("%s is %s's in %s", path, f.Client.Name, f.Project)
		}
	}
}
