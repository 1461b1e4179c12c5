package gateway_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/gatewaytest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func TestMain(m *testing.M) {
	fake.Main()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

func withServer(script fake.Script, rest string) string {
	return `{"mcpServers": {"s": ` + script.Entry() + `}` + rest + `}`
}

func TestACallReachesItsServerUnderItsOwnNameAndIsLogged(t *testing.T) {
	rig := gatewaytest.Start(t, withServer(fake.Script{Tools: fake.Tools("a.b")}, ""))
	merged := &gateway.Caller{Identity: rig.Admin}
	single := &gateway.Caller{Identity: rig.Admin, Route: gateway.Route{Server: "s"}}
	for caller, name := range map[*gateway.Caller]string{merged: catalog.ExposedName("s", "a.b"), single: "a.b"} {
		if got := wire.String(wire.Get(wire.Raw(rig.Report(caller, name).Params), "name")); got != "a.b" {
			t.Errorf("%s reached the server as %q", name, got)
		}
	}
	if text, failed := rig.Call(merged, "s/a.b", fake.Do{}); !failed || !strings.Contains(text, "did you mean") {
		t.Errorf("a call by path: %s", text)
	}
	calls, err := rig.Activity.Calls(t.Context(), rig.Admin, store.CallFilter{Server: "s", Tool: "a.b", Outcome: store.OutcomeOK, Limit: 10})
	if err != nil || len(calls) != 2 {
		t.Errorf("%d calls were logged: %v", len(calls), err)
	}
}

func TestACallThatMayHaveRunIsNeverRepeated(t *testing.T) {
	rig := gatewaytest.Start(t, withServer(fake.Script{}, ""))
	mark := filepath.Join(t.TempDir(), "mark")
	text, failed := rig.Call(&gateway.Caller{Identity: rig.Admin}, "s__do", fake.Do{Mark: mark, MarkAs: "ran", Exit: true})
	marks, _ := os.ReadFile(mark)
	if !failed || !strings.Contains(text, "may have run") || string(marks) != "ran\n" {
		t.Errorf("the call left %q, and the caller was told: %s", marks, text)
	}
}

func TestAnApprovedCallIsDecidedAgain(t *testing.T) {
	const asking = `, "rules": [{"tool": "s/do", "action": "ask"}]`
	for rulesMeanwhile, wantFailure := range map[string]bool{asking: false, `, "rules": [{"tool": "s/do", "action": "deny"}]`: true} {
		rig := gatewaytest.Start(t, withServer(fake.Script{}, asking))
		caller := &gateway.Caller{Identity: rig.Admin.AsAgent(), Parked: func(id string) {
			if id == "" {
				return
			}
			rig.Configure(withServer(fake.Script{}, rulesMeanwhile))
			if err := rig.Approvals.Answer(rig.Admin, id, true); err != nil {
				t.Error(err)
			}
		}}
		if text, failed := rig.Call(caller, "s__do", fake.Do{}); failed != wantFailure {
			t.Errorf("under %s: %s", rulesMeanwhile, text)
		}
	}
}

func TestAListIsSharedOnlyAmongThoseWhoWouldGetTheSame(t *testing.T) {
	rig := gatewaytest.Start(t, withServer(fake.Script{Tools: fake.Tools("open", "closed")},
		`, "rules": [{"tool": "s/closed", "when": "user.name == 'bob'", "action": "deny"}]`))
	rig.Await("the server is listed", rig.Settled)
	bob := rig.User("bob", store.RoleMember)
	for range 2 { // The second round is answered from the cache.
		for identity, want := range map[*auth.Identity]int{rig.Admin: 2, bob: 1, rig.Admin.AsAgent("s/open"): 1} {
			list := rig.View(&gateway.Caller{Identity: identity}).List(catalog.Tool)
			if got := len(slices.Collect(wire.Elements(list))); got != want {
				t.Errorf("%s with %v is shown %d tools, want %d", identity.UserName, identity.Scope.Tools, got, want)
			}
		}
	}
}

func TestALinkLeadsBackToTheServerThatGaveIt(t *testing.T) {
	script := func(name string) string { return fake.Script{Name: name, Resources: []string{"note://listed"}}.Entry() }
	rig := gatewaytest.Start(t, `{"mcpServers": {"a": `+script("a")+`, "b": `+script("b")+`}}`)
	rig.Await("the servers are listed", rig.Settled)
	caller := &gateway.Caller{Identity: rig.Admin}
	read := func(caller *gateway.Caller) error {
		_, err := rig.Do(t.Context(), caller, gateway.Request{Method: wire.ReadResource, Params: wire.Object{wire.Field("uri", wire.Quote("note://new"))}})
		return err
	}
	if read(caller) == nil {
		t.Error("a URI that either server could have was sent to one")
	}
	rig.Call(caller, "b__do", fake.Do{Result: []byte(`{"content":[{"type":"resource_link","name":"n","uri":"note://new"}]}`)})
	if err := read(caller); err != nil {
		t.Errorf("the link cannot be read: %v", err)
	}
	if read(&gateway.Caller{Identity: rig.User("bob", store.RoleMember)}) == nil {
		t.Error("one user's link led another to its server")
	}
}
