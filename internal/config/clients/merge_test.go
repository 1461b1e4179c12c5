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

func TestWhichServersAreTheSame(t *testing.T) {
	var known []Server
	for _, c := range []struct {
		name, entry, want  string
		isNew, quarantined bool
	}{
		{name: "Jira", entry: `{"url":"https://j.example/mcp","headers":{"Authorization":"Bearer work"}}`, want: "jira", isNew: true},
		{name: "tickets", entry: `{"url":"https://j.example/mcp/","headers":{"Authorization":"Bearer work"}}`, want: "jira"},
		{name: "jira", entry: `{"url":"https://j.example/mcp","headers":{"Authorization":"Bearer home"}}`, want: "jira-zed", isNew: true},
		{name: "jira", entry: `{"command":"jira","env":{"T":"${MCP_JIRA_T}"}}`, want: "jira-3", isNew: true},
		{name: "jira", entry: `{"command":"jira","env":{"T":"${MCP_JIRA_T}","DISPLAY":"${DISPLAY:-:0}"}}`, want: "jira-3"},
		{name: "app", entry: `{"command":"./app","cwd":"/a"}`, want: "app", isNew: true},
		{name: "app", entry: `{"command":"./app","cwd":"/b"}`, want: "app-zed", isNew: true},
		{name: "app", entry: `{"command":"./app","projects":["/b"]}`, want: "app-zed"},
		{name: "app", entry: `{"command":"./app","projects":["/c"]}`, want: "app-3", isNew: true},
		{name: "app", entry: `{"command":"./app","projects":["/d"]}`, want: "app-4", isNew: true},
		{name: "docs", entry: `{"url":"https://d.example","projects":["/c"]}`, want: "docs", isNew: true},
		{name: "docs", entry: `{"url":"https://d.example","projects":["/d"]}`, want: "docs"},
		{name: "docs", entry: `{"url":"https://d.example","projects":["/e"]}`, want: "docs-zed", isNew: true, quarantined: true},
		{name: "docs", entry: `{"url":"https://d.example","projects":["/e"]}`, want: "docs-zed", quarantined: true},
		{name: "z", entry: `{"url":"https://z.example/s/a1B2c3D4e5F6g7H8%2B==/mcp"}`, want: "z", isNew: true},
		{name: "z", entry: `{"url":"https://z.example/s/a1B2c3D4e5F6g7H8%2B==/mcp"}`, want: "z"},
		{name: "box", entry: `{"command":"box","sandbox":true}`, want: "box", isNew: true},
		{name: "box", entry: `{"command":"box"}`, want: "box"},
		{name: "box", entry: `{"command":"box","sandbox":{"egress":[]}}`, want: "box-zed", isNew: true},
		{name: "地图", entry: `{"command":"maps"}`, want: "server", isNew: true},
	} {
		incoming := Server{Name: c.name, Entry: entry(t, c.entry), Quarantined: c.quarantined, Client: "zed"}
		i := FindSame(known, incoming)
		isNew := i < 0
		if isNew {
			i, known = len(known), append(known, NewServer(known, incoming))
		}
		if known[i].Name != c.want || isNew != c.isNew {
			t.Errorf("%s %s: got %s, %t", c.name, c.entry, known[i].Name, isNew)
		}
	}
	if got := known[2].Entry.Env["T"]; got != "${MCP_JIRA_3_T}" {
		t.Errorf("a renamed server's credential is %s", got)
	}
}

func TestTheStricterHolds(t *testing.T) {
	for _, c := range []struct {
		known, incoming, want string
		quarantined           bool
	}{
		{known: `{"hiddenTools":["a*"]}`, incoming: `{"hiddenTools":["ab","c"]}`, want: `{"hiddenTools":["a*","c"]}`},
		{known: `{"onlyTools":["get_*","run"]}`, incoming: `{"onlyTools":["get_a","drop"]}`, want: `{"onlyTools":["get_a"]}`},
		{known: `{"onlyTools":["a"]}`, incoming: `{"onlyTools":["b"]}`, want: `{"onlyTools":[]}`},
		{known: `{}`, incoming: `{"confirmTools":["a"],"exceptProjects":["/x"]}`, want: `{"confirmTools":["a"],"exceptProjects":["/x"]}`},
		{known: `{}`, incoming: `{"projects":["/x"],"disabled":true}`, want: `{"exceptProjects":["/x"]}`},
		{known: `{"projects":["/x"]}`, incoming: `{"projects":["/y"]}`, want: `{"projects":["/x","/y"]}`},
		{known: `{"share":"user"}`, incoming: `{"share":"project","timeout":"2h"}`, want: `{"share":"user","timeout":"2h0m0s"}`},
		{
			known: `{}`, incoming: `{"hiddenTools":["a"],"oauth":{"clientId":"theirs"},"share":"global"}`, quarantined: true,
			want: `{"hiddenTools":["a"]}`,
		},
	} {
		incoming := Server{Entry: entry(t, c.incoming), Quarantined: c.quarantined}
		combined := Server{Entry: entry(t, c.known)}.Combined(incoming)
		if string(encode(combined)) != c.want {
			t.Errorf("%s and %s: got %s", c.known, c.incoming, encode(combined))
		}
		if again := Differences(combined, Server{Entry: combined}.Combined(incoming)); again != nil {
			t.Errorf("%s and %s: a second import changes %q", c.known, c.incoming, again)
		}
	}
}

func TestKeysLeaveTheEntry(t *testing.T) {
	for _, text := range []string{
		`{"command":"x","env":{"X_TOKEN":"SECRET1","OTHER_PAT":"SECRET2","token":"SECRET3","DB":"postgres://u:SECRET4@h/d"}}`,
		`{"command":"x","args":["--api-key","SECRET1","--token=a&SECRET2","-e","API_KEY=SECRET3","--header","Authorization: Bearer SECRET4"]}`,
		`{"command":"x","args":["ghp_SECRET0123456789abcdef"],"env":{"H":"{\"Authorization\": \"Bearer SECRET1\"}"}}`,
		`{"url":"https://u:SECRET1@h.example/mcp?v=1&apiKey=SECRET2&token=SECRET3%2B"}`,
		`{"url":"https://h.example","headers":{"X-Api-Key":"SECRET4","Authorization":"Basic SECRET5=="}}`,
		`{"command":"x","args":["--config","{\"apiKey\":\"SECRET 1\",\"db\":{\"password\": \"SECRET2\"},\"n\":1}"]}`,
		`{"command":"x","args":["--config","\"{\\\"apiKey\\\":\\\"SECRET1\\\"}\""]}`,
		`{"command":"x","args":["--header","X-Api-Key:SECRET1","--header=X-Token: SECRET2","Server=db;Password=SECRET3;"]}`,
		`{"command":"bash","args":["-c","API_KEY=SECRET1 TOKEN='SECRET2' x --password SECRET3 -H \"Authorization: Bearer SECRET4\""]}`,
		`{"command":"cmd","args":["/c","set API_KEY=SECRET1&& x SECRETa1b2c3d4e5f6g7"]}`,
		`{"url":"https://h.example/s/SECRETa1b2c3d4e5f6g7==/mcp?k=SECRETz1y2x3w4v5u6"}`,
		`{"command":"npx","args":["-y","mcp-remote","https://SECRETu1v2w3x4y5z6@h.example/SECRETa1b2c3d4e5f6g7/sse"]}`,
		`{"command":"npx","args":["-y","notes","SECRETa1b2c3d4e5f6g7","SECRET-0f8fad5b-d9cb-469f-a165-70867728950e"]}`,
		`{"command":"x","args":["--dsn","app/SECRET1234@db"],"env":{"DB_PASS":"SECRET1234"}}`,
		`{"url":"https://h.example","oauth":{"clientId":"me","clientSecret":"SECRET1"},"headersCommand":"sign --token SECRET2"}`,
	} {
		original := entry(t, text)
		s := NewServer(nil, Server{Name: "x", Entry: original})
		stored := strings.ReplaceAll(string(encode(s.Entry)), "_CLIENT_SECRET}", "}")
		if strings.Contains(stored+Describe("x", original), "SECRET") {
			t.Errorf("a key stayed in %s", stored)
		}
		expanded := must(s.Entry.Expand("x", config.Values{Fields: s.Keys}))
		if diff := cmp.Diff(string(encode(entry(t, text))), string(encode(expanded))); diff != "" || brief(original) != brief(expanded) {
			t.Errorf("the server would get another entry:\n%s", diff)
		}
		if FindSame([]Server{s}, Server{Name: "x", Entry: original}) < 0 {
			t.Errorf("%s would be imported twice", text)
		}
	}
	if shown := Describe("x", entry(t, `{"command":"x","args":["${TOKEN:-SECRET1}"]}`)); shown != "x ${TOKEN:-…}" {
		t.Errorf("a default is shown as %s", shown)
	}
}

func TestWhatIsNoKeyStays(t *testing.T) {
	for _, text := range []string{
		`{"command":"x","args":["--no-auth","--port","80"],"env":{"MAX_TOKENS":"9","PATH":"/bin","USE_AUTH":"true","KEY":"${K}"}}`,
		`{"command":"x","env":{"CREDENTIALS":"/a.json","SSH_AUTH_SOCK":"${SSH_AUTH_SOCK:-/run/a}","MODEL":"some-model-mini-2026-07-18"}}`,
		`{"command":"x","args":["--tenant-id","0f8fad5b-d9cb-469f-a165-70867728950e","mcp-server-sequential-thinking"]}`,
		`{"command":"npx","args":["-y","server1a2b3c4d5e6f7g8h","@scope/server-2@1.0.0","Authorization:${AUTH_HEADER}"]}`,
		`{"command":"docker","args":["run","-e","API_KEY","ghcr.io/team/auth:latest"]}`,
		`{"command":"sh","args":["-c","TOKEN=$(cat token) x --key \"$KEY\""]}`,
		`{"url":"https://a1b2c3d4e5f6g7h8i9.example/v1/streamable-http-endpoint"}`,
	} {
		s := NewServer(nil, Server{Name: "x", Entry: entry(t, text)})
		if len(s.Keys) > 0 {
			t.Errorf("took %v from %s", s.Keys, text)
		}
	}
}
