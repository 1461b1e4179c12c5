package chat

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/chat/llm/llmtest"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

func errOf[T any](_ T, err error) error { return err }

func TestBadArguments(t *testing.T) {
	f := setUp(t, llm.OpenAI, nil)
	id := f.create("go")
	for text, err := range map[string]error{
		"prompt is required":             errOf(f.Create(f.ctx, f.admin, Draft{Prompt: " \n"})),
		`model_config_id "x" is not one`: errOf(f.Create(f.ctx, f.admin, Draft{Prompt: "go", ModelConfigID: "x"})),
		`organization_id "x" is not one`: errOf(f.Create(f.ctx, f.admin, Draft{Prompt: "go", OrganizationID: "x"})),
		"no organization":                errOf(f.Create(f.ctx, &auth.Identity{UserID: "usr_alone"}, Draft{Prompt: "go"})),
		"labels may have":                errOf(f.Create(f.ctx, f.admin, Draft{Prompt: "go", Labels: map[string]string{"": "x"}})),
		"chat_id is required":            errOf(f.Get(f.ctx, f.admin, "")),
		"text is required":               errOf(f.Send(f.ctx, f.admin, id, "", "")),
		`busy_behavior must be "queue"`:  errOf(f.Send(f.ctx, f.admin, id, "go", "wait")),
		"limit must be between 1 and":    errOf(f.Messages(f.ctx, f.admin, id, PageRequest{Limit: 201})),
		"before_id must be":              errOf(f.Messages(f.ctx, f.admin, id, PageRequest{BeforeID: -1})),
	} {
		wantFault(t, err, fault.Invalid, text)
	}
}

func TestWhoMayDoWhat(t *testing.T) {
	f := setUp(t, llm.OpenAI, nil)
	id, other := f.create("go"), f.user("other", "admin")
	for _, err := range []error{
		errOf(f.Get(f.ctx, other, id)), errOf(f.Messages(f.ctx, other, id, PageRequest{})), errOf(f.Send(f.ctx, other, id, "x", "")),
		errOf(f.Interrupt(f.ctx, other, id)), errOf(f.SetArchived(f.ctx, other, id, true)), errOf(f.File(f.ctx, other, id, "x")),
	} {
		wantFault(t, err, fault.NotFound, "not found")
	}

	narrow := f.admin.AsAgent("echo")
	narrow.Scope.Profiles = []string{"readonly"}
	wantFault(t, errOf(f.Send(f.ctx, narrow, id, "x", "")), fault.Forbidden, "cannot direct")

	// spawn creates a chat, and returns a caller with that chat's rights.
	spawn := func(who *auth.Identity) *auth.Identity {
		return must(callerOf(f.ctx, f.DB, must(f.DB.Chat(f.ctx, must(f.Create(f.ctx, who, Draft{Prompt: "go"})).ID)))).Identity
	}
	parent := spawn(narrow)
	child := spawn(parent)
	if !child.Scope.Agent || !slices.Equal(child.Scope.Profiles, narrow.Scope.Profiles) {
		t.Errorf("the child's scope is %+v", child.Scope)
	}
	wantFault(t, errOf(f.Create(f.ctx, child, Draft{Prompt: "go"})), fault.Forbidden, "cannot start more")
	f.send(child.Scope.Chat, "from the owner", "")
	if list := must(f.List(f.ctx, parent, Filter{})).Chats; len(list) != 1 || list[0].ID != child.Scope.Chat {
		t.Errorf("a chat sees %+v", list)
	}
}

func TestList(t *testing.T) {
	f := setUp(t, llm.OpenAI, nil)
	for i, prompt := range []string{"Fix 100% of it", "Write docs", "Fix CI"} {
		c := must(f.Create(f.ctx, f.admin, Draft{Prompt: prompt, Labels: map[string]string{"n": fmt.Sprint(i), "team": "a<b"}}))
		must(f.SetArchived(f.ctx, f.admin, c.ID, i == 1))
	}
	for want, filter := range map[string]Filter{
		"[Fix CI Fix 100% of it]":            {Query: "FIX"},
		"[Fix CI Write docs Fix 100% of it]": {IncludeArchived: true, Limit: 2},
		"[Fix 100% of it]":                   {Query: "%"},
		"[Fix CI]":                           {Labels: map[string]string{"n": "2", "team": "a<b"}},
		"[]":                                 {Labels: map[string]string{"n": "1"}},
	} {
		var titles []string
		for more := true; more; more = filter.Cursor != "" {
			list := must(f.List(f.ctx, f.admin, filter))
			for _, c := range list.Chats {
				titles = append(titles, c.Title)
			}
			filter.Cursor = list.NextCursor
		}
		if got := fmt.Sprint(titles); got != want {
			t.Errorf("%+v: got %s, want %s", filter, got, want)
		}
	}
}

func TestPaging(t *testing.T) {
	f := setUp(t, llm.OpenAI, obedient)
	f.run()
	id := f.create("call echo echo echo")
	f.send(id, "call block", "")
	<-f.started
	defer close(f.release)
	f.send(id, "later", "")

	var pages []string
	for req, more := (PageRequest{Limit: 2}), true; more; {
		page := must(f.Messages(f.ctx, f.admin, id, req))
		var texts []string
		for _, m := range page.Messages {
			texts = append(texts, m.Text)
		}
		pages = append(pages, fmt.Sprintf("%q %q", texts, page.QueuedMessages))
		req.BeforeID, more = page.NextBeforeID, page.HasMore
	}
	if diff := cmp.Diff([]string{`["done" "call block"] ["later"]`, `["call echo echo echo"] []`}, pages); diff != "" {
		t.Errorf("pages (-want +got):\n%s", diff)
	}
}

func TestModelsAndKeys(t *testing.T) {
	f := setUp(t, llm.OpenAI, obedient)
	m, member, address := f.Models, f.user("member", "member"), f.config.Providers["p"].BaseURL
	f.config.Providers["off"] = config.Provider{Type: llm.OpenAI, Disabled: true}
	f.config.Models = map[string]config.Model{"a": {Provider: "off"}, "b": {Provider: "gone"}, "c": {Provider: "p", Disabled: true}}
	wantFault(t, errOf(f.Create(f.ctx, member, Draft{Prompt: "go"})), fault.Invalid, "patchbay models add")

	own := ProviderSpec{Type: llm.Anthropic, BaseURL: address, PerUser: true}
	wantFault(t, m.PutProvider(f.ctx, "p", own), fault.Conflict, "change it there")
	must(0, m.PutProvider(f.ctx, "own", own))
	for _, id := range []string{"y", "x"} {
		must(0, m.PutModel(f.ctx, id, ModelSpec{Provider: "own", Model: "big", Default: true}))
	}
	usable := []ModelConfig{{ID: "x", Model: "big", DisplayName: "x", IsDefault: true}, {ID: "y", Model: "big", DisplayName: "y"}}
	if diff := cmp.Diff(usable, must(m.Usable(f.ctx, auth.Anonymous()))); diff != "" {
		t.Errorf("usable (-want +got):\n%s", diff)
	}

	must(0, m.SetKey(f.ctx, f.admin, "own", llmtest.Key+"\r\n", false))
	wantFault(t, errOf(f.Create(f.ctx, member, Draft{Prompt: "go"})), fault.Invalid, "patchbay models key own")
	f.run()
	id := f.create("go")
	f.expect(id, store.ChatWaiting, "user: go", "assistant: heard go")

	own.BaseURL += "/elsewhere"
	must(0, m.PutProvider(f.ctx, "own", own))
	f.send(id, "again", "")
	f.expect(id, store.ChatError, "user: go", "assistant: ", "user: again", "notice: The turn failed: you have no API key")

	must(0, m.DeleteProvider(f.ctx, "own"))
	if usable := must(m.Usable(f.ctx, auth.Anonymous())); len(usable) != 0 {
		t.Errorf("after its provider's deletion: %v", usable)
	}
}

func TestEditedProviderAwaitsApproval(t *testing.T) {
	f := setUp(t, llm.OpenAI, nil)
	f.Models.Review = true
	must(0, f.Models.FileProviders().PinFirstLoad(f.ctx))
	f.create("go")

	f.config.Providers["p"] = config.Provider{Type: llm.OpenAI, BaseURL: f.config.Providers["p"].BaseURL + "/elsewhere"}
	must(0, f.Models.FileProviders().PinFirstLoad(f.ctx)) // as a restart would
	wantFault(t, errOf(f.Create(f.ctx, f.admin, Draft{Prompt: "go"})), fault.Conflict, "patchbay models approve p")
	must(0, f.Models.FileProviders().Approve(f.ctx, "p", ""))
	f.create("go")
}
