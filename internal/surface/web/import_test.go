package web_test

import (
	"html"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

var tickedServer = regexp.MustCompile(`name="server" value="([^"]*)" checked`)

func TestImportingFromTheDashboard(t *testing.T) {
	const key = "a1b2c3d4e5f6g7h8i9"
	home := t.TempDir()
	t.Setenv("HOME", home)
	for _, name := range []string{
		"XDG_CONFIG_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR", "GEMINI_CLI_HOME", "COPILOT_HOME", "OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR",
	} {
		t.Setenv(name, "")
	}
	script := fake.Script{Tools: fake.Tools("get", "drop")}
	withArgs := func(entry string) string {
		return strings.Replace(entry, `"]`, `", "${workspaceFolder}", "`+key+`"]`, 1)
	}
	for path, entry := range map[string]string{
		".cursor/mcp.json":      withArgs(script.Entry()),
		".gemini/settings.json": withArgs(script.Entry(`"excludeTools": ["drop"]`)),
	} {
		path = filepath.Join(home, path)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(daemontest.Servers("q", entry)), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	d := daemontest.Start(t, "{}")
	v := signIn(t, d, d.Client)

	page := v.expect("GET /import", nil, http.StatusOK, "Listed above")
	ticked := tickedServer.FindAllStringSubmatch(page, -1)
	if len(ticked) != 1 || strings.Contains(page, key) {
		t.Fatalf("the page offers %d servers, or shows the key:\n%s", len(ticked), page)
	}
	v.expect("POST /import", url.Values{"server": {html.UnescapeString(ticked[0][1])}}, http.StatusOK, "")

	project, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	window := d.Modern("/mcp/all?project=" + url.QueryEscape(project))
	args := window.Report("q__get", fake.Do{}).Args
	if tools := window.Tools("q"); !slices.Equal(tools, []string{"q__get"}) || !slices.Equal(args[len(args)-2:], []string{project, key}) {
		t.Errorf("the window has the tools %q, and the server the arguments %q", tools, args)
	}
	page = v.expect("GET /import", nil, http.StatusOK, "In Patchbay")
	if tickedServer.MatchString(page) {
		t.Errorf("a server is offered again:\n%s", page)
	}
}
