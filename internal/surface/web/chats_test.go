package web_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store"
)

// storeChat stores a finished chat of the admin's, as edit leaves it.
func storeChat(t *testing.T, d *daemontest.Daemon, edit func(*store.ChatEdit)) (path string) {
	owner, err := d.DB.User(t.Context(), "admin")
	if err != nil {
		t.Fatal(err)
	}
	c, err := d.DB.CreateChat(t.Context(), store.Chat{ID: store.NewID("chat"), OwnerID: owner.ID, Title: "A chat", Status: store.ChatWaiting}, edit)
	if err != nil {
		t.Fatal(err)
	}
	return "/chats/" + c.ID
}

func wantParts(t *testing.T, page string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		before, after, found := strings.Cut(page, part)
		if !found {
			t.Fatalf("%q is missing from what follows the last match:\n%s", part, before)
		}
		page = after
	}
}

func TestEachCallShowsItsOwnResultOnEveryPage(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	path := storeChat(t, d, func(e *store.ChatEdit) {
		for i := range 60 {
			e.Append(chat.RoleAssistant, "", fmt.Appendf(nil, `{"calls": [{"id": "same", "name": "tool-%d", "arguments": "{}"}]}`, i))
			e.Append(chat.RoleTool, fmt.Sprintf("result-%d.", i), []byte(`{"call_id": "same"}`))
		}
		e.Append(chat.RoleAssistant, "The end", nil)
	})
	v := signIn(t, d, d.Client)
	wantParts(t, v.expect("GET "+path, nil, http.StatusOK, "before=22"), "tool-11<", "result-11.", "tool-12<", "result-12.", "tool-59<", "result-59.")
	earlier := v.expect("GET "+path+"?before=22", nil, http.StatusOK, "")
	wantParts(t, earlier, "tool-0<", "result-0.", "tool-10<", "result-10.")
	if strings.Contains(earlier, "Pending") || strings.Contains(earlier, "result-11.") {
		t.Errorf("the earlier page is wrong about its last call:\n%s", earlier)
	}
}

func TestATranscriptShowsWhatCallsDo(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	path := storeChat(t, d, func(e *store.ChatEdit) {
		e.Append(chat.RoleAssistant, "", []byte(`{"thinking": "Hm.", "plan": [{"content": "Fix <it>", "status": "completed"}], "calls": [
			{"id": "a", "name": "workspace_exec", "arguments": "{\"command\": \"make <x\"}"},
			{"id": "b", "name": "workspace_edit_file", "arguments": "{\"path\": \"a.txt\", \"old_text\": \"was\", \"new_text\": \"is\"}"}]}`))
		e.Append(chat.RoleTool, `{"output": "no\n\u001b[31mrule", "exit_code": 2, "process_id": "1"}`, []byte(`{"call_id": "a"}`))
		e.Append(chat.RoleTool, `{"replacements": 1}`, []byte(`{"call_id": "b"}`))
	})
	wantParts(t, signIn(t, d, d.Client).expect("GET "+path, nil, http.StatusOK, ""),
		`id="thinking-1"><summary>`, "Hm.", "1 of 1 done", "checked disabled>Fix &lt;it&gt;", "make &lt;x", "Exit 2", "no\nrule",
		"Edit a.txt", `class="removed"`, "was", `class="added"`, "is")
}

func TestChanges(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	path := storeChat(t, d, func(e *store.ChatEdit) {
		e.Attach("changes.diff", []byte("diff --git a/q.sql b/q.sql\n--- a/q.sql\n+++ b/q.sql\n@@ -41,2 +41,2 @@\n"+
			"--- a comment\n+++ <b>\u202e\n select 'x';\n"+
			"diff --git a/logo.png b/logo.png\nnew file mode 100644\nGIT binary patch\nliteral 3\nKcmZQzU\n\n"+
			"diff --git a/long b/long\n--- a/long\n+++ b/long\n@@ -0,0 +1,2001 @@\n"+strings.Repeat("+x\n", 2000)+"+the last line\n"))
	})
	v := signIn(t, d, d.Client)
	page := v.expect("GET "+path+"/changes", nil, http.StatusOK, "3 files changed")
	wantParts(t, page, "q.sql", "+1", "−1", "logo.png", "binary", `class="removed"`, ">41<", `<span class="comment">-- a comment</span>`,
		`class="added"`, "++ &lt;b&gt;<mark>&lt;U+202E&gt;</mark>", ">42<", `<span class="keyword">select</span>`, "changes?file=long")
	if strings.Contains(page, "KcmZQzU") || strings.Contains(page, "the last line") {
		t.Error("the page has a binary file's content, or all of a long file")
	}
	v.expect("GET "+path+"/changes?file=long", nil, http.StatusOK, "the last line")

	comment := url.Values{"path": {"q.sql"}, "line": {"41"}, "side": {"old"}, "code": {"-- a comment"}, "text": {"Keep\r\nthis."}}
	v.expect("POST "+path+"/comment", comment, http.StatusOK, "Sent", "Accept", "application/json")
	v.expect("GET "+path, nil, http.StatusOK, "On q.sql, line 41 of the old version:\n&gt; -- a comment\n\nKeep\nthis.")
}

func TestModelForms(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	v := signIn(t, d, d.Client)
	for _, c := range []struct {
		path, form string
		status     int
		want       string
	}{
		{"providers", "name=p&type=openai&api=responses&url=http://127.0.0.1:9/v1&key=secret", http.StatusOK, "Saved"},
		{"providers", "name=p&type=anthropic", http.StatusConflict, "Edit"},
		{"models", "name=m&provider=p&model=big&input-price=1.5&window=32000&harness=codex", http.StatusOK, "Saved"},
		{"models", "name=m&provider=p&model=other", http.StatusConflict, "Edit"},
		{"models/m/edit", "provider=p&model=big&input-price=1,5", http.StatusBadRequest, "input price must be a number such as 2.5"},
		{"models/m/edit", "provider=p&model=big&window=1.5", http.StatusBadRequest, "such as 32000"},
		{"models/m/edit", "provider=p&model=big&output-price=NaN", http.StatusBadRequest, "NaN"},
		{"models/m/edit", "provider=p&model=big&harness=claude-code", http.StatusBadRequest, "anthropic"},
		{"models/gone/edit", "provider=p&model=big", http.StatusNotFound, "gone"},
		{"models/m/edit", `provider=p&model=big&output-price=7&max-output=900&effort=high&harness=other&command=my "an agent"&env=A=b`, http.StatusOK, ""},
		{"providers/p/edit", "type=openai&api=chat&url=http://127.0.0.1:9/v1", http.StatusOK, "Saved"},
	} {
		form, err := url.ParseQuery(c.form)
		if err != nil {
			t.Fatal(err)
		}
		v.expect("POST /settings/"+c.path, form, c.status, c.want, "Accept", "application/json")
	}
	wantParts(t, v.expect("GET /api/v1/models", nil, http.StatusOK, ""), `"api":"chat"`, `"model":"big"`, `"max_output_tokens":900`,
		`"harness":{"command":"my","args":["an agent"],"env":{"A":"b"}}`, `"effort":"high"`, `"output_price":7`)
	wantParts(t, v.expect("GET /settings/models", nil, http.StatusOK, ""), `value="my &#39;an agent&#39;"`, ">A=b", `value="900"`, `value="7"`)
}

func TestEachKeyOfAProviderHasItsOwnForm(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	d.API("PUT /providers/p", `{"type": "openai", "base_url": "http://127.0.0.1:9/v1"}`, nil)
	admin, member := signIn(t, d, d.Client), signIn(t, d, d.As("ann", store.RoleMember, store.Scope{}))
	const route = "POST /settings/providers/p/key"
	wantKeys := func(v visitor, own, shared string) (page string) {
		t.Helper()
		page = v.expect("GET /settings/models", nil, http.StatusOK, "")
		wantParts(t, page, `id="own-key-p"`, ">"+own+"<", `id="shared-key-p"`, ">"+shared+"<")
		return page
	}
	admin.expect(route+"?shared=on", url.Values{"key": {"everyones"}}, http.StatusOK, "Saved the shared key", "Accept", "application/json")
	wantParts(t, wantKeys(admin, "None", "Stored"), "Set your key", `/p/key"`, "Replace the shared key", `/p/key?shared=on"`)
	if page := wantKeys(member, "None", "Stored"); strings.Contains(page, "shared=on") {
		t.Error("a member is offered a form for the shared key")
	}

	admin.expect(route, url.Values{"key": {"the-admins"}}, http.StatusOK, "Saved your key", "Accept", "application/json")
	admin.expect(route, url.Values{"key": {" "}}, http.StatusBadRequest, "blank", "Accept", "application/json")
	admin.expect(route+"?delete=on&shared=on", nil, http.StatusOK, "Deleted the shared key", "Accept", "application/json")
	wantKeys(admin, "Stored", "None")
	wantKeys(member, "None", "None")
}

func TestTheFormForAChatsLimits(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, `{"chats": {"maxSpend": 5}}`)
	path := storeChat(t, d, func(*store.ChatEdit) {})
	v := signIn(t, d, d.Client)
	v.expect("POST "+path+"/limits", url.Values{"steps": {"9"}}, http.StatusBadRequest, "spend cannot be removed", "Accept", "application/json")
	v.expect("POST "+path+"/limits", url.Values{"steps": {"9"}, "spend": {"7.5"}}, http.StatusOK, "Saved", "Accept", "application/json")
	v.expect("GET /api/v1"+path, nil, http.StatusOK, `"max_spend":7.5`)
}
