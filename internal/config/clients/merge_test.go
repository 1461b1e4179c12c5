package clients

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"github.com/patchbay/patchbay/internal/config"
)

func entry(t *testing.T, text string) (e config.Server) {
	t.Helper()
	check(t, json.Unmarshal([]byte(text), &e))
	return e
}

func TestPlace(t *testing.T) {
	var known []Server
	for _, c := range []struct {
		name, entry, want string
		isNew             bool
	}{
		{"Jira", `{"url":"https://j.example/mcp","headers":{"Authorization":"Bearer work"}}`, "jira", true},
		{"tickets", `{"url":"https://j.example/mcp/","headers":{"Authorization":"Bearer work"}}`, "jira", false},
		{"jira", `{"url":"https://j.example/mcp","headers":{"Authorization":"Bearer home"}}`, "jira-zed", true},
		{"jira", `{"command":"jira","env":{"T":"${MCP_JIRA_T}"}}`, "jira-3", true},
		{"jira", `{"command":"jira","env":{"T":"${MCP_JIRA_T}"},"cwd":"/a"}`, "jira-3", false},
		{"app", `{"command":"./app","cwd":"/a"}`, "app", true},
		{"app", `{"command":"./app","cwd":"/b"}`, "app-zed", true},
		{"地图", `{"command":"maps"}`, "server", true},
	} {
		s, isNew := Place(known, c.name, "zed", entry(t, c.entry))
		if s.Name != c.want || isNew != c.isNew {
			t.Errorf("%s %s: got %s, %t", c.name, c.entry, s.Name, isNew)
		}
		if isNew {
			known = append(known, s)
		}
	}
	if got := known[2].Entry.Env["T"]; got != "${MCP_JIRA_3_T}" {
		t.Errorf("a renamed server's credential is %s", got)
	}
}

func TestKeysLeaveTheEntry(t *testing.T) {
	for _, text := range []string{
		`{"command":"x","env":{"X_TOKEN":"SECRET1","OTHER_PAT":"SECRET2","token":"SECRET3","DB":"postgres://u:SECRET4@h/d"}}`,
		`{"command":"x","args":["--api-key","SECRET1","--token=a&SECRET2","-e","API_KEY=SECRET3","--header","Authorization: Bearer SECRET4"]}`,
		`{"command":"x","args":["ghp_SECRET0123456789abcdef"],"env":{"H":"{\"Authorization\": \"Bearer SECRET1\"}"}}`,
		`{"url":"https://u:SECRET1@h.example/mcp?v=1&apiKey=SECRET2&token=SECRET3","headers":{"X-Api-Key":"SECRET4","Authorization":"Basic SECRET5=="}}`,
	} {
		original := entry(t, text)
		s, _ := Place(nil, "x", "", original)
		if stored := string(must(json.Marshal(s.Entry))); strings.Contains(stored, "SECRET") {
			t.Errorf("a key stayed in %s", stored)
		}
		if expanded := must(s.Entry.Expand("x", config.Values{Fields: s.Keys})); !same(expanded, entry(t, text)) || !same(expanded, original) {
			t.Errorf("the server would get another entry:\n%s", cmp.Diff(original, expanded))
		}
	}
	harmless := `{"command":"x","args":["--no-auth","--port","80"],"env":{"MAX_TOKENS":"9","PATH":"/bin","USE_AUTH":"true","KEY":"${K}","CREDENTIALS":"/a.json"}}`
	if s, _ := Place(nil, "x", "", entry(t, harmless)); len(s.Keys) > 0 {
		t.Errorf("took %v", s.Keys)
	}
}
