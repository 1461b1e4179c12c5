//go:build unix

package daemon_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/chat/llm/llmtest"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
)

// startWithPricedModels has the model "m" for everyone, at one unit a token, and "private" for the organization "research".
func startWithPricedModels(t *testing.T) *daemontest.Daemon {
	return daemontest.Start(t, fmt.Sprintf(`{"providers": {"p": {"type": "anthropic", "baseURL": %q, "apiKey": %q}}, "models": {
		"m": {"provider": "p", "model": "puppet", "inputPrice": 1e6, "outputPrice": 1e6},
		"private": {"provider": "p", "model": "puppet", "default": true, "organizations": ["research"]}}}`, llmtest.New(t, puppet).URL, llmtest.Key))
}

func TestABudgetPausesChatsUntilAnAdminRaisesIt(t *testing.T) {
	t.Parallel()
	avoidMidnight()
	d := startWithPricedModels(t)
	bob := teammate(d, "bob")
	d.API("PUT /budgets", `{"user": "bob", "spend": 1, "per": "week"}`, nil)
	m := bob.Modern("/mcp/all")
	c, said := delegate(m, "list_servers {}", "list_servers {}")
	contains(t, said, "The chat is paused", "1 in spend a week for bob", "resets on")
	equal(t, c.Usage.Steps, 1)

	// Neither the chat's own limit nor another chat is a way round it.
	bob.API("PATCH /chats/"+c.ID+"/limits", `{"max_spend": 1e12}`, nil)
	c, _ = awaitChat(m, c.ID)
	other, _ := delegate(m, "hello")
	equal(t, []int64{c.Usage.Steps, other.Usage.Steps}, []int64{1, 0})

	d.API("PUT /budgets", `{"user": "bob", "spend": 1e9, "per": "week"}`, nil)
	bob.API("POST /chats/"+c.ID+"/messages", `{"text": "go on"}`, nil)
	c, _ = awaitChat(m, c.ID)
	used := store.Totals{Calls: c.Usage.Steps, InputTokens: c.Usage.InputTokens, OutputTokens: c.Usage.OutputTokens, Spend: c.Usage.Spend}
	equal(t, used.Calls > 1, true)
	equal(t, usageOf(bob, "by=model"), map[string]store.Totals{"m": used})
	equal(t, budgetsOf(bob)[0].Used, used.Spend)

	// Deleting the user deletes the chats, and not what they used.
	d.API("DELETE /users/bob", "", nil)
	equal(t, usageOf(d.Client, "by=model"), map[string]store.Totals{"m": used})
	equal(t, usageOf(d.Client, "by=user")["bob (deleted)"].Spend, used.Spend)
}

func TestAChatThatAChatStartsIsUnderTheSameBudget(t *testing.T) {
	t.Parallel()
	avoidMidnight()
	d := startWithPricedModels(t)
	bob := teammate(d, "bob")
	d.API("PUT /budgets", `{"organization": "default", "tokens": 1, "per": "day"}`, nil)
	m := bob.Modern("/mcp/all")
	parent, _ := delegate(m, `create_chat {"prompt": "hello"}`)
	var list chat.List
	bob.API("GET /chats", "", &list)
	equal(t, list.Chats[0].ID != parent.ID, true)
	_, said := awaitChat(m, list.Chats[0].ID)
	contains(t, said, "1 token a day for the organization default")
}

func TestARestrictedModelIsOnlyForMembers(t *testing.T) {
	t.Parallel()
	d := startWithPricedModels(t)
	bob := teammate(d, "bob")
	m := bob.Modern("/mcp/all")
	_, settings := bob.Do(http.MethodGet, api.Prefix+"/models", "")
	listed, _ := m.Call("list_chat_model_configs", "{}")
	equal(t, strings.Contains(settings+listed, "private"), false)
	fails(t, m, "create_chat", `{"prompt": "hello", "model_config_id": "private"}`, "is not one of [m]")
	_, settings = d.Do(http.MethodGet, api.Prefix+"/models", "")
	contains(t, settings, `"organizations":["research"]`)

	d.API("POST /orgs", `{"name": "research"}`, nil)
	d.API("PUT /orgs/research/members/bob", "", nil)
	c, _ := delegate(m, "hello")
	equal(t, slices.Collect(maps.Keys(usageOf(bob, "by=model"))), []string{"private"})
	d.API("DELETE /orgs/research/members/bob", "", nil)
	bob.API("POST /chats/"+c.ID+"/messages", `{"text": "again"}`, nil)
	c, _ = awaitChat(m, c.ID)
	equal(t, c.Status, store.ChatError)
}
