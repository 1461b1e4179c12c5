package config_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/patchbay/patchbay/internal/config"
)

// Approvals, stored listings and credentials hang on these values.
func TestReleasedHashesStay(t *testing.T) {
	for _, c := range []struct{ entry, hash, audience string }{
		{
			entry:    `{"command":"npx","args":["-y","server"],"env":{"A":"1"},"share":"project","readOnly":["get_*"]}`,
			hash:     "a341cc02e485a07874ad407cd1b0b9ac",
			audience: "npx #aae7c51527544c138c78f0548a328373",
		},
		{
			entry:    `{"url":"https://a.example/mcp","headers":{"K":"v"},"timeout":"90s"}`,
			hash:     "3d4d38515fb5cf232d0285fa93b6c43e",
			audience: "https://a.example",
		},
	} {
		entry := entryOf(t, c.entry)
		hash, audience := entry.Hash(), entry.Audience("s", os.LookupEnv)
		if hash != c.hash || audience != c.audience {
			t.Errorf("%s has the hash %s and the audience %s", c.entry, hash, audience)
		}
		entry.EnvFile = ".env"
		if entry.Audience("s", os.LookupEnv) == audience {
			t.Errorf("an envFile does not change the audience of %s", c.entry)
		}
	}
}

func TestOfferedTools(t *testing.T) {
	for entry, want := range map[string][]string{
		`{}`:                       {"get_a", "get_b", "files.delete"},
		`{"onlyTools": []}`:        nil,
		`{"onlyTools": ["get_*"]}`: {"get_a", "get_b"},
		`{"onlyTools": ["get_*"], "hiddenTools": ["*_b"]}`: {"get_a"},
		`{"hiddenTools": ["files_delete"]}`:                {"get_a", "get_b"},
	} {
		s := entryOf(t, entry)
		got := slices.DeleteFunc([]string{"get_a", "get_b", "files.delete"}, func(tool string) bool { return !s.OffersTool(tool) })
		if !slices.Equal(got, want) {
			t.Errorf("%s offers %q", entry, got)
		}
	}
}

func TestProjectFilter(t *testing.T) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", home)
	if err := os.Symlink(home, filepath.Join(home, "link")); err != nil {
		t.Fatal(err)
	}
	projects := []string{"", ".", "app", "app/lib", "app/lib/docs", "apple"}
	for entry, want := range map[string][]string{
		`{}`:                            projects,
		`{"projects": []}`:              nil,
		`{"projects": ["~"]}`:           {"."},
		`{"projects": ["~/link"]}`:      {"."},
		`{"projects": ["~/app/"]}`:      {"app", "app/lib", "app/lib/docs"},
		`{"exceptProjects": ["~/app"]}`: {"", ".", "apple"},
		`{"projects": ["~/app", "~/app/lib/docs"], "exceptProjects": ["~/app/lib"]}`: {"app", "app/lib/docs"},
		`{"projects": ["~/app"], "exceptProjects": ["~/app"]}`:                       nil,
	} {
		filter := entryOf(t, entry).ProjectFilter()
		got := slices.DeleteFunc(slices.Clone(projects), func(project string) bool {
			if project != "" {
				project = filepath.Join(home, project)
			}
			return !filter.Admits(project)
		})
		if !slices.Equal(got, want) {
			t.Errorf("%s is offered in %q", entry, got)
		}
	}
	for _, project := range []string{"", home, "/"} {
		if dir := entryOf(t, `{}`).ProjectFilter().Directory(project); dir != "" {
			t.Errorf("a caller in %q has the project %s", project, dir)
		}
	}
	if err := entryOf(t, `{"command": "x", "exceptProjects": ["app"]}`).Check(); err == nil {
		t.Error("a relative directory was accepted")
	}
}

func TestAnEntrysOwnVariables(t *testing.T) {
	entry := entryOf(t, `{"command": "${BIN}/proxy", "args": ["Authorization:${AUTH}", "$${HOME}", "${HOME}"],
		"env": {"AUTH": "Bearer ${MCP_S_KEY}", "BIN": "/opt", "LIB": "${BIN}/lib", "HOME": "/own", "DISPLAY": "${DISPLAY:-}"}}`)
	daemonEnv := func(name string) (string, bool) { return map[string]string{"HOME": "/daemon"}[name], name == "HOME" }
	got, err := entry.Expand("s", config.Values{Fields: map[string]string{"KEY": "k"}, Env: daemonEnv})
	if err != nil {
		t.Fatal(err)
	}
	want := config.Server{
		Command: "/opt/proxy",
		Args:    []config.Text{"Authorization:${AUTH}", "${HOME}", "/daemon"},
		Env:     map[string]config.Text{"AUTH": "Bearer k", "BIN": "/opt", "LIB": "/opt/lib", "HOME": "/own"},
		Headers: map[string]config.Text{},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	_, err = entryOf(t, `{"command": "x", "env": {"A": "${A}"}}`).Expand("s", config.Values{Env: daemonEnv})
	if err == nil || !strings.Contains(err.Error(), "A is not set") {
		t.Errorf("a variable that stands for itself: %v", err)
	}
}

func TestACredentialIsNeverShellCode(t *testing.T) {
	for entry, refused := range map[string]bool{
		`{"command": "/bin/bash", "args": ["-lc", "KEY=${MCP_S_KEY} serve"]}`:      true,
		`{"command": "wsl.exe", "args": ["sh", "-c", "serve ${MCP_S_KEY}"]}`:       true,
		`{"url": "https://a.example", "headersCommand": "sign ${MCP_S_KEY}"}`:      true,
		`{"command": "serve", "args": ["-c", "${MCP_S_KEY}"]}`:                     false,
		`{"command": "sh", "args": ["-c", "serve"], "env": {"K": "${MCP_S_KEY}"}}`: false,
	} {
		_, err := entryOf(t, entry).Expand("s", config.Values{Fields: map[string]string{"KEY": "a; date"}})
		if (err != nil) != refused {
			t.Errorf("%s: %v", entry, err)
		}
	}
}

func TestEnvFile(t *testing.T) {
	entry := config.Server{Cwd: t.TempDir(), EnvFile: ".env", Env: map[string]config.Text{"OWN": "entry"}}
	read := func(content string) (config.Server, error) {
		if err := os.WriteFile(filepath.Join(entry.Cwd, ".env"), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return entry.WithEnvFile()
	}
	got, err := read("\uFEFF# Keys\r\nexport A = \"x y\"\r\nPASS=a$HOME # note\r\n\r\nOWN=file")
	if diff := cmp.Diff(map[string]config.Text{"A": "x y", "PASS": "a$HOME", "OWN": "entry"}, got.Env); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	_, err = read("A=1\nsk-secret\n")
	if err == nil || !strings.Contains(err.Error(), ".env:2") || strings.Contains(err.Error(), "sk-secret") {
		t.Errorf("a bad line: %v", err)
	}
}
