package chat

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/policy"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/chat/acp"
	"github.com/patchbay/patchbay/internal/store"
)

// An approvalQueue holds those calls of a coding agent that wait for a person, and
// shows the oldest as the chat's. They are calls of the agent's own tools, or of the gateway's.
type approvalQueue struct {
	recorder *recorder
	tools    GatewayTools
	// chat is as it was when the agent started.
	chat          store.Chat
	workspaceName string
	// mustAsk says that the agent's own requests for permission go to a person.
	mustAsk bool
	// ownerMayAnswer says that the rule which asks lets the chat's owner be that person.
	ownerMayAnswer bool
	// watchers has a goroutine for each call that the gateway has parked.
	watchers sync.WaitGroup

	// mu guards waiting, which has the ids of the approvals, oldest first. It is taken before the recorder's lock.
	mu      sync.Mutex
	waiting []string
}

// permit decides an agent's request for permission to use one of its own tools.
func (q *approvalQueue) permit(ctx context.Context, call acp.Call) acp.Permission {
	isAllowed := !q.mustAsk || q.askPerson(ctx, call)
	switch {
	case q.recorder.working.Err() != nil:
		return acp.Undecided
	case isAllowed:
		return acp.Allowed
	}
	return acp.Rejected
}

// askPerson parks a call until someone answers or the agent is stopped, and reports whether it was approved.
func (q *approvalQueue) askPerson(ctx context.Context, call acp.Call) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(q.recorder.working, cancel)()
	caller, err := callerOf(ctx, q.tools.DB, q.chat)
	if err != nil || q.recorder.working.Err() != nil {
		return false
	}
	// This is all that the person sees, so it has the call whole.
	shown := struct {
		Workspace string     `json:"workspace"`
		Title     string     `json:"title,omitempty"`
		Input     wire.Raw   `json:"input,omitzero"`
		Edits     []acp.Edit `json:"edits,omitempty"`
	}{Workspace: q.workspaceName, Title: call.Title, Edits: call.Edits}
	if call.Input != "" {
		shown.Input = wire.Raw(call.Input)
	}
	tool := access.Tool{Server: q.recorder.model.Harness.String(), Name: headline(call.Name, 200)}
	approval := ""
	decision := q.tools.Gateway.Approvals.Await(ctx, caller.Identity, access.Question{
		Call:   access.Call{Tool: tool, CalledAs: tool.Name, Arguments: wire.Marshal(shown)},
		Limits: q.tools.Gateway.Config().Limits,
		Waiting: func(id string) {
			if approval == "" {
				approval = id
				q.add(id, tool.Name)
			}
		},
		SelfApproved: q.ownerMayAnswer,
	})
	refusal := ""
	if decision.Effect != access.Allow {
		refusal = decision.Reason.Error()
	}
	q.remove(approval, refusal)
	return decision.Effect == access.Allow
}

// watchParked is the Parked of the agent's caller at the gateway. The gateway does not
// say when such a call is refused, so the approval is watched until it is gone.
func (q *approvalQueue) watchParked(approval string) {
	if approval == "" {
		return
	}
	q.add(approval, "a tool")
	q.watchers.Go(func() {
		approvals := q.tools.Gateway.Approvals
		for range approvals.Changed().Changes(q.recorder.working, 0) {
			parked, err := approvals.List()
			if err == nil && !slices.ContainsFunc(parked, func(r policy.Request) bool { return r.ID == approval }) {
				q.remove(approval, "")
				return
			}
		}
	})
}

// add shows that a call of a tool waits for a person.
func (q *approvalQueue) add(approval, tool string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, approval)
	q.recorder.commitIfWorking(func(e *store.ChatEdit) {
		setApproval(e, q.waiting[0])
		e.Append(RoleNotice, approvalNotice(tool, approval), nil)
	})
}

// remove shows that a call no longer waits, and why it was refused if it was.
func (q *approvalQueue) remove(approval, refusal string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = slices.DeleteFunc(q.waiting, func(id string) bool { return id == approval })
	q.recorder.commitIfWorking(func(e *store.ChatEdit) {
		setApproval(e, cmp.Or(q.waiting...))
		if refusal != "" {
			e.Append(RoleNotice, refusal, nil)
		}
	})
}
