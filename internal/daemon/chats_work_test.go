//go:build unix

package daemon_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/patchbay/patchbay/internal/base/patch"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

func (c *harnessChat) work() (work chat.Work) {
	c.d.API("GET /chats/"+c.ID+"/diff", "", &work)
	return work
}

func (c *harnessChat) workspaceState() string {
	var w workspace.Workspace
	c.d.API("GET /workspaces/"+c.WorkspaceID, "", &w)
	return w.State
}

func TestAChatsWorkIsListedPushedAndStopped(t *testing.T) {
	repo := workspacetest.Repository(t, map[string]string{"a.txt": "old\n"})
	if err := os.WriteFile(filepath.Join(repo, "uncommitted.txt"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	d := startWithHarness(t, `"mcpServers": {}`)
	c := &harnessChat{d: d}
	d.API("POST /chats", fmt.Sprintf(`{"prompt": "edit a.txt new\nedit b.txt more\nsay All done.", "project": %q}`, repo), &c.Chat)
	contains(t, c.finish(), "notice: The agent works on a clone of your commits, without your uncommitted changes")
	var list chat.List
	d.API("GET /chats", "", &list)
	listed := list.Chats[0]
	equal(t, listed.Changes, patch.Stats{Files: 2, Additions: 2, Deletions: 1})
	equal(t, []any{listed.Outcome, listed.WorkspaceName != ""}, []any{chat.Done, true})

	// While the workspace runs, the diff has what was changed there since the turn.
	c.exec("echo later >c.txt")
	equal(t, c.work().Changes.Files, 3)

	// A chat that was given the workspace leaves it running, and so does its creator while another is at work there.
	guest := newChat(d, chat.Draft{Workspace: c.WorkspaceID}, "hang")
	d.API("POST /chats/"+c.ID+"/archive", "", nil)
	equal(t, c.workspaceState(), workspace.Running)
	d.API("POST /chats/"+guest.ID+"/archive", "", nil)
	guest.finish()
	equal(t, []string{guest.Outcome, c.workspaceState()}, []string{chat.Stopped, workspace.Running})

	d.API("POST /chats/"+c.ID+"/unarchive", "", nil)
	c.send("say So far", "hang").awaitDraft()
	status, _ := d.Do(http.MethodPost, api.Prefix+"/chats/"+c.ID+"/push", "{}")
	equal(t, status, http.StatusConflict)
	d.API("POST /chats/"+c.ID+"/archive", "", nil)
	c.until("the workspace stops", func() bool { return c.workspaceState() == workspace.Stopped })
	contains(t, c.work().Patch(), "+later\n")

	d.API("POST /chats/"+c.ID+"/push", `{"branch": "fix"}`, nil)
	contains(t, workspacetest.Git(t, repo, "show", "fix"), "edit a.txt new", "+later")
	equal(t, c.workspaceState(), workspace.Stopped)
}

func TestTheDiffOfADeletedWorkspaceIsKept(t *testing.T) {
	d := startWithHarness(t, `"mcpServers": {}`)
	c := newChat(d, chat.Draft{}, `run printf 'caf\351\n' >first.txt`)
	c.finish()
	d.API("DELETE /workspaces/"+c.WorkspaceID+"?force=true", "", nil)
	contains(t, c.work().Patch(), "+caf\xe9\n")

	contains(t, c.send("say Nothing to do.").finish(), "workspace was deleted", "assistant: Nothing to do.")
	contains(t, c.work().Patch(), "first.txt")

	contains(t, c.send("edit second.txt two").finish(), "kept as changes-1.diff")
	contains(t, c.work().Patch(), "second.txt")
	_, kept := d.Do(http.MethodGet, api.Prefix+"/chats/"+c.ID+"/files/changes-1.diff", "")
	contains(t, kept, "first.txt")
}

func TestAChatMovesBetweenAHarnessAndTheLoop(t *testing.T) {
	d := startWithHarness(t, `"mcpServers": {}`)
	c := newChat(d, chat.Draft{}, "run echo by-the-agent")
	c.finish()
	d.API("PUT /chats/"+c.ID+"/model", `{"model_config_id": "loop"}`, nil)
	contains(t, c.send("to the loop").finish(), "Echo: You are taking over", "[tool] by-the-agent", "</conversation>\n\nto the loop")
	d.API("PUT /chats/"+c.ID+"/model", `{"model_config_id": "agent"}`, nil)
	c.send("say Back again.").finish()
	contains(t, c.exec("tail -n 1 ~/prompts"), "to the loop", `</conversation>\n\nsay Back again."`)
}

func TestWorkOnUncommittedChangesAppliesToTheirCheckout(t *testing.T) {
	repo := workspacetest.Repository(t, map[string]string{"a.txt": "committed\n"})
	file := filepath.Join(repo, "a.txt")
	if err := os.WriteFile(file, []byte("uncommitted\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	d := startWithHarness(t, `"mcpServers": {}`)
	d.API("POST /workspaces", fmt.Sprintf(`{"name": "w", "template": "git", "parameters": {"repo": %q, "dirty": "true"}}`, repo), nil)
	c := newChat(d, chat.Draft{Workspace: "w"}, "run sed -i.old s/un/not-yet-/ a.txt; rm a.txt.old")
	c.finish()
	work := c.work()
	result, err := patch.Apply(t.Context(), repo, patch.Version{Name: c.ID, Text: work.Patch(), Start: work.Start.Patch()})
	if content, _ := os.ReadFile(file); err != nil || len(result.Conflicts) > 0 || string(content) != "not-yet-committed\n" {
		t.Errorf("the file has %q after %+v, %v", content, result, err)
	}
}
