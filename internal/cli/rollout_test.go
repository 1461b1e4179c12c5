//go:build unix

package cli

import (
	"io"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func TestRollingOutWithTheCommands(t *testing.T) {
	rules := `{"rules": [{"tool": "other/*", "when": "'x' in user.groups", "action": "deny"}], `
	d := startDaemonFor(t, rules+daemontest.Servers("s", fake.Script{}.Entry())[1:])
	expect(t, 0, words("doctor"), "rule 1", "user.groups")
	expect(t, 0, words("users create bob"))
	expect(t, 0, append(words("servers add payroll --org finance --"), fake.Script{}.Command()...))
	expect(t, 0, words("access check --user bob payroll/do"), "deny: bob is in none of the organizations")
	expect(t, 0, words("servers edit payroll --org default,financ"), `no organization "financ"`)
	expect(t, 0, words("servers list"), "TOOLS FOR HEALTH", "default, financ", "everyone")
	expect(t, 0, words("access check --user bob payroll/do"), "allow")
	expect(t, 0, words("access check --user bob s/do --json"), `"decision": "allow"`)

	expect(t, 0, words("tools call s__do"))
	expect(t, 0, words("usage --by tool --since 7d"), "TOOL CALLS ERRORS", "s/do 1 0")
	expect(t, 2, words("usage --by colour"), "--by must be")
	expect(t, 1, words("usage --since last-week"), "since must be like")
	expect(t, 0, words("budgets set 1.5 spend --user * --per week"))
	expect(t, 2, words("budgets set 1.5 calls --user bob"), "whole number")
	expect(t, 0, words("budgets list"), "1.5 in spend a week")
	expect(t, 0, words("budgets delete spend --user * --per week"))

	expect(t, 0, words("users disable bob"), "member (disabled)")
	expect(t, 0, words("access check --user bob s/do"), "deny: the user bob is disabled")
	expect(t, 0, words("users enable bob"))
	expect(t, 0, words("users delete bob --workspaces transfer:admin"))
	expect(t, 0, words("activity --since 1h"), "users/delete")

	d.Shutdown()
	expect(t, 1, words("doctor"), "Not running", "user.groups")
}

func TestLinkWithAToken(t *testing.T) {
	laptop := startDaemonFor(t, "{}")
	team := daemontest.Start(t, daemontest.Servers("jira", fake.Script{}.Entry()))
	link := func(token string) int {
		return Run(t.Context(), []string{"link", team.Base + "/mcp", "--with-token"}, strings.NewReader(token+"\r\n"), io.Discard, io.Discard)
	}
	expect(t, 2, words("link patchbay.test"), "https://")
	if link("pb_wrong") != 1 || laptop.Server("team").Name != "" {
		t.Error("a wrong token made a link")
	}
	for range 2 { // The second takes the place of the first.
		if link(team.Token) != 0 {
			t.Fatal("the team was not linked")
		}
	}
	laptop.Await("team", catalog.Ready)
	expect(t, 0, words("tools call jira__do text=hello"), "hello")
	expect(t, 0, words("unlink"))
	expect(t, 1, words("unlink"), "no team's Patchbay is linked")
}
