package daemon_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/surface/web"
)

// A subject is one kind of caller, against which every row of the table is tried.
type subject struct {
	daemontest.Client
	name string
	// kind is "admin", or one of those in a row's openTo.
	kind string
	// lacksTools says that a profile, the token's patterns or a catch-all rule
	// keeps every built-in tool from the subject. isDeniedByName says that rules
	// do so by each tool's name.
	lacksTools, isDeniedByName bool
}

// mayUse says what the table expects of a subject on one surface.
func (s subject) mayUse(r accessRow, surface string) bool {
	isDashboard := surface == "page" || surface == "form"
	_, onlyByName := strings.CutPrefix(r.tool, "=")
	switch {
	case s.kind != "admin" && !strings.Contains(r.openTo, s.kind):
		return false
	case s.kind == "agent" && isDashboard:
		return false
	case r.tool == "":
		return true
	case s.lacksTools:
		return onlyByName && surface != "tool"
	}
	return !s.isDeniedByName
}

// matrixConfig has a profile without built-in tools, and rules against two users.
func matrixConfig() string {
	rules := []string{`{"tool": "*", "when": "user.name == 'walled'", "action": "deny"}`}
	rules = append(rules, `{"tool": "other/*", "action": "ask", "approver": "self"}`) // Without one, approvals are closed to members.
	for _, r := range accessTable {
		if r.tool != "" {
			rules = append(rules, fmt.Sprintf(`{"tool": "patchbay/%s", "when": "user.name == 'ruled'", "action": "deny"}`, strings.TrimPrefix(r.tool, "=")))
		}
	}
	return `{"profiles": {"bare": {"servers": ["other"]}}, "rules": [` + strings.Join(rules, ",") + `]}`
}

func matrixSubjects(d *daemontest.Daemon) []subject {
	admin, member := store.RoleAdmin, store.RoleMember
	return []subject{
		{name: "an admin's agent", kind: "agent", Client: d.As("ada", admin, store.Scope{Agent: true})},
		{name: "a member's agent", kind: "agent", Client: d.As("alice", member, store.Scope{Agent: true})},
		{name: "an agent with other tools", kind: "agent", lacksTools: true,
			Client: d.As("alice", member, store.Scope{Agent: true, Tools: [][]string{{"other/*"}}})},
		{name: "an auditor", kind: "auditor", Client: d.As("audrey", store.RoleAuditor, store.Scope{})},
		{name: "a member", kind: "member", Client: d.As("alice", member, store.Scope{})},
		{name: "a member in a profile", kind: "member", lacksTools: true, Client: d.As("alice", member, store.Scope{Profiles: []string{"bare"}})},
		{name: "a member under a catch-all rule", kind: "member", lacksTools: true, Client: d.As("walled", member, store.Scope{})},
		{name: "a member under rules by name", kind: "member", isDeniedByName: true, Client: d.As("ruled", member, store.Scope{})},
		// This is not the first admin, whose pages would read the clients' files on this machine.
		{name: "an admin", kind: "admin", Client: d.As("ada", admin, store.Scope{})},
	}
}

// A view is one of a row's views, taken apart.
type view struct {
	surface, method string
	// target is a path with its parameters in braces, or a tool's or an event's name.
	target, query, body string
}

func parseView(text string) view {
	var v view
	v.surface, text, _ = strings.Cut(text, " ")
	switch v.surface {
	case "rest", "socket":
		v.method, text, _ = strings.Cut(text, " ")
	case "form":
		v.method = http.MethodPost
	default:
		v.method = http.MethodGet
	}
	text, v.body, _ = strings.Cut(text, " ")
	v.target, v.query, _ = strings.Cut(text, "?")
	return v
}

// key identifies the route, event or tool, whatever is sent to it.
func (v view) key() string {
	return strings.Replace(v.surface, "socket", "rest", 1) + " " + v.method + " " + v.target
}

var pathParameter = regexp.MustCompile(`{\w+}`)

func (v view) path() string {
	path := pathParameter.ReplaceAllString(strings.TrimSuffix(v.target, "{$}"), "missing") + "?" + v.query
	switch v.surface {
	case "metrics":
		return "/metrics"
	case "rest", "socket":
		return api.Prefix + path
	}
	return path
}

func (v view) status(t *testing.T, c daemontest.Client) int {
	t.Helper()
	resp, err := c.Open(t.Context(), v.method, v.path(), v.body, "Accept", "application/json")
	if err != nil {
		t.Fatalf("%s: %v", v.key(), err)
	}
	resp.Body.Close()
	return resp.StatusCode
}

// A prober finds out, through the real surfaces, what one subject is refused.
type prober struct {
	t *testing.T
	subject
	mcp    *daemontest.MCP
	events []string
}

func newProber(t *testing.T, s subject) prober {
	return prober{t: t, subject: s, mcp: s.Modern("/mcp/all"), events: openingEvents(s.Client)}
}

// openingEvents names the events that a caller is sent on connecting.
func openingEvents(c daemontest.Client) (names []string) {
	for event := range c.Events(api.Prefix + "/events") {
		names = append(names, event.Name)
		if event.Name == "activity.changed" { // It comes last, and to everyone.
			break
		}
	}
	return names
}

func (p prober) isRefused(v view) bool {
	switch v.surface {
	case "event":
		return !slices.Contains(p.events, v.target)
	case "tool":
		p.mcp.Call(v.target, cmp.Or(v.body, "{}"))
		var latest api.CallList
		p.API("GET /activity?limit=1", "", &latest)
		return latest.Calls[0].Tool == v.target && latest.Calls[0].Outcome == store.OutcomeDenied
	case "socket":
		return p.isRefusedOnSocket(v)
	}
	status := v.status(p.t, p.Client)
	if status == http.StatusUnauthorized || status >= http.StatusInternalServerError {
		p.t.Errorf("%s answers %s with %d", v.key(), p.name, status)
	}
	return status == http.StatusForbidden
}

// isRefusedOnSocket allows for a refusal in the socket's last message, since
// only its first says what the caller wants.
func (p prober) isRefusedOnSocket(v view) bool {
	ctx := p.t.Context()
	header := http.Header{"Authorization": {"Bearer " + p.Token}}
	conn, resp, err := websocket.Dial(ctx, p.Base+v.path(), &websocket.DialOptions{HTTPHeader: header}) //nolint:bodyclose // Dial does.
	if err != nil {
		return resp != nil && resp.StatusCode == http.StatusForbidden
	}
	defer conn.CloseNow() //nolint:errcheck // The answer has been read.
	var last api.AttachOutput
	if err := cmp.Or(wsjson.Write(ctx, conn, api.AttachInput{Command: "true"}), wsjson.Read(ctx, conn, &last)); err != nil {
		p.t.Fatal(err)
	}
	return !strings.Contains(last.Error, "not found")
}

func TestEveryOperationOnEverySurface(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, matrixConfig())
	var probers []prober
	for _, s := range matrixSubjects(d) {
		probers = append(probers, newProber(t, s))
	}
	strangers := []daemontest.Client{{T: t, Base: d.Base}, {T: t, Base: d.Base, Token: "pb_unknown"}}
	for _, r := range accessTable {
		for _, text := range r.views {
			v := parseView(text)
			for _, stranger := range strangers {
				if v.surface != "tool" && v.surface != "event" && v.status(t, stranger) != http.StatusUnauthorized {
					t.Errorf("%s lets in a caller with the token %q", v.key(), stranger.Token)
				}
			}
			for _, p := range probers {
				if refused := p.isRefused(v); refused == p.mayUse(r, v.surface) {
					t.Errorf("%s: %s: refused to %s is %v", r.operation, text, p.name, refused)
				}
			}
		}
	}
}

// routeRecorder is a mux that only notes the dashboard's routes.
type routeRecorder map[string]bool

func (routes routeRecorder) HandleFunc(pattern string, _ func(http.ResponseWriter, *http.Request)) {
	if path, ok := strings.CutPrefix(pattern, "GET "); ok {
		routes["page GET "+path] = true
	} else if pattern != "/" { // That one only says that there is no such page.
		routes["form "+pattern] = true
	}
}

// existingViews asks a daemon for every route, page, form, event and tool that it has.
func existingViews(t *testing.T, d *daemontest.Daemon) map[string]bool {
	views := routeRecorder{parseView("metrics").key(): true}
	web.Mount(t.Context(), views, d.Operations, auth.New(d.DB))
	var document struct {
		Paths map[string]map[string]json.RawMessage `json:"paths"`
	}
	d.API("GET /openapi.json", "", &document)
	for path, methods := range document.Paths {
		for method := range methods {
			views["rest "+strings.ToUpper(method)+" "+path] = true
		}
	}
	for _, name := range openingEvents(d.Client) {
		views[parseView("event "+name).key()] = true
	}
	for _, name := range d.Modern("/mcp/all").Tools("") {
		views[parseView("tool "+name).key()] = true
	}
	return views
}

func TestAccessTableIsComplete(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	tabledViews := map[string]bool{}
	for _, text := range tokenlessViews {
		tabledViews[parseView(text).key()] = true
	}
	tabled := map[string][2]string{}
	for _, r := range accessTable {
		tabled[r.operation] = [2]string{r.openTo, r.tool}
		for _, text := range r.views {
			tabledViews[parseView(text).key()] = true
		}
	}
	equal(t, tabledViews, existingViews(t, d))

	openTo := map[access.Right]string{
		access.Administer: adminsOnly, access.Audit: auditors, access.Own: members, access.Browse: people, access.Use: workers, access.Read: everyone,
	}
	declared := map[string][2]string{}
	for _, spec := range d.Operations.Specs() {
		tool := map[access.Binding]string{access.BoundAsTool: spec.Tool.Name, access.BoundByName: "=" + spec.Tool.Name}[spec.Binding]
		declared[spec.Name] = [2]string{openTo[spec.Right], tool}
	}
	equal(t, tabled, declared)
}
