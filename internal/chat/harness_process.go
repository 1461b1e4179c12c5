package chat

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/base/panics"
	"github.com/patchbay/patchbay/internal/chat/acp"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/agent"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

const (
	// startTimeout bounds an agent's start, up to its session being open.
	startTimeout = 2 * time.Minute
	// cancelGrace is how long an agent has to end its turn once it is told to.
	cancelGrace = 2 * time.Second
	// exitGrace is how long an agent has to save its session and exit once its input is closed.
	exitGrace = 3 * time.Second
)

// An agentProcess is a coding agent that runs in a workspace.
type agentProcess struct {
	*acp.Client
	stream *agent.Stream
	// exited is closed once exitCode, lostContact and stderr are final.
	exited      chan struct{}
	exitCode    int
	lostContact bool
	stderr      tail
}

// A tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const keep = 600
	*t = append(*t, p[max(0, len(p)-keep):]...)
	*t = (*t)[max(0, len(*t)-keep):]
	return len(p), nil
}

// startAgent runs a program until ctx ends or [agentProcess.end] is called, which the caller must do.
func startAgent(ctx context.Context, client *agent.Client, program acp.Program, observer acp.Observer) (*agentProcess, error) {
	// The workspace's own token has its creator's limits, which may be wider than the chat's.
	program.Env["PATCHBAY_TOKEN"] = ""
	stream, err := client.Run(ctx, &agentv1.Command{Argv: program.Argv, Env: program.Env, KeepAwake: true}, nil)
	if err != nil {
		return nil, err
	}
	p := &agentProcess{Client: acp.NewClient(stream, observer), stream: stream, exited: make(chan struct{})}
	stdout, toClient := io.Pipe()
	go func() {
		defer close(p.exited)
		var reader sync.WaitGroup
		defer reader.Wait()
		defer toClient.Close()
		reader.Go(func() {
			defer stdout.Close()
			panics.Log("reading a coding agent's output", func() { p.Read(stdout) })
		})
		var err error
		p.exitCode, err = stream.Wait(toClient, &p.stderr)
		p.lostContact = err != nil
	}()
	return p, nil
}

// end closes the agent's input, and kills it unless it then exits.
func (p *agentProcess) end() {
	defer time.AfterFunc(exitGrace, p.stream.Kill).Stop()
	_ = p.stream.Close() // It may have exited already.
	<-p.exited
}

// An agentDeath says that an agent's process ended by itself.
type agentDeath struct {
	process *agentProcess
	// wasWorking says that it had been given its prompt.
	wasWorking bool
}

func (d *agentDeath) Error() string {
	text := fmt.Sprintf("ended with the exit code %d", d.process.exitCode)
	if d.process.lostContact {
		text = "was lost along with its workspace"
	}
	if said := strings.Join(strings.Fields(string(d.process.stderr)), " "); said != "" {
		text += " (" + said + ")"
	}
	return text
}

// runAgent starts the agent, has it answer one prompt, and ends it. If the
// agent dies first, the error is an [*agentDeath].
func (t *harnessTurn) runAgent(ctx context.Context) (Ending, error) {
	t.prompting, t.stop = context.WithCancel(ctx)
	defer t.stop()
	// Once it has started, the agent outlives ctx by the moment that it needs to end its turn in order.
	life, endLife := context.WithCancel(context.WithoutCancel(ctx))
	defer endLife()
	outliveCtx := context.AfterFunc(ctx, endLife)
	defer outliveCtx()
	client, err := t.Workspaces.Service.Hosts.Agent(ctx, workspace.Host{ID: t.workspace.ID, OwnerID: t.turn.chat.OwnerID})
	if err != nil {
		return Ending{}, err
	}
	listener, err := client.Listen(life)
	if err != nil {
		return Ending{}, cmp.Or(ctx.Err(), t.explainStart(err))
	}
	setup := acp.Setup{Model: t.model.Model, Provider: t.model.provider, URL: "http://" + listener.Addr().String(), Token: rand.Text(), Asks: t.asks}
	program := acp.Launch(setup)
	stopServing := sync.OnceFunc(t.serveAgent(listener, setup.Token))
	defer stopServing()
	process, err := startAgent(life, client, program, t)
	if err != nil {
		return Ending{}, cmp.Or(ctx.Err(), t.explainStart(err))
	}
	outliveCtx()

	var stop acp.Stop
	prompt, err := t.openSession(process, acp.Session{Dir: t.workspace.Directory, URL: setup.URL, Token: setup.Token, Mode: program.Mode})
	if err == nil {
		stop, err = t.prompt(life, process, prompt)
	}
	wasStopped := t.prompting.Err() != nil
	died := err != nil && !wasStopped && process.IsClosed()
	t.closeMessages(ctx, err == nil && !wasStopped)
	t.stop()
	process.end()
	stopServing()

	switch {
	case t.failure != nil:
		return Ending{}, t.failure
	case t.ending != nil:
		return *t.ending, nil
	case wasStopped:
		return Ending{}, nil
	case died:
		return Ending{}, &agentDeath{process: process, wasWorking: prompt != ""}
	case err != nil:
		return Ending{Notice: fmt.Sprintf("%s failed: %v. Send a message to try again.", t.title(), strings.TrimSuffix(err.Error(), ".")), Failed: true}, nil
	}
	return Ending{Notice: stopNotices[stop]}, nil
}

var stopNotices = map[acp.Stop]string{
	acp.MaxTokens:   truncatedNotice,
	acp.MaxRequests: "The agent stopped at its own limit on steps. Send a message to have it go on.",
	acp.Refusal:     declined(nil).Notice,
	acp.Cancelled:   "The agent ended its turn early. Send a message to have it go on.",
}

// openSession has the agent load the chat's session, or else start one. It returns
// the prompt to send, which it has recorded as sent: if the daemon dies in between,
// a message is lost rather than sent twice.
func (t *harnessTurn) openSession(process *agentProcess, session acp.Session) (prompt string, err error) {
	ctx, cancel := context.WithTimeoutCause(t.prompting, startTimeout, fmt.Errorf("it had not opened a session after %v", startTimeout))
	defer cancel()
	if err := process.Initialize(ctx); err != nil {
		return "", cmp.Or(context.Cause(ctx), err)
	}
	t.mu.Lock()
	last := t.session()
	_, unsent := t.turn.history.splitUnsent(last.Sent)
	t.mu.Unlock()
	next := store.ChatAgent{Harness: t.model.Harness.String(), Workspace: t.workspace.ID}
	if last.Harness == next.Harness && last.Workspace == next.Workspace {
		session.ID = last.Session
	}

	next.Session, err = process.Open(ctx, session)
	var lost error
	if errors.Is(err, acp.ErrCannotLoad) && len(unsent) > 0 && ctx.Err() == nil && !process.IsClosed() {
		lost, session.ID = err, ""
		next.Session, err = process.Open(ctx, session)
	}
	if err != nil {
		return "", cmp.Or(context.Cause(ctx), err)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	prompt, next.Sent = t.nextPrompt(session.ID == "")
	t.commit(func(e *store.ChatEdit) {
		if e.Status == store.ChatInterrupting {
			t.stop()
			return
		}
		e.Agent = &next
		if lost != nil {
			e.Append(RoleNotice, fmt.Sprintf("%s starts afresh from the transcript, because %v.", t.title(), lost), nil)
		}
	})
	if t.failure != nil || t.turn.chat.Status == store.ChatInterrupting {
		return "", context.Canceled
	}
	return prompt, nil
}

// prompt sends a prompt, and waits until the agent has answered it or has been stopped.
func (t *harnessTurn) prompt(life context.Context, process *agentProcess, prompt string) (acp.Stop, error) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	waiting, giveUp := context.WithCancel(life)
	defer giveUp()
	helpers.Go(func() { panics.Log("saving a chat's draft", func() { t.saveDrafts(waiting) }) })
	helpers.Go(func() {
		select {
		case <-t.prompting.Done():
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
