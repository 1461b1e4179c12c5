package chat

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/base/panics"
	"github.com/patchbay/patchbay/internal/chat/acp"
	"github.com/patchbay/patchbay/internal/workspace/agent"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// exitGrace is how long an agent has to save its session and exit once its input is closed.
const exitGrace = 3 * time.Second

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
func startAgent(ctx context.Context, client *agent.Client, program acp.Program, observer acp.Observer, permit acp.Permit) (*agentProcess, error) {
	// The workspace's own token has its creator's limits, which may be wider than the chat's.
	program.Env["PATCHBAY_TOKEN"] = ""
	stream, err := client.Run(ctx, &agentv1.Command{Argv: program.Argv, Env: program.Env, KeepAwake: true}, nil)
	if err != nil {
		return nil, err
	}
	p := &agentProcess{Client: acp.NewClient(stream, observer, permit), stream: stream, exited: make(chan struct{})}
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
