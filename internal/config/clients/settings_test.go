package clients

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/tools/txtar"
)

// layOut writes the files of an archive below a machine's root. In their text,
// /home stands for its home.
func layOut(t *testing.T, m Machine, archive *txtar.Archive) map[string]string {
	files := map[string]string{}
	for _, file := range archive.Files {
		path := filepath.Join(m.Root, file.Name)
		files[path] = strings.ReplaceAll(string(file.Data), "/home", m.Home)
		writeFile(t, path, []byte(files[path]))
	}
	return files
}

// Each archive has the files of one client. Its golden file shows the entries
// that they come to, and the changes that move the client to Patchbay. Every
// server is taken to list the tools get_a, get_b, run and drop.
func TestMovingIn(t *testing.T) {
	for _, path := range must(filepath.Glob("testdata/moves/*.txtar")) {
		name := strings.TrimSuffix(filepath.Base(path), ".txtar")
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			files := layOut(t, m, must(txtar.ParseFile(path)))
			client, _, _ := strings.Cut(name, "_")
			target := must(m.Target(must(Lookup(client)), false))
			move := func() *Setup {
				s := setUp(target)
				check(t, s.AddPatchbay(launch, notInstalled))
				for _, e := range must(s.ClientEntries()) {
					if e.Err == nil && !e.startsPatchbay() {
						expose := func(tool string) string { return e.Name + "__" + tool }
						tools := []string{"get_a", "get_b", "run", "drop"}
						check(t, s.Restate(Moved{Entry: e, Name: e.Name, IsEverywhere: true, Tools: tools, Expose: expose}))
					}
				}
				return s
			}

			var got strings.Builder
			for _, f := range m.Discover() {
				for _, e := range must(f.Entries()) {
					fmt.Fprintf(&got, "%s in %s\n  %s\n", e.Name, f.Path, brief(e.Server))
					for _, note := range e.Notes {
						fmt.Fprintf(&got, "  note: %s\n", note)
					}
					if e.MustStay != "" || e.Err != nil {
						fmt.Fprintf(&got, "  stays: %q %v\n", e.MustStay, e.Err)
					}
				}
			}
			s := move()
			fmt.Fprintf(&got, "obstacle: %q\n%s", s.Obstacle(), s.Diff())
			compareWithGolden(t, strings.TrimSuffix(path, "txtar")+"golden", strings.ReplaceAll(got.String(), m.Root, ""))

			must(s.Save())
			if diff := move().Diff(); diff != "" {
				t.Errorf("moving twice changed more:\n%s", diff)
			}
			// With the backup gone, each addition has to be taken out by itself.
			check(t, os.Remove(target.Path+".patchbay.bak"))
			s = setUp(target)
			must(s.Undo())
			must(s.Save())
			for path, want := range files {
				if diff := cmp.Diff(want, string(must(os.ReadFile(path)))); diff != "" {
					t.Errorf("undoing did not restore %s:\n%s", path, diff)
				}
			}
		})
	}
}

func TestUnreadableSettingsStopTheImport(t *testing.T) {
	for _, settings := range []string{`{"permissions": {"deny": [`, `{"permissions": {"deny": {"mcp__q": true}}}`} {
		f := userFile(t, "claude-code", []byte(`{"mcpServers": {"q": {"command": "q"}}}`))
		writeFile(t, filepath.Join(f.machine.Home, ".claude", "settings.json"), []byte(settings))
		err := must(f.Entries())[0].Err
		if err == nil || !strings.Contains(err.Error(), "settings.json") {
			t.Errorf("%s: got %v", settings, err)
		}
	}
}

func TestAMisspeltVerdictIsNoAllowance(t *testing.T) {
	for client, content := range map[string]string{
		"codex":    "[mcp_servers.q]\ncommand = 'q'\ntools.run.approval_mode = 'Prompt'",
		"opencode": `{"mcp": {"q": {"type": "local", "command": ["q"]}}, "permission": {"q_run": "Deny"}}`,
	} {
		err := must(userFile(t, client, []byte(content)).Entries())[0].Err
		if err == nil || !strings.Contains(err.Error(), "is not one of") {
			t.Errorf("%s: got %v", client, err)
		}
	}
}

func TestTheDesktopIsPassedOn(t *testing.T) {
	for client, want := range map[string]string{"cursor": "${DISPLAY:-:1}", "codex": ""} {
		content := map[string]string{"cursor": `{"mcpServers": {"q": {"command": "q"}}}`, "codex": "mcp_servers.q.command = 'q'"}[client]
		f := userFile(t, client, []byte(content))
		f.machine.Getenv = func(name string) string { return map[string]string{"DISPLAY": ":1"}[name] }
		got := must(f.Entries())[0].Server.Env["DISPLAY"]
		if string(got) != want {
			t.Errorf("%s: DISPLAY is %q", client, got)
		}
	}
}

func TestPastedEntriesFollowTheProjectOnlyIfTheyNeedIt(t *testing.T) {
	for args, want := range map[string]string{`["/srv"]`: "", `["."]`: "project", `["${workspaceFolder}/docs"]`: "project"} {
		entries := must(Parse([]byte(`{"mcpServers": {"q": {"command": "q", "args": ` + args + `}}}`)))
		s := entries[0].Server
		if string(s.Share) != want || string(encode(s.Args)) != args || len(s.Env) > 0 {
			t.Errorf("%s: got %s", args, encode(s))
		}
	}
}

func TestAPastedSandboxIsKept(t *testing.T) {
	e := must(Parse([]byte(`{"mcpServers": {"q": {"command": "q", "sandbox": {"egress": []}}}}`)))[0]
	if string(encode(e.Server.Sandbox)) != `{"egress":[]}` || e.Err != nil {
		t.Errorf("got %s, %v", encode(e.Server), e.Err)
	}
}

func TestNamesForShortenedTools(t *testing.T) {
	exposed := map[string]string{"get_a": "db__get_a", "get_very_long": "d-__get_very_1a2b3c", "files.read": "db__files_read_4d5e6f"}
	to := destination{Moved: Moved{
		Name:   "db",
		Tools:  []string{"get_a", "get_very_long", "files.read"},
		Expose: func(tool string) string { return exposed[tool] },
	}}
	for pattern, want := range map[string]string{"get_*": "db__get_* d-__get_very_1a2b3c", "files_read": "db__files_read_4d5e6f"} {
		got := strings.Join(to.namesFor(pattern, false), " ")
		if got != want {
			t.Errorf("%s: got %s", pattern, got)
		}
	}
}
