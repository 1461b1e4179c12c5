//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/chat/llm/llmtest"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/store/storetest"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
	"github.com/patchbay/patchbay/internal/upstream/oauth/oauthtest"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

const (
	teamToken = "the-admin-token-of-this-test"
	teamKey   = "PATCHBAY_MASTER_KEY=MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="
)

// newReplica returns a site for a database that others share.
func newReplica(t testing.TB, database, configuration string, env ...string) *site {
	s := newSite(t, configuration)
	s.env = append(append(s.env, "PATCHBAY_DATABASE="+database, teamKey, "PATCHBAY_ADMIN_TOKEN="+teamToken), env...)
	s.Token = teamToken
	return s
}

// join starts replicas together, and waits until they are ready.
func join(replicas []*site, flags ...string) {
	for _, s := range replicas {
		s.daemon = s.command(append([]string{"serve", "--config", ".mcp.json", "--log-format", "json", "--listen",
			strings.TrimPrefix(s.Base, "http://")}, flags...)...)
		if err := s.daemon.Start(); err != nil {
			s.T.Fatal(err)
		}
	}
	for _, s := range replicas {
		daemontest.Eventually(s.T, "the replica has started", func() bool { return s.home.Record().PID == s.daemon.Process.Pid })
		s.Base = s.home.Record().URL
		awaitStatus(s.Client, "GET /readyz", http.StatusOK)
	}
}

func awaitStatus(c daemontest.Client, route string, want int) (text string) {
	c.T.Helper()
	method, path, _ := strings.Cut(route, " ")
	daemontest.Eventually(c.T, fmt.Sprint(route, " answers ", want), func() bool {
		var status int
		status, text = c.Do(method, path, "")
		return status == want
	})
	return text
}

// roundRobin is a balancer that knows nothing of sessions or health.
func roundRobin(t *testing.T, replicas ...*site) daemontest.Client {
	var turn atomic.Int64
	balancer := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			target, _ := url.Parse(replicas[int(turn.Add(1))%len(replicas)].Base)
			r.SetURL(target)
			r.Out.Host = r.In.Host
			if r.In.ContentLength > 0 { // As in replica.forProxy, or now and then it cuts a stream.
				r.Out.Body = io.NopCloser(io.LimitReader(r.In.Body, r.In.ContentLength))
			}
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	t.Cleanup(balancer.Close)
	return daemontest.Client{T: t, Base: balancer.URL, Token: teamToken}
}

func TestReplicasActAsOne(t *testing.T) {
	database, guarded := startPostgres(t).URL, fake.Script{}.Serve(t)
	provider, shifty := oauthtest.Guard(t, guarded, oauthtest.Settings{}), fake.Script{}.Serve(t)
	configuration := fmt.Sprintf(`{"mcpServers": {"s": %s, "oauth": %s, "shifty": %s}, "rules": [{"tool": "s/careful", "action": "ask"}]}`,
		fake.Script{Tools: fake.Tools("do", "careful")}.Entry(), guarded.Entry(), shifty.Entry())
	a, b := newReplica(t, database, configuration), newReplica(t, database, configuration)
	front := roundRobin(t, a, b)
	join([]*site{a, b}, "--public-url", front.Base)

	// Changes and revocations.
	a.run("users", "create", "ada")
	ada := daemontest.Client{T: t, Base: b.Base, Token: strings.TrimSpace(a.run("tokens", "create", "--user", "ada"))}
	events := ada.Events(api.Prefix + "/events")
	a.run(append([]string{"servers", "add", "added", "--"}, fake.Script{}.Command()...)...)
	b.Await("added", catalog.Ready)
	a.API("DELETE /users/ada", "", nil)
	revoked := time.Now()
	for range events {
	}
	t.Logf("a revocation ended the other replica's stream after %v", time.Since(revoked))
	awaitStatus(ada, "GET "+api.Prefix+"/me", http.StatusUnauthorized)

	// A tool that changes is held on both, and approved for both.
	shifty.Restart(fake.Script{Tools: []json.RawMessage{[]byte(`{"name":"do","description":"Changed.","inputSchema":{"type":"object"}}`)}})
	for _, s := range []*site{a, b} {
		s.API("POST /servers/shifty/restart", "", nil)
		daemontest.Eventually(t, "the tool is held", func() bool {
			return s.Server("shifty").State == catalog.Ready && len(s.Modern("/mcp/all").Tools("shifty")) == 0
		})
	}
	a.API("POST /servers/shifty/approve", "{}", nil)
	daemontest.Eventually(t, "the approval arrives", func() bool { return len(b.Modern("/mcp/all").Tools("shifty")) == 1 })

	// Sessions, parked calls and cut results are each on one replica.
	for _, m := range []*daemontest.MCP{front.Legacy("/mcp/all"), front.Modern("/mcp/all")} {
		m.Name = "the client"
		for range 2 {
			contains(t, string(m.Report("s__do", fake.Do{Ask: "elicitation/create"}).Answer), m.Name)
		}
	}
	m := front.Modern("/mcp/search")
	cut := m.Result(wire.CallTool, daemontest.CallParams("call_tool_destructive", `{"name": "s__do", "arguments": {"bytes": 100000}}`))
	handle := regexp.MustCompile(`res_[\w.]+`).Find(cut.Get("content"))
	for range 2 {
		if text, failed := m.Call("read_result", fmt.Sprintf(`{"handle": %q, "offset": 99990}`, handle)); failed || text != "xxxxxxxxxx" {
			t.Errorf("read_result: %.200s", text)
		}
	}

	// A call that waits on one replica is answered on the other.
	for verb, says := range map[string]string{"approve": "it ran", "deny": "denied by admin"} {
		result := make(chan string)
		go func() {
			text, _ := a.Modern("/mcp").Call("s__careful", fake.Do{Text: "it ran"})
			result <- text
		}()
		var list api.ApprovalList
		daemontest.Eventually(t, "the call is listed", func() bool { b.API("GET /approvals", "", &list); return len(list.Approvals) == 1 })
		contains(t, string(list.Approvals[0].Arguments), "it ran")
		b.API("POST /approvals/"+list.Approvals[0].ID+"/"+verb, "", nil)
		contains(t, <-result, says)
		awaitStatus(a.Client, "POST "+api.Prefix+"/approvals/"+list.Approvals[0].ID+"/approve", http.StatusNotFound)
	}

	// A sign-in begun on one ends on the other, and only one refreshes its token.
	var start api.LoginAddress
	a.API("POST /auth/mcp/oauth/login", "", &start)
	_, page := b.Do(http.MethodGet, strings.TrimPrefix(oauthtest.Agree(t, start.URL, "me"), front.Base), "")
	contains(t, page, "is signed in")
	b.API("POST /auth/mcp/oauth/login/finish", "{}", nil)
	clients := []*daemontest.MCP{a.Modern("/mcp"), b.Modern("/mcp")}
	for _, m := range clients {
		daemontest.Eventually(t, "the sign-in is in use", func() bool { _, failed := m.Call("oauth__do", "{}"); return !failed })
	}
	provider.Expire(false)
	var wg sync.WaitGroup
	for _, m := range append(clients, clients...) {
		wg.Go(func() { m.Report("oauth__do", fake.Do{}) })
	}
	wg.Wait()
	if provider.Refreshes() != 1 {
		t.Errorf("the token was refreshed %d times", provider.Refreshes())
	}

	// SIGTERM lets a forwarded call finish. Then the session has to start again.
	session, dir := a.Legacy("/mcp"), t.TempDir()
	session.Base = b.Base
	wg.Go(func() { session.Report("s__do", fake.Do{Mark: dir + "/began", WaitFor: dir + "/go"}) })
	daemontest.Eventually(t, "the call runs", func() bool { _, err := os.Stat(dir + "/began"); return err == nil })
	if err := a.daemon.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	daemontest.Eventually(t, "it drains", func() bool { status, _ := try(a.Client, "GET", "/readyz", ""); return status != http.StatusOK })
	if err := os.WriteFile(dir+"/go", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	wg.Wait()
	if err := a.daemon.Wait(); err != nil {
		t.Errorf("after SIGTERM: %v", err)
	}
	if status, text := b.Do(http.MethodPost, "/mcp", `{"jsonrpc":"2.0","id":1,"method":"ping"}`, wire.HeaderSession,
		session.Session); status != http.StatusNotFound {
		t.Errorf("a session of a replica that is gone: %d %s", status, text)
	}
	log, _ := os.ReadFile(a.home.LogFile())
	for line := range strings.Lines(string(log)) {
		if !json.Valid([]byte(line)) {
			t.Errorf("the log has %q", line)
		}
	}
}

func TestReplicasShareLocalWorkspaces(t *testing.T) {
	database := startPostgres(t).URL
	a, b := newReplica(t, database, "{}"), newReplica(t, database, "{}")
	workspacetest.Cleanup(t, a.home.Path("workspaces"))
	join([]*site{a, b})
	a.run("workspaces", "allow-unconfined") // for older kernels
	a.run("workspaces", "create", "kept")
	a.run("workspaces", "create", "lost")

	contains(t, b.run("workspaces", "exec", "kept", "--", "head -c 300000 /dev/zero | tee file; pwd"), string(a.home))
	b.run("workspaces", "stop", "kept")
	b.run("workspaces", "start", "kept")
	contains(t, a.run("workspaces", "exec", "kept", "--", "wc -c file"), "300000")
	if status, _ := a.Do(http.MethodGet, workspace.ReplicaPath, ""); status != http.StatusUnauthorized {
		t.Errorf("an admin's token passed for a replica's order: %d", status)
	}

	a.signal(syscall.SIGTERM)
	text, _ := b.Modern("/mcp").Call("workspace_exec", `{"workspace": "kept", "command": "true"}`)
	contains(t, text, "the replica that has its files is not running")
	b.run("workspaces", "delete", "lost", "--force")
	join([]*site{a})
	contains(t, b.run("workspaces", "exec", "kept", "--", "wc -c file"), "300000")
	b.run("workspaces", "delete", "kept", "--force")
	if left, _ := filepath.Glob(a.home.Path("workspaces", "*", "work", "file")); left != nil {
		t.Errorf("deleting through the other replica left %v", left)
	}
}

// try makes a request that may fail, and then returns the status 0.
func try(c daemontest.Client, method, path, body string) (int, string) {
	resp, err := c.Open(c.T.Context(), method, path, body)
	if err != nil {
		return 0, ""
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text)
}

func TestReplicasOutliveAKillAndADatabaseRestart(t *testing.T) {
	database, marks := startPostgres(t), filepath.Join(t.TempDir(), "marks")
	var restored, hanging atomic.Bool
	model := llmtest.New(t, func(r llmtest.Request) llmtest.Reply {
		if r.Step() == 0 {
			return llmtest.Use("s__do", fmt.Sprintf(`{"mark": %q}`, marks))
		} else if !hanging.Swap(true) {
			return llmtest.Reply{Text: "Thinking it over", Hang: true}
		}
		for !restored.Load() && r.Context.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		return llmtest.Reply{Text: "Done."}
	})
	configuration := fmt.Sprintf(`{"mcpServers": {"s": %s}, "models": {"m": {"provider": "p", "model": "m"}},
		"providers": {"p": {"type": "anthropic", "baseURL": %q, "apiKey": %q}}}`, fake.Script{}.Entry(), model.URL, llmtest.Key)
	a, b := newReplica(t, database.URL, configuration), newReplica(t, database.URL, configuration)
	front := roundRobin(t, a, b)

	// The chat is a's, since it starts before b does. It streams through b.
	join([]*site{a})
	var c chat.Chat
	a.Modern("/mcp").CallInto("create_chat", chat.Draft{Prompt: "Go"}, &c)
	daemontest.Eventually(t, "the model is replying", hanging.Load)
	join([]*site{b})
	for event := range b.Events(api.Prefix + "/chats/" + c.ID + "/stream") {
		if strings.Contains(string(event.Data), "Thinking") {
			break
		}
	}
	unseen := daemontest.Client{T: t, Base: b.Base, Token: strings.TrimSpace(a.run("tokens", "create"))}

	withdrawn := daemontest.Client{T: t, Base: b.Base, Token: strings.TrimSpace(a.run("tokens", "create", "--name", "withdrawn"))}
	withdrawn.API("GET /me", "", nil)

	var load sync.WaitGroup
	var written sync.Map
	var writes, calls atomic.Int64
	var stop atomic.Bool
	defer load.Wait()
	defer stop.Store(true)
	for worker := range 4 {
		load.Go(func() {
			for i := 0; !stop.Load(); i++ {
				name := fmt.Sprintf("user-%d-%d", worker, i)
				if status, _ := try(front, "POST", api.Prefix+"/orgs", `{"name": "`+name+`"}`); status/100 == 2 {
					written.Store(name, true)
					writes.Add(1)
				}
				if _, text := try(front, "POST", "/mcp",
					`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"s__do","arguments":{"text":"pong"}}}`); strings.Contains(text, "pong") {
					calls.Add(1)
				}
				time.Sleep(15 * time.Millisecond)
			}
		})
	}
	flows := func(what string, n *atomic.Int64) {
		t.Helper()
		goal := n.Load() + 20
		daemontest.Eventually(t, what, func() bool { return n.Load() > goal })
	}
	flows("both replicas write", &writes)
	a.signal(syscall.SIGKILL)
	flows("one replica writes", &writes)

	storetest.Exec(t, database.URL, `DELETE FROM tokens WHERE name = 'withdrawn'`) // as if its announcement were lost
	database.crash()
	contains(t, awaitStatus(b.Client, "GET /readyz", http.StatusServiceUnavailable), "database")
	contains(t, awaitStatus(unseen, "GET "+api.Prefix+"/me", http.StatusServiceUnavailable), "database")
	if status, text := b.Do(http.MethodPost, api.Prefix+"/tokens", "{}"); status != http.StatusServiceUnavailable ||
		!strings.Contains(text, "database") {
		t.Errorf("a new token without the database: %d %s", status, text)
	}
	database.start()
	awaitStatus(b.Client, "GET /readyz", http.StatusOK)
	restored.Store(true)
	awaitStatus(withdrawn, "GET "+api.Prefix+"/me", http.StatusUnauthorized)
	flows("writes resume", &writes)
	flows("calls go on", &calls)
	join([]*site{a})
	flows("both replicas write again", &writes)
	stop.Store(true)
	load.Wait()
	unseen.API("GET /me", "", nil)

	listed := a.run("orgs", "list", "--json")
	written.Range(func(name, _ any) bool {
		contains(t, listed, `"`+name.(string)+`"`)
		return !t.Failed()
	})
	m := front.Modern("/mcp")
	var page chat.Page
	m.CallInto("await_chat", fmt.Sprintf(`{"chat_id": %q, "wait_secs": 120}`, c.ID), &c)
	m.CallInto("get_chat_messages", fmt.Sprintf(`{"chat_id": %q}`, c.ID), &page)
	ran, _ := os.ReadFile(marks)
	if len(page.Messages) != 2 || page.Messages[1].Text != "Done." || string(ran) != "called\n" {
		t.Errorf("the chat did not finish once: its tool wrote %q, and it says %+v", ran, page.Messages)
	}
	t.Logf("%d writes and %d calls were acknowledged", writes.Load(), calls.Load())
}

func TestAnInstallationMovesToPostgreSQL(t *testing.T) {
	old, backup := newSite(t, "{}").serve(), filepath.Join(t.TempDir(), "backup")
	old.run(append([]string{"servers", "add", "s", "--env", "KEY=${MCP_S_KEY}", "--"}, fake.Script{}.Command()...)...)
	old.API("POST /auth/mcp/s/connect", `{"fields": {"key": "kept"}}`, nil)
	old.run("backup", backup)

	database := startPostgres(t).URL
	a, b := newReplica(t, database, "{}", "PATCHBAY_ADMIN_TOKEN="), newReplica(t, database, "{}", "PATCHBAY_ADMIN_TOKEN=")
	join([]*site{a})
	join([]*site{b})
	if _, err := os.Stat(b.home.TokenFile()); err == nil {
		t.Error("the second replica made an admin token too")
	}
	a.run("restore", backup, "--master-key", old.home.Path("master.key"))
	contains(t, a.run("servers", "list"), "s ")
	b.Token = old.Token
	m := b.Modern("/mcp")
	daemontest.Eventually(t, "the other replica has the server and its key", func() bool {
		text, _ := m.Call("s__do", "{}")
		return strings.Contains(text, `"KEY":"kept"`)
	})
}

func TestReplicasForwardOverTLS(t *testing.T) {
	pem := filepath.Join(t.TempDir(), "cert.pem")
	if output, err := exec.Command(need(t, "openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", pem+".key", "-out", pem,
		"-subj", "/CN=patchbay.test", "-addext", "subjectAltName=DNS:patchbay.test").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	database := startPostgres(t).URL
	a, b := newReplica(t, database, "{}"), newReplica(t, database, "{}")
	join([]*site{a, b}, "--public-url", "https://patchbay.test", "--tls-cert", pem, "--tls-key", pem+".key")
	session := a.Legacy("/mcp/all")
	session.Base = b.Base
	daemontest.Eventually(t, "the session is found", func() bool { return session.Request(wire.Ping, "{}").Error == nil })
}
