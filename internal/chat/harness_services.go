package chat

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/policy"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/chat/acp"
	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/store"
)

// This file has what a running agent asks of Patchbay: the model, the gateway's
// tools, and permission. The first two are served on a port inside the workspace
// that leads to this worker alone, and closes when the agent ends.

// serveAgent serves the model proxy and the gateway's tools to whoever has the
// token. The function that it returns stops that, and waits for the requests to end.
func (t *harnessTurn) serveAgent(listener net.Listener, token string) (stop func()) {
	c := t.turn.chat
	var watchers sync.WaitGroup
	tools, endTools := t.ServeTools(func(ctx context.Context) (*gateway.Caller, error) {
		caller, err := t.Workspaces.Tools.lastingCallerOf(ctx, c)
		caller.Parked = func(approval string) {
			if approval != "" {
				t.beginApproval(approval, "a tool")
				watchers.Go(func() { t.endApprovalOnceAnswered(approval) })
			}
		}
		return caller, err
	})
	proxy := llm.NewProxy(modelAccount{turn: t, chat: c})

	// Each request holds serving for reading, so that taking it waits for them all.
	var serving sync.RWMutex
	requests, endRequests := context.WithCancel(context.Background())
	server := &http.Server{
		BaseContext:       func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		serving.RLock()
		defer serving.RUnlock()
		switch {
		case requests.Err() != nil || !hasToken(r, token):
			llm.WriteError(w, http.StatusUnauthorized, "this address is for one chat's agent, and needs its token")
		case strings.HasPrefix(r.URL.Path, "/mcp"):
			tools.ServeHTTP(w, r)
		default:
			proxy.ServeHTTP(w, r)
		}
	})
	const maxConnections = 128
	var accepting sync.WaitGroup
	accepting.Go(func() { _ = server.Serve(netutil.LimitListener(listener, maxConnections)) }) // It ends with an error when it is closed.
	return func() {
		t.stop()
		endRequests()
		server.Close()
		accepting.Wait()
		endTools()
		serving.Lock()
		defer serving.Unlock()
		watchers.Wait()
	}
}

// hasToken looks for the token in the two places where the vendors' clients put a key.
func hasToken(r *http.Request, token string) bool {
	matches := func(given string) bool { return subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1 }
	return matches(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")) || matches(r.Header.Get("X-Api-Key"))
}

// A modelAccount has an agent's requests to the model count as the steps of its chat's turn.
type modelAccount struct {
	turn *harnessTurn
	// chat is as it was when the agent started.
	chat store.Chat
}

// Target looks the model up for each request, so that disabling it or removing a key takes effect at once.
func (a modelAccount) Target(ctx context.Context) (llm.Target, error) {
	m, err := a.turn.Models.resolveFor(ctx, a.chat)
	if err != nil && fault.KindOf(err) == fault.Internal {
		return llm.Target{}, errors.New("the model could not be looked up")
	} else if err != nil {
		a.endTurn(Ending{Notice: "The turn failed: " + err.Error(), Failed: true})
	}
	return llm.Target{Provider: m.provider, Model: m.Model.Model, Limits: m.limits}, err
}

func (a modelAccount) endTurn(end Ending) {
	a.turn.mu.Lock()
	defer a.turn.mu.Unlock()
	a.turn.endTurn(end)
}

// Admit implements [llm.Account].
func (a modelAccount) Admit(context.Context) error {
	t := a.turn
	t.mu.Lock()
	defer t.mu.Unlock()
	if end, mayStep := t.turn.CheckLimits(); !mayStep {
		t.endTurn(end)
		return errors.New(end.Notice)
	}
	if t.prompting.Err() != nil {
		return errors.New("the chat's turn has ended")
	}
	return nil
}

// Record implements [llm.Account].
func (a modelAccount) Record(ctx context.Context, usage llm.Usage, stop llm.Stop) {
	t := a.turn
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.turn.CommitStep(ctx, func(e *store.ChatEdit) { t.model.charge(&e.Usage, usage) }); err != nil {
		t.failure = err
		t.stop()
	}
	if stop != llm.Finished {
		t.endTurn(cutReply(stop, t.model.limits))
	}
}

// KeyRefused ends the turn, since an agent would try again for minutes and then ask to be logged in.
func (a modelAccount) KeyRefused(failure *llm.Error) { a.endTurn(modelFailed(a.chat, failure)) }

// Permit implements [acp.Observer]. In a confined workspace the agent may do as it likes.
func (t *harnessTurn) Permit(ctx context.Context, call acp.Call) bool {
	if !t.asks || t.prompting.Err() != nil {
		return t.prompting.Err() == nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.prompting, cancel)()
	t.mu.Lock()
	c := t.turn.chat
	t.mu.Unlock()
	caller, err := callerOf(ctx, t.Workspaces.Tools.DB, c)
	if err != nil {
		return false
	}
	// This is all that the person sees, so it has the call whole.
	shown := struct {
		Workspace string     `json:"workspace"`
		Title     string     `json:"title,omitempty"`
		Input     wire.Raw   `json:"input,omitzero"`
		Edits     []acp.Edit `json:"edits,omitempty"`
	}{Workspace: t.workspace.Name, Title: call.Title, Edits: call.Edits}
	if call.Input != "" {
		shown.Input = wire.Raw(call.Input)
	}
	name := headline(call.Name, 200)
	gw, approval := t.Workspaces.Tools.Gateway, ""
	decision := gw.Approvals.Await(ctx, caller.Identity, access.Question{
		Call:   access.Call{Tool: access.Tool{Server: t.model.Harness.String(), Name: name}, CalledAs: name, Arguments: wire.Marshal(shown)},
		Limits: gw.Config().Limits,

		SelfApproved: t.ownerMayAnswer,
		Waiting: func(id string) {
			if approval == "" {
				approval = id
				t.beginApproval(id, name)
			}
		},
	})
	refusal := ""
	if decision.Effect != access.Allow {
		refusal = decision.Reason.Error()
	}
	t.endApproval(approval, refusal)
	return decision.Effect == access.Allow
}

// beginApproval shows that a call waits for a person.
func (t *harnessTurn) beginApproval(approval, tool string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.prompting.Err() != nil {
		return
	}
	t.approvals = append(t.approvals, approval)
	t.commitMessage(detail{})
	t.commit(func(e *store.ChatEdit) {
		setApproval(e, t.approvals[0])
		e.Append(RoleNotice, approvalNotice(tool, approval), nil)
	})
}

// endApproval shows that a call no longer waits, and why it was refused if it was.
func (t *harnessTurn) endApproval(approval, refusal string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.prompting.Err() != nil {
		return // closeMessages clears them all.
	}
	t.approvals = slices.DeleteFunc(t.approvals, func(id string) bool { return id == approval })
	t.commit(func(e *store.ChatEdit) {
		setApproval(e, cmp.Or(t.approvals...))
		if refusal != "" {
			e.Append(RoleNotice, refusal, nil)
		}
	})
}

// endApprovalOnceAnswered is for a call that the gateway has parked, which does not say when that is refused.
func (t *harnessTurn) endApprovalOnceAnswered(approval string) {
	approvals := t.Workspaces.Tools.Gateway.Approvals
	for range approvals.Changed().Changes(t.prompting, 0) {
		parked, err := approvals.List()
		if err == nil && !slices.ContainsFunc(parked, func(r policy.Request) bool { return r.ID == approval }) {
			t.endApproval(approval, "")
			return
		}
	}
}
