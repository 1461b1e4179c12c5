package access_test

import (
	"slices"
	"testing"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/storetest"
)

func user(role store.Role, scope store.Scope) *auth.Identity {
	return &auth.Identity{UserID: "usr_ada", UserName: "ada", Role: role, Scope: scope}
}

func member(scope store.Scope) *auth.Identity { return user(store.RoleMember, scope) }

func newPolicy(t *testing.T, configuration string) *access.Policy {
	t.Helper()
	cfg, err := config.Parse("config.json", []byte(configuration))
	if err != nil {
		t.Fatal(err)
	}
	policy, err := access.NewPolicy(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func TestRolesHaveTheirRights(t *testing.T) {
	all := []access.Right{access.Administer, access.Audit, access.Own, access.Browse, access.Use, access.Read}
	agent := store.Scope{Agent: true}
	for name, c := range map[string]struct {
		subject *auth.Identity
		want    []access.Right
	}{
		"admin":           {user(store.RoleAdmin, store.Scope{}), all},
		"member":          {member(store.Scope{}), []access.Right{access.Own, access.Browse, access.Use, access.Read}},
		"auditor":         {user(store.RoleAuditor, store.Scope{}), []access.Right{access.Audit, access.Browse, access.Read}},
		"admin's agent":   {user(store.RoleAdmin, agent), []access.Right{access.Use, access.Read}},
		"auditor's agent": {user(store.RoleAuditor, agent), []access.Right{access.Read}},
	} {
		for _, right := range all {
			decision := access.Decide(c.subject, right, access.Installation{})
			want := slices.Contains(c.want, right)
			if (decision.Effect == access.Allow) != want || (fault.KindOf(decision.Reason) == fault.Forbidden) == want {
				t.Errorf("%s with right %d: %+v", name, right, decision)
			}
		}
	}
}

func TestObjectsApplyWhatIsParticularToThem(t *testing.T) {
	plain := member(store.Scope{})
	admin, adminsAgent := user(store.RoleAdmin, store.Scope{}), user(store.RoleAdmin, store.Scope{Agent: true})
	inWorkspace := member(store.Scope{Agent: true, Workspace: "ws_1"})
	inChat := member(store.Scope{Agent: true, Chat: "chat_1"})
	narrow := store.Scope{Profiles: []string{"p"}, Tools: [][]string{{"a/*"}}}
	for name, c := range map[string]struct {
		object           access.Object
		allowed, refused *auth.Identity
	}{
		"a workspace, to a token of another": {access.Workspace{ID: "ws_2", OwnerID: "usr_ada"}, plain, inWorkspace},
		"a workspace, to an admin":           {access.Workspace{ID: "ws_2", OwnerID: "usr_bob"}, &auth.Identity{UserID: "usr_bob"}, admin},
		"a new workspace":                    {access.NewWorkspace{}, plain, inWorkspace},
		"a chat, to another chat":            {access.Chat{OwnerID: "usr_ada", WorkspaceID: "ws_1"}, inWorkspace, inChat},
		"a chat, to another workspace":       {access.Chat{OwnerID: "usr_ada", ParentID: "chat_1"}, inChat, inWorkspace},
		"a wider delegate":                   {access.Delegate{Scope: store.Scope{Profiles: []string{"p"}}}, plain, member(narrow)},
		"a delegate as narrow":               {access.Delegate{Scope: narrow}, member(narrow), member(store.Scope{Profiles: []string{"q"}})},
		"another organization's template":    {access.Template{Organization: "ops"}, admin, adminsAgent},
		"the shared account":                 {access.Account{Shared: true}, admin, plain},
		"a token for another":                {access.Token{User: "bob"}, admin, plain},
		"local files":                        {access.LocalFiles{}, admin, adminsAgent},
		"local files, by an agent's proof":   {access.LocalFiles{HomeToken: adminsAgent}, admin, plain},
		"the machine's git keys":             {access.MachineGitKeys{}, adminsAgent, plain},
		"another's project server":           {access.ProjectServer{WorkspaceOwner: "usr_bob"}, admin, plain},
		"an unknown method":                  {access.UnknownMethod{}, plain, member(narrow)},
		"the dashboard":                      {access.Dashboard{}, plain, adminsAgent},
	} {
		if err := access.Require(c.allowed, access.Use, c.object); err != nil {
			t.Errorf("%s is refused: %v", name, err)
		}
		if access.Can(c.refused, access.Use, c.object) {
			t.Errorf("%s is allowed", name)
		}
	}
	if !access.Can(inChat, access.Read, access.LocalFiles{HomeToken: admin}) {
		t.Error("the admin's token from the home does not open local files")
	}
}

func TestACallIsDecidedByProfileTokenAndRules(t *testing.T) {
	policy := newPolicy(t, `{"profiles": {"reading": {"tools": ["files/read"]}}, "rules": [
		{"tool": "files/write", "when": "args.path == '/etc'", "action": "deny"},
		{"tool": "files/write", "when": "user.agent", "action": "ask"},
		{"tool": "files/*", "action": "allow"}]}`)
	tool := access.Tool{Policy: policy, Server: "files", Name: "write", Path: "files/write", Exposed: "files__write"}
	for _, c := range []struct {
		scope     store.Scope
		arguments string
		effect    access.Effect
		note      string
	}{
		{store.Scope{}, `{"path": "/tmp"}`, access.Allow, "allowed by rule 3"},
		{store.Scope{}, `{"path": "/etc"}`, access.Deny, "denied by rule 1"},
		{store.Scope{}, `{}`, access.Deny, "denied by rule 1, which failed"},
		{store.Scope{Agent: true}, `{"path": "/tmp"}`, access.Ask, ""},
		{store.Scope{Profiles: []string{"reading"}}, `{"path": "/tmp"}`, access.Deny, ""},
		{store.Scope{Profiles: []string{"deleted"}}, `{"path": "/tmp"}`, access.Deny, ""},
		{store.Scope{Tools: [][]string{{"files__*"}, {"files/write"}}}, `{"path": "/tmp"}`, access.Allow, "allowed by rule 3"},
		{store.Scope{Tools: [][]string{{"files__*"}, {"files/read"}}}, `{"path": "/tmp"}`, access.Deny, ""},
	} {
		decision := access.Decide(member(c.scope), access.Use, access.Call{Tool: tool, Arguments: wire.Raw(c.arguments)})
		if decision.Effect != c.effect || decision.Note != c.note {
			t.Errorf("%+v with %s: %+v", c.scope, c.arguments, decision)
		}
	}
}

func TestAnOperationIsBoundAsItsDeclarationSays(t *testing.T) {
	catchAll := newPolicy(t, `{"rules": [{"tool": "*", "action": "deny"}]}`)
	byName := newPolicy(t, `{"rules": [{"tool": "*", "when": "user.role == 'admin'", "action": "allow"},
		{"tool": "patchbay/list_*", "action": "deny"}, {"tool": "patchbay/list_chats", "action": "deny"}]}`)
	person, agent, admin := member(store.Scope{}), member(store.Scope{Agent: true}), user(store.RoleAdmin, store.Scope{})
	for i, c := range []struct {
		operation access.Operation
		subject   *auth.Identity
		want      bool
	}{
		{access.Operation{Policy: catchAll, ToolIsOn: true}, person, false},
		{access.Operation{Policy: catchAll, ToolIsOn: true, Binding: access.BoundByName}, person, true},
		{access.Operation{Policy: catchAll, ToolIsOn: true, Binding: access.Unbound}, person, true},
		{access.Operation{Policy: byName, ToolIsOn: true, Binding: access.BoundByName}, person, false},
		{access.Operation{Policy: byName, ToolIsOn: true, Binding: access.BoundByName}, admin, true},
		// A group that is turned off is taken from agents, and a rule by name still binds people.
		{access.Operation{Policy: &access.Policy{}}, agent, false},
		{access.Operation{Policy: catchAll}, person, true},
		{access.Operation{Policy: byName}, person, false},
	} {
		c.operation.Tool = "list_chats"
		if got := access.Can(c.subject, access.Read, c.operation); got != c.want {
			t.Errorf("case %d: allowed is %v", i, got)
		}
	}
}

func TestApprovalsGiveThePersonsAnswer(t *testing.T) {
	approvals := access.NewApprovals(storetest.Open(t), nil)
	question := access.Question{Call: access.Call{CalledAs: "x"}, Rule: 2, SelfApproved: true, Limits: config.Default().Limits}
	for approved, note := range map[bool]string{true: "approved by ada under rule 2", false: "denied by ada under rule 2"} {
		question.Waiting = func(id string) {
			if err := approvals.Answer(member(store.Scope{}), id, approved); err != nil {
				t.Error(err)
			}
		}
		decision := approvals.Await(t.Context(), member(store.Scope{Agent: true}), question)
		if (decision.Effect == access.Allow) != approved || decision.Note != note {
			t.Errorf("approved is %v: %+v", approved, decision)
		}
	}
	question.Waiting = nil
	question.Limits.ApprovalTimeout = 1
	if decision := approvals.Await(t.Context(), member(store.Scope{}), question); decision.Effect != access.Deny {
		t.Errorf("without an answer: %+v", decision)
	}
}
