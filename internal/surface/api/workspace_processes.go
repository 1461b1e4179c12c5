package api

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/workspace"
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

// A ProcessSignal is a signal to send.
type ProcessSignal struct {
	Signal string `json:"signal,omitempty" doc:"By default TERM and then KILL, waiting for the exit."`
}

// ProcessPath names a process in a route.
type ProcessPath struct {
	WorkspacePath
	ProcessID string `path:"process_id" json:"process_id"`
}

func (a *API) processRoutes() {
	s := a.Workspaces
	toolRoute(a, "workspace_exec", op{pattern: "POST /workspaces/{workspace}/exec", right: auth.Use, summary: "Run a shell command"},
		func(ctx context.Context, by *auth.Identity, in *inWorkspace[workspace.Command]) (workspace.Result, error) {
			return s.Commands.Exec(ctx, by, in.Workspace, in.Body, nil)
		})
	toolRoute(a, "workspace_process_output", op{pattern: "GET /workspaces/{workspace}/processes/{process_id}", right: auth.Read, summary: "Read a page of a process's output"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			ProcessPath
			Offset int64 `query:"offset" json:"offset,omitempty" doc:"A negative one counts from the end."`
			WaitMS int64 `query:"wait_ms" json:"wait_ms,omitempty" doc:"How long to wait for the exit first."`
		}) (workspace.Output, error) {
			return s.Commands.Output(ctx, by, in.Workspace, workspace.OutputQuery{ProcessID: in.ProcessID, Offset: in.Offset, WaitMS: in.WaitMS})
		})
	toolRoute(a, "workspace_process_signal", op{pattern: "POST /workspaces/{workspace}/processes/{process_id}/signal", right: auth.Use, summary: "Signal a process's group"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			ProcessPath
			Body *ProcessSignal
		}) (workspace.Result, error) {
			return s.Commands.Signal(ctx, by, in.Workspace, in.ProcessID, cmp.Or(in.Body, new(ProcessSignal)).Signal)
		})
	register(a, op{pattern: "GET /workspaces/{workspace}/attach", right: auth.Use, summary: "Run a command or a shell over a WebSocket"},
		func(_ context.Context, by *auth.Identity, in *WorkspacePath) (*huma.StreamResponse, error) {
			return &huma.StreamResponse{Body: func(hc huma.Context) { a.attach(hc, by, *in) }}, nil
		})
}

func (a *API) attach(hc huma.Context, by *auth.Identity, path WorkspacePath) {
	r, w := humago.Unwrap(hc)
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has answered.
	}
	conn.SetReadLimit(MaxAttachMessage)
	ctx, cancel := context.WithCancel(hc.Context())
	defer context.AfterFunc(a.closing, cancel)()
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	defer conn.Close(websocket.StatusNormalClosure, "")

	var first AttachInput
	if wsjson.Read(ctx, conn, &first) != nil {
		return
	}
	wg.Go(func() {
		// This also finds a client that went away while its input was held up.
		for wake.Sleep(ctx, keepAlive) {
			if wsjson.Write(ctx, conn, AttachOutput{}) != nil {
				cancel()
			}
		}
	})
	var last AttachOutput
	call := inWorkspace[workspace.Command]{path, workspace.Command{Command: cmp.Or(first.Command, strings.Join(first.Argv, " "), "sh")}}
	if err := a.guard(ctx, by, "workspace_exec", call, func(ctx context.Context) error {
		cmd := &agentv1.Command{Script: first.Command, Argv: first.Argv, Env: map[string]string{"TERM": first.Term}}
		process, err := a.Workspaces.Commands.Attach(ctx, by, path.Workspace, cmd, first.size())
		if err != nil {
			return err
		}
		wg.Go(func() {
			defer cancel()
			// These fail only once the process has ended, which Wait reports.
			for in := first; ; {
				_, _ = process.Write(in.Stdin)
				if size := in.size(); size != nil {
					_ = process.Resize(size)
				}
				if in.EOF {
					_ = process.Close()
				}
				if in = (AttachInput{}); wsjson.Read(hc.Context(), conn, &in) != nil {
					return
				}
			}
		})
		code, err := process.Wait(
			writerFunc(func(p []byte) error { return wsjson.Write(ctx, conn, AttachOutput{Stdout: p}) }),
			writerFunc(func(p []byte) error { return wsjson.Write(ctx, conn, AttachOutput{Stderr: p}) }))
		last.ExitCode = &code
		return a.Workspaces.Agents.Error(err)
	}); err != nil {
		last = AttachOutput{Error: problem(ctx, err).Error()}
	}
	_ = wsjson.Write(ctx, conn, last) // The client has gone.
}

func (in AttachInput) size() *agentv1.TerminalSize {
	if in.Rows == 0 || in.Columns == 0 {
		return nil
	}
	return &agentv1.TerminalSize{Rows: in.Rows, Columns: in.Columns}
}

type writerFunc func([]byte) error

func (f writerFunc) Write(p []byte) (int, error) { return len(p), f(p) }
