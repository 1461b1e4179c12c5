package daemon_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// finds returns the names of the tools that a query finds on the server s.
func finds(c daemontest.Client, query string) string {
	var result gateway.SearchResult
	c.API("GET /search?server=s&query="+url.QueryEscape(query), "", &result)
	var names []string
	for _, hit := range result.Tools {
		names = append(names, hit.Tool)
	}
	return strings.Join(names, " ")
}

// teach searches over MCP, calls the tool over REST, and waits until that has been learned.
func teach(t *testing.T, c daemontest.Client, tool, word, rest string) {
	t.Helper()
	c.Modern("/mcp/search").Call("search_tools", fmt.Sprintf(`{"query": "%s %s %s"}`, tool, word, rest))
	c.API("POST /tools/s__"+tool+"/call", "{}", nil)
	daemontest.Eventually(t, word+" is learned", func() bool { return finds(c, word) == tool })
}

func startLearning(t *testing.T) (d *daemontest.Daemon, configuration string) {
	t.Parallel()
	server := fake.Script{Tools: fake.Tools("forecast", "invoice")}.Serve(t)
	configuration = `"mcpServers": {"s": ` + server.Entry(`"trust": "auto"`) + "}"
	d = daemontest.Start(t, "{"+configuration+"}")
	d.Await("s", catalog.Ready)
	return d, configuration
}

func TestSearchLearnsFromASuccessfulCall(t *testing.T) {
	d, configuration := startLearning(t)
	m := d.Modern("/mcp/all")
	m.Call("search_tools", `{"query": "invoice failing"}`)
	m.Call("s__invoice", `{"result": {"content": [], "isError": true}}`)
	m.Call("s__forecast", "{}") // It was not among the results.
	d.Vault.Secrets().Register("test", "swordfishpassword")
	teach(t, d.Client, "forecast", "umbrella", "swordfishpassword ada@example.com")
	if got := finds(d.Client, "failing swordfishpassword ada redacted"); got != "" {
		t.Errorf("a failed call or a secret taught %q", got)
	}

	d.WriteConfig(`{"search": {"learn": false}, ` + configuration + "}")
	d.Restart()
	d.Await("s", catalog.Ready)
	if got := finds(d.Client, "umbrella"); got != "" {
		t.Errorf("with learning off: %q", got)
	}
	d.WriteConfig("{" + configuration + "}")
	d.Restart()
	d.Await("s", catalog.Ready)
	if got := finds(d.Client, "umbrellas"); got != "forecast" {
		t.Errorf("after a restart: %q", got)
	}

	teach(t, d.Client, "invoice", "billing", "")
	changed := append(fake.Tools("invoice"), json.RawMessage(`{"name": "forecast", "description": "Now altered.", "inputSchema": {"type": "object"}}`))
	d.Modern("/mcp/all").Call("s__invoice", fake.Do{SetTools: changed, Announce: 1})
	daemontest.Eventually(t, "the tool has changed", func() bool { return finds(d.Client, "altered") == "forecast" })
	if got := finds(d.Client, "umbrella billing"); got != "invoice" {
		t.Errorf("after one pin has changed: %q", got)
	}
	d.API("DELETE /search/learned", "", nil)
	if got := finds(d.Client, "billing"); got != "" {
		t.Errorf("after forgetting: %q", got)
	}
}

func TestALessonCountsForAllOnlyOnceSeveralAgree(t *testing.T) {
	d, _ := startLearning(t)
	var users []daemontest.Client
	for _, name := range []string{"ann", "bob", "cy"} {
		if got := finds(d.Client, "umbrella"); got != "" {
			t.Fatalf("%d users have steered the admin's search to %q", len(users), got)
		}
		user := d.As(name, store.RoleMember, store.Scope{})
		for _, private := range []string{"zebra", "yak", "walrus"} {
			teach(t, user, "forecast", name+private, "umbrella")
		}
		users = append(users, user)
	}
	daemontest.Eventually(t, "three users agree", func() bool { return finds(d.Client, "umbrella") == "forecast" })
	if got := finds(d.Client, "annzebra"); got != "" {
		t.Errorf("one user's word finds %q for another", got)
	}

	if status, _ := users[0].Do("DELETE", "/api/v1/search/learned?all=true", ""); status != 403 {
		t.Errorf("a member forgetting for all got %d", status)
	}
	d.API("DELETE /users/ann", "", nil)
	if others, own := finds(d.Client, "umbrella"), finds(users[1], "umbrella"); others != "" || own != "forecast" {
		t.Errorf("with two users left, others find %q and one of them %q", others, own)
	}
	d.API("DELETE /search/learned?all=true", "", nil)
	if got := finds(users[1], "umbrella"); got != "" {
		t.Errorf("after forgetting for all: %q", got)
	}
}

func TestSeveralQueriesTakeTurns(t *testing.T) {
	d, _ := startLearning(t)
	m := d.Modern("/mcp/search")
	var result gateway.SearchResult
	m.CallInto("search_tools", `{"queries": ["list workspace files", "invoice"], "limit": 2}`, &result)
	if len(result.Tools) != 2 || !strings.Contains(result.Tools[0].Name, "workspace") || result.Tools[1].Name != "s__invoice" {
		t.Errorf("found %+v", result.Tools)
	}
	for arguments, want := range map[string]string{`{}`: `"query"`, `{"queries": [` + strings.Repeat(`"a",`, 10) + `"a"]}`: "at most 10"} {
		if text, failed := m.Call("search_tools", arguments); !failed || !strings.Contains(text, want) {
			t.Errorf("%s gave %s", arguments, text)
		}
	}
}
