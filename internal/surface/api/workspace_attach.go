package api

import (
	"context"
	"sync"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/workspace/agent"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// MaxAttachMessage bounds a message in either direction of the attach route.
const MaxAttachMessage = 1 << 20

// An AttachInput is a client's message on the attach route. The first says what
// to run: Command, Argv, or with neither a shell.
type AttachInput struct {
	Command string   `json:"command,omitempty"`
	Argv    []string `json:"argv,omitempty"`
	Term    string   `json:"term,omitempty"`
	// Rows and Columns ask for a terminal in the first message, and later resize it.
	Rows    uint32 `json:"rows,omitempty"`
	Columns uint32 `json:"columns,omitempty"`
	Stdin   []byte `json:"stdin,omitempty"`
	EOF     bool   `json:"eof,omitempty"`
}

// An AttachOutput is the daemon's message on the attach route. The last has
// ExitCode or Error, and an empty one only keeps the connection alive.
type AttachOutput struct {
	Stdout   []byte `json:"stdout,omitempty"`
	Stderr   []byte `json:"stderr,omitempty"`
	ExitCode *int   `json:"exit_code,omitempty"`
	Error    string `json:"error,omitempty"`
}

// attach connects a WebSocket to a process in a workspace, until either ends.
func (a *API) attach(hc huma.Context, c operation.Caller, workspace string) {
	r, w := humago.Unwrap(hc)
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has answered.
	}
	conn.SetReadLimit(MaxAttachMessage)
	ctx, cancel := context.WithCancel(hc.Context())
	defer context.AfterFunc(a.closing, cancel)()
	var pumps sync.WaitGroup
	defer pumps.Wait()
	defer cancel()
	defer conn.Close(websocket.StatusNormalClosure, "")

	var first AttachInput
	if err := wsjson.Read(ctx, conn, &first); err != nil {
		return
	}
	pumps.Go(func() {
		// This also finds a client that went away while its input was held up.
		for wake.Sleep(ctx, keepAlive) {
			if err := wsjson.Write(ctx, conn, AttachOutput{}); err != nil {
				cancel()
			}
		}
	})

	var exitCode int
	serve := func(process *agent.Stream) (err error) {
		pumps.Go(func() {
			defer cancel()
			// A read whose context ends closes the socket, which must first carry the last message.
			pumpInput(hc.Context(), conn, process, first)
		})
		stdout := writerFunc(func(p []byte) error { return wsjson.Write(ctx, conn, AttachOutput{Stdout: p}) })
		stderr := writerFunc(func(p []byte) error { return wsjson.Write(ctx, conn, AttachOutput{Stderr: p}) })
		exitCode, err = process.Wait(stdout, stderr)
		return err
	}
	_, err = a.ops.Processes.Attach.Do(ctx, c, operation.Attach{
		Workspace: workspace,
		Script:    first.Command,
		Argv:      first.Argv,
		Term:      first.Term,
		Size:      first.size(),
		Serve:     serve,
	})
	last := AttachOutput{ExitCode: &exitCode}
	if err != nil {
		last = AttachOutput{Error: problem(ctx, err).Error()}
	}
	_ = wsjson.Write(ctx, conn, last) // It fails only if the client has gone.
}

// pumpInput passes the client's messages to the process until the socket closes.
// Passing one on fails only once the process has ended, which Wait reports.
func pumpInput(ctx context.Context, conn *websocket.Conn, process *agent.Stream, message AttachInput) {
	for {
		_, _ = process.Write(message.Stdin)
		if size := message.size(); size != nil {
			_ = process.Resize(size)
		}
		if message.EOF {
			_ = process.Close()
		}
		message = AttachInput{}
		if err := wsjson.Read(ctx, conn, &message); err != nil {
			return
		}
	}
}

func (in AttachInput) size() *agentv1.TerminalSize {
	if in.Rows == 0 || in.Columns == 0 {
		return nil
	}
	return &agentv1.TerminalSize{Rows: in.Rows, Columns: in.Columns}
}

type writerFunc func([]byte) error

func (f writerFunc) Write(p []byte) (int, error) { return len(p), f(p) }
