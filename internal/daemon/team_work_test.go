//go:build unix

package daemon_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/chat/acp/acptest"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
	"github.com/patchbay/patchbay/internal/workspace"
)

// These tests hold coding agents, chats' calls and scripts to the organizations and budgets of their user.

// startChatOf begins a chat as a member. The chat's helpers then act as that member too.
func startChatOf(d *daemontest.Daemon, name string, lines ...string) *harnessChat {
	d.T.Helper()
	asMember := *d
	asMember.Client = teammate(d, name)
	return newChat(&asMember, chat.Draft{}, lines...)
}

func TestABudgetPausesAHarness(t *testing.T) {
	avoidMidnight()
	d := startWithHarness(t, `"budgets": [{"user": "*", "tokens": 1, "per": "day"}]`)
	c := startChatOf(d, "bob", askModel, askModel, "hang")
	contains(t, c.finish(), "The chat is paused", "1 token a day for bob")
	equal(t, c.Usage.Steps, 1)
	used := store.Totals{Calls: 1, InputTokens: c.Usage.InputTokens, OutputTokens: c.Usage.OutputTokens, Spend: c.Usage.Spend}
	equal(t, usageOf(d.Client, "by=model&user=bob"), map[string]store.Totals{"agent": used})
}

// agentsPort starts a chat of bob's whose agent waits, and returns the client with which that agent reaches Patchbay.
func agentsPort(d *daemontest.Daemon) (*harnessChat, daemontest.Client) {
	c := startChatOf(d, "bob", "run echo $PATCHBAY_MODEL_URL $PATCHBAY_MODEL_TOKEN", "hang")
	c.until("the agent has its token", func() bool { return c.transcript() != "" })
	words := strings.Fields(c.transcript())
	return c, daemontest.Client{T: d.T, Base: words[1], Token: words[2]}
}

func TestAHarnessFollowsItsOwner(t *testing.T) {
	needSandbox(t)
	d := startWithHarness(t, `"mcpServers": {"payroll": `+limitedTo(fake.Script{}.Entry(), `["default"]`)+"}")
	c, agent := agentsPort(d)
	session := agent.Legacy("/mcp")
	session.Report("payroll__do", fake.Do{})
	d.API("DELETE /orgs/default/members/bob", "", nil)
	fails(t, session, "payroll__do", "{}", "unknown tool")

	d.API("POST /users/bob/disable", "", nil)
	daemontest.Eventually(t, "the turn has ended, and the workspace has stopped", func() bool {
		stored, _ := d.DB.Chat(t.Context(), c.ID)
		w, _ := d.DB.Workspace(t.Context(), stored.WorkspaceID)
		return !stored.Status.Busy() && w.State == workspace.Stopped
	})
}

func TestAHarnessLosesItsModelWithTheOrganization(t *testing.T) {
	needSandbox(t)
	d := startWithHarness(t, `"mcpServers": {}`)
	model := `{"provider": "p", "model": "scripted", "default": true, "organizations": ["default"], "harness": ` + acptest.Harness() + "}"
	d.API("PUT /models/ours", model, nil)
	c, agent := agentsPort(d)
	d.API("DELETE /orgs/default/members/bob", "", nil)
	// The refusal ends the turn, which may close the port before the answer is through.
	if resp, err := agent.Open(t.Context(), http.MethodPost, "/v1/messages", `{"model": "scripted"}`); err == nil {
		resp.Body.Close()
	}
	contains(t, c.finish(), `"ours" is not one of`)
	equal(t, c.Usage.Steps, 0)

	_, log := d.Do(http.MethodGet, api.Prefix+"/activity?user=admin", "")
	contains(t, log, "models/put")
	equal(t, strings.Contains(log, "PROXY"), false) // A harness's variables may be secret.
}

func TestAPersonConfirmsTheirOwnHarnessesCommands(t *testing.T) {
	d := startWithHarness(t, `"rules": [{"tool": "patchbay/workspace_exec", "action": "ask", "approver": "self"}]`)
	c := startChatOf(d, "bob", "run echo confirmed")
	c.until("the chat asks", func() bool { return c.ApprovalID != "" })
	c.d.API("POST /approvals/"+c.ApprovalID+"/approve", "", nil)
	contains(t, c.finish(), "tool: confirmed")
}

func TestAChatsCallThatWaitedFollowsItsOwner(t *testing.T) {
	d := startWithPuppet(t, `"rules": [{"tool": "payroll/do", "action": "ask"}],
		"mcpServers": {"payroll": `+limitedTo(fake.Script{}.Entry(), `["default"]`)+"}")
	c := startChatOf(d, "bob", `payroll__do {"text": "salaries"}`)
	c.until("the chat asks", func() bool { return c.ApprovalID != "" })
	d.API("DELETE /orgs/default/members/bob", "", nil)
	d.API("POST /approvals/"+c.ApprovalID+"/approve", "", nil)
	c.until("the turn ends", func() bool { return !c.Status.Busy() })
	contains(t, c.transcript(), "unknown tool")
}

func TestAScriptHasItsCallersServersAndBudget(t *testing.T) {
	t.Parallel()
	avoidMidnight()
	d, _ := startWithPayroll(t)
	bob := teammate(d, "bob")
	m := bob.Modern("/mcp/lean")
	equal(t, m.Tools("payroll"), []string{})
	run := func(script string) string {
		text, _ := m.Call("run_script", string(wire.Marshal(operation.Script{Script: script})))
		return text
	}
	m.Report("wiki__do", fake.Do{})
	if found := run(`return search("do")`); !strings.Contains(found, "wiki__do") || strings.Contains(found, "payroll") {
		t.Errorf("a script's search gave %s", found)
	}
	contains(t, run(`await call("payroll__do")`), "unknown tool")

	// The script itself is one call, which leaves two for those that it makes.
	d.API("PUT /budgets", fmt.Sprintf(`{"user": "bob", "calls": %d, "per": "day"}`, usageOf(bob, "")["bob"].Calls+3), nil)
	contains(t, run(`for (;;) await call("wiki__do")`), "calls a day for bob is used up", "1 to 2: wiki__do succeeded")
	_, explained := bob.Do(http.MethodGet, api.Prefix+"/access/check?tool=wiki/do", "")
	contains(t, explained, `"deny"`, "is used up until")
}

func TestTheStatusWarnsOfModelsThatAreNotLimitedAsMeant(t *testing.T) {
	t.Parallel()
	d := startWithPricedModels(t)
	d.API("PUT /budgets", `{"user": "*", "spend": 5, "per": "day"}`, nil)
	var status operation.DaemonStatus
	d.API("GET /status", "", &status)
	equal(t, status.Warnings, []string{
		`the model "private" is limited to the organization "research", which does not exist yet`,
		`the model "private" has no prices, so it counts against no budget of spend`,
	})
}
