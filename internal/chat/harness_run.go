package chat

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/base/panics"
	"github.com/patchbay/patchbay/internal/chat/acp"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace"
)

const (
	// startTimeout bounds an agent's start, up to its session being open.
	startTimeout = 2 * time.Minute
	// cancelGrace is how long an agent has to end its turn once it is told to.
	cancelGrace = 2 * time.Second
)

// runAgent starts the agent, has it answer one prompt, and ends it. If the
// agent dies first, the error is an [*agentDeath].
func (t *harnessTurn) runAgent(ctx context.Context) (Ending, error) {
	c, next := t.turn.chat, t.nextPrompt()
	r := newRecorder(ctx, t.turn, t.model, t.workspace.Directory)
	defer r.stop()
	approvals := &approvalQueue{
		recorder:       r,
		tools:          t.Workspaces.Tools,
		chat:           c,
		workspaceName:  t.workspace.Name,
		mustAsk:        t.mustAsk,
		ownerMayAnswer: t.ownerMayAnswer,
	}

	// Once it has started, the agent outlives ctx by the moment that it needs to end its turn in order.
	life, endLife := context.WithCancel(context.WithoutCancel(ctx))
	defer endLife()
	detachFromCtx := context.AfterFunc(ctx, endLife)
	defer detachFromCtx()
	client, err := t.Workspaces.Service.Hosts.Agent(ctx, workspace.Host{ID: t.workspace.ID, OwnerID: c.OwnerID})
	if err != nil {
		return Ending{}, err
	}
	port, err := client.Listen(life)
	if err != nil {
		return Ending{}, cmp.Or(ctx.Err(), t.explainStart(err))
	}
	services := acp.Services{URL: "http://" + port.Addr().String(), Token: rand.Text(), Patchbay: port.Executable}
	stopServing := sync.OnceFunc(t.serveAgent(port, services.Token, c, r, approvals))
	defer stopServing()
	program := acp.Launch(acp.Setup{Model: t.model.Model, Provider: t.model.provider, Services: services, MustAsk: t.mustAsk})
	process, err := startAgent(life, client, program, r, approvals.permit)
	if err != nil {
		return Ending{}, cmp.Or(ctx.Err(), t.explainStart(err))
	}
	detachFromCtx()

	var stop acp.Stop
	prompt, err := openSession(process, r, acp.Session{Dir: t.workspace.Directory, Services: services, Mode: program.Mode}, next)
	if err == nil {
		stop, err = sendPrompt(life, process, r, prompt)
	}
	wasStopped := r.working.Err() != nil
	died := err != nil && !wasStopped && process.IsClosed()
	r.finish(ctx, err == nil && !wasStopped)
	process.end()
	stopServing()

	// Nothing else uses the recorder any more.
	switch {
	case r.failure != nil:
		return Ending{}, r.failure
	case r.ending != nil:
		return *r.ending, nil
	case wasStopped:
		return Ending{}, nil
	case died:
		return Ending{}, &agentDeath{process: process, wasWorking: prompt != ""}
	case err != nil:
		cause := strings.TrimSuffix(err.Error(), ".")
		return Ending{Notice: fmt.Sprintf("%s failed: %v. Send a message to try again.", t.title(), cause), Failed: true}, nil
	}
	return Ending{Notice: stopNotices[stop]}, nil
}

var stopNotices = map[acp.Stop]string{
	acp.MaxTokens:   truncatedNotice,
	acp.MaxRequests: "The agent stopped at its own limit on steps. Send a message to have it go on.",
	acp.Refusal:     "The model declined to answer. The agent will not remember your last message, or what followed it.",
	acp.Cancelled:   "The agent ended its turn early. Send a message to have it go on.",
}

// openSession has the agent load the chat's session, or else start one. It returns
// the prompt to send, which it has recorded as sent: if the daemon dies in between,
// a message is lost rather than sent twice.
func openSession(process *agentProcess, r *recorder, session acp.Session, next pendingPrompt) (prompt string, err error) {
	ctx, cancel := context.WithTimeoutCause(r.working, startTimeout, fmt.Errorf("it had not opened a session after %v", startTimeout))
	defer cancel()
	if err := process.Initialize(ctx); err != nil {
		return "", cmp.Or(context.Cause(ctx), err)
	}
	session.ID = next.agent.Session
	next.agent.Session, err = process.Open(ctx, session)
	// Without a new message, a new session would be given the last one for a second time.
	var loadFailure error
	if errors.Is(err, acp.ErrCannotLoad) && next.message != "" && ctx.Err() == nil && !process.IsClosed() {
		loadFailure, session.ID = err, ""
		next.agent.Session, err = process.Open(ctx, session)
	}
	if err != nil {
		return "", cmp.Or(context.Cause(ctx), err)
	}

	mayGoOn := r.commitIfWorking(func(e *store.ChatEdit) {
		if e.Status == store.ChatInterrupting {
			return
		}
		e.Agent = &next.agent
		if loadFailure != nil {
			e.Append(RoleNotice, fmt.Sprintf("%s starts afresh from the transcript, because %v.", acp.Title(*r.model.Harness), loadFailure), nil)
		}
	})
	if !mayGoOn {
		r.stop()
		return "", context.Canceled
	}
	prompt = cmp.Or(next.message, continuePrompt)
	if session.ID == "" {
		prompt = next.recap + prompt
	}
	return prompt, nil
}

// sendPrompt sends a prompt, and waits until the agent has answered it or has been stopped.
func sendPrompt(life context.Context, process *agentProcess, r *recorder, prompt string) (acp.Stop, error) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	waiting, giveUp := context.WithCancel(life)
	defer giveUp()
	helpers.Go(func() { panics.Log("saving a chat's draft", func() { r.saveDrafts(waiting) }) })
	helpers.Go(func() {
		select {
		case <-r.working.Done():
		case <-waiting.Done():
			return
		}
		// Killing the agent also ends a write that it does not read.
		deadline := time.AfterFunc(cancelGrace, process.stream.Kill)
		defer deadline.Stop()
		process.Cancel(waiting)
		<-waiting.Done()
	})
	return process.Prompt(waiting, prompt)
}
