package cli

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
	"github.com/patchbay/patchbay/internal/upstream/oauth/oauthtest"
)

// Every secret here starts with "marker", and the servers repeat them wherever
// they can. Only the result of a call that succeeds may have one.
func TestMarkersAreInNoOutputAndNoFile(t *testing.T) {
	home := daemon.Home(t.TempDir())
	for name, value := range map[string]string{
		"HOME":           t.TempDir(),
		"PATCHBAY_HOME":  string(home),
		"PATCHBAY_URL":   "",
		"PATCHBAY_TOKEN": "",
		"FROM_DAEMON":    "marker-daemon-1",
	} {
		t.Setenv(name, value)
	}
	defer slog.SetDefault(slog.Default())
	_, await := converse(t, words("serve --listen 127.0.0.1:0")...)
	await("MCP over HTTP")
	c := daemontest.Client{T: t, Base: home.Record().URL}
	c.SignIn(home)
	events := c.Events(api.Prefix + "/events")
	clean := func(where, text string) {
		t.Helper()
		if i := strings.Index(text, "marker"); i >= 0 {
			t.Errorf("%s has %.100q", where, text[i:])
		}
	}
	run := func(args ...string) {
		t.Helper()
		var output strings.Builder
		Run(t.Context(), args, strings.NewReader("marker-field-1"), &output, &output)
		clean(fmt.Sprintf("the output of %.40q", args[:min(3, len(args))]), output.String())
	}

	web, refusing, guarded := fake.Script{}.Serve(t), fake.Script{}.Serve(t), fake.Script{}.Serve(t)
	refusing.Gate(func(w http.ResponseWriter, r *http.Request) bool {
		http.Error(w, fmt.Sprint(r.URL, r.Header["Authorization"], strings.Repeat(" marker-header-1", 20)), http.StatusUnauthorized)
		return false
	})
	oauthtest.Guard(t, guarded, oauthtest.Settings{})
	run(append(append(words("servers add child -e A=marker-env-1 -e B=${FROM_DAEMON} -e C=${MCP_CHILD_KEY} --"), fake.Script{}.Command()...),
		"--token", "marker-arg")...)
	run("servers", "add", "absent", "--", "no-such-program", "--password=marker-absent")
	for name, base := range map[string]string{"web": web.URL, "refusing": refusing.URL} {
		run("servers", "add", name, strings.Replace(base, "//", "//me:marker-password@", 1)+"/marker-path-1?key=marker-query", "-H",
			"Authorization: Bearer marker-header-1")
	}
	run("servers", "add", "guarded", guarded.URL)
	run("credentials", "connect", "child")
	var login api.LoginAddress
	c.API("POST /auth/mcp/guarded/login", "", &login)
	c.API("POST /auth/mcp/guarded/login/finish", fmt.Sprintf(`{"url": %q}`, oauthtest.Agree(t, login.URL, "me")), nil)

	m := c.Modern("/mcp")
	for _, server := range []string{"child", "web", "guarded"} {
		report, _ := m.Call(server+"__do", fake.Do{})
		if !strings.Contains(report, "marker") {
			t.Fatalf("%s got no secret: %s", server, report)
		}
	}
	const all = "marker-env-1 marker-daemon-1 marker-field-1 marker-arg marker-query marker-path-1 marker-header-1 marker-password"
	slog.Error("a careless line", "values", all)
	m.Call("add_server", `{"name": "proposed", "command": "x", "env": {"API_KEY": "marker-proposed"}}`)
	for pad := range 15 { // so that an excerpt ends at each byte of a secret
		m.Call("child__do", fake.Do{Text: strings.Repeat("x", 970+pad) + strings.Repeat(" marker-field-1", 9)})
	}
	for _, do := range []fake.Do{
		{Error: json.RawMessage(`{"code": 1, "message": "` + all + `", "data": ["` + all + `"]}`)},
		{Result: json.RawMessage(`{"isError": true, "content": [{"type": "text", "text": "` + all + `"}]}`)},
		{Stderr: strings.Repeat(all+" ", 50) + "\n" + all, Exit: true},
	} {
		arguments, _ := json.Marshal(do)
		run("tools", "call", "child__do", "--json", string(arguments))
	}
	run("tools", "call", "web__do", "status=500", "text="+all)
	run("tools", "call", "refusing__do")
	expect(t, 0, words("servers logs child"), "[redacted] [redacted]")
	expect(t, 0, words("servers logs refusing"), "401 Unauthorized", "[redacted]")

	for _, command := range []string{"status", "doctor", "servers list", "tools list", "activity --limit 100", "credentials status",
		"tools call list_servers",
		"servers diff proposed", "servers logs child", "servers logs web", "servers logs refusing", "servers logs absent", "servers logs guarded"} {
		run(words(command)...)
		run(words(command + " --json")...)
	}
	expect(t, 0, words("activity --json --limit 100"), "[redacted]")
	expect(t, 0, words("stop"))
	for event := range events {
		clean("the event "+event.Name, string(event.Data))
	}
	if err := filepath.WalkDir(string(home), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path)
			clean(path, string(data))
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	if log, _ := os.ReadFile(home.LogFile()); !strings.Contains(string(log), "a careless line") {
		t.Errorf("the log was not written: %s", log)
	}
}
