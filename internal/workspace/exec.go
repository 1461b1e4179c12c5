package workspace

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace/agent"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// Commands runs processes inside workspaces, reads their output and signals them.
type Commands struct {
	records *Records
	agents  *Agents
}

const (
	// maxOutput is the most output in one result. Longer output loses its middle.
	maxOutput     = 32_000
	keptAtEachEnd = maxOutput/2 - 100

	defaultTimeout = 4 * time.Minute
	maxTimeout     = 30 * 24 * time.Hour
	maxWait        = 2 * time.Minute
	// progressGap is the least time between two reports of output.
	progressGap = 100 * time.Millisecond

	tokenVariable = "PATCHBAY_TOKEN"
)

// A Command is a shell command to run in a workspace.
type Command struct {
	Command    string `json:"command" jsonschema:"A shell command. It runs in the workspace's directory, with no input."`
	TimeoutMS  int64  `json:"timeout_ms,omitempty" jsonschema:"When to end the command and its children. By default 240000, or never in the background."`
	Background bool   `json:"background,omitempty" jsonschema:"Return a process_id at once and leave the command running."`
}

// A Result is the outcome of a Command. ExitCode is nil while it is running.
type Result struct {
	Output     string `json:"output"`
	ExitCode   *int   `json:"exit_code,omitempty"`
	DurationMS int64  `json:"duration_ms"`
	Truncated  bool   `json:"truncated"`
	TimedOut   bool   `json:"timed_out,omitempty"`
	Running    bool   `json:"running,omitempty"`
	ProcessID  string `json:"process_id"`
}

func resultOf(p *agentv1.Process) Result {
	r := Result{ProcessID: p.GetId(), DurationMS: p.GetDurationMs(), TimedOut: p.GetTimedOut(), Running: p.GetRunning()}
	if !r.Running {
		r.ExitCode = new(int(p.GetExitCode()))
	}
	return r
}

// Exec runs a command. Its output goes to progress as it comes, and the end of
// ctx ends its whole process group.
func (cs *Commands) Exec(ctx context.Context, c *auth.Identity, name string, cmd Command, progress Progress) (Result, error) {
	if cmd.TimeoutMS < 0 || cmd.TimeoutMS > maxTimeout.Milliseconds() {
		return Result{}, fault.Invalid.Errorf("timeout_ms must be between 1 and %d", maxTimeout.Milliseconds())
	}
	w, err := cs.records.findRunning(ctx, c, name)
	if err != nil {
		return Result{}, err
	}
	command := &agentv1.Command{Script: cmd.Command, Env: envFor(c, w)}
	if cmd.Background {
		started, err := cs.agents.of(w).StartProcess(ctx, &agentv1.StartProcessRequest{Command: command, TimeoutMs: cmd.TimeoutMS})
		return resultOf(started.GetProcess()), cs.agents.Error(err)
	}
	report, stop := throttleProgress(progress)
	defer stop()
	result, err := runToEnd(ctx, cs.agents.of(w), command, cmp.Or(time.Duration(cmd.TimeoutMS)*time.Millisecond, defaultTimeout), report)
	return result, cs.agents.Error(err)
}

// Attach runs a program, or a shell if argv is empty, for as long as ctx lasts.
func (cs *Commands) Attach(
	ctx context.Context, c *auth.Identity, name string, cmd *agentv1.Command, terminal *agentv1.TerminalSize,
) (*agent.Stream, error) {
	w, err := cs.records.findRunning(ctx, c, name)
	if err != nil {
		return nil, err
	}
	env := envFor(c, w)
	if term := cmd.GetEnv()["TERM"]; term != "" {
		env["TERM"] = term
	}
	stream, err := cs.agents.of(w).Run(ctx, &agentv1.Command{Script: cmd.GetScript(), Argv: cmd.GetArgv(), Env: env, KeepAwake: true}, terminal)
	return stream, cs.agents.Error(err)
}

// envFor withholds the workspace's token from a caller who has limits that it lacks.
func envFor(c *auth.Identity, w store.Workspace) map[string]string {
	if !access.Can(c, access.Use, access.Delegate{Scope: w.Plan.Scope}) {
		return map[string]string{tokenVariable: ""}
	}
	return map[string]string{}
}

// runToEnd runs a command to its end, and passes all its output to each.
func runToEnd(ctx context.Context, client *agent.Client, command *agentv1.Command, timeout time.Duration, each func(string)) (Result, error) {
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	// A process cannot be ended without its id, so these two calls outlast ctx.
	uncanceled := func() (context.Context, context.CancelFunc) {
		return context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	}
	starting, cancel := uncanceled()
	defer cancel()
	started, err := client.StartProcess(starting, &agentv1.StartProcessRequest{Command: command, TimeoutMs: timeout.Milliseconds()})
	if err != nil {
		return Result{}, err
	}
	result, err := collectOutput(ctx, client, started.Process.GetId(), each)
	if err != nil {
		ending, cancel := uncanceled()
		defer cancel()
		_, _ = client.SignalProcess(ending, &agentv1.SignalProcessRequest{Id: started.Process.GetId()}) // Failing that, its timeout ends it.
	}
	return result, err
}

// collectOutput follows a process to its end, and keeps the head and the tail of its output.
func collectOutput(ctx context.Context, client *agent.Client, id string, each func(string)) (Result, error) {
	stream, err := client.FollowProcess(ctx, &agentv1.FollowProcessRequest{Id: id})
	if err != nil {
		return Result{}, err
	}
	defer stream.Close()
	var head, tail []byte
	var exited *agentv1.Process
	for stream.Receive() {
		msg := stream.Msg()
		exited = msg.Exited
		head = append(head, msg.Output[:min(len(msg.Output), maxOutput-len(head))]...)
		tail = append(tail, msg.Output...)
		tail = tail[max(0, len(tail)-keptAtEachEnd):]
		each(string(msg.Output))
	}
	if exited == nil {
		return Result{}, cmp.Or(stream.Err(), io.ErrUnexpectedEOF)
	}
	result := resultOf(exited)
	result.Truncated = exited.OutputBytes > maxOutput
	if !result.Truncated {
		result.Output = asText(head)
		return result, nil
	}
	head, tail = trimPartialRune(head[:min(keptAtEachEnd, len(head))]), trimContinuation(tail)
	result.Output = fmt.Sprintf("%s\n[%d bytes left out: read them with workspace_process_output, process_id %.20s, offset %d]\n%s",
		asText(head), exited.OutputBytes-int64(len(head)+len(tail)), id, len(head), asText(tail))
	return result, nil
}

// Signal signals the group of a process that Exec started. Without a signal it
// ends the group, and waits for that.
func (cs *Commands) Signal(ctx context.Context, c *auth.Identity, name, processID, signal string) (Result, error) {
	client, err := cs.agents.Client(ctx, c, name)
	if err != nil {
		return Result{}, err
	}
	resp, err := client.SignalProcess(ctx, &agentv1.SignalProcessRequest{Id: processID, Signal: signal})
	return resultOf(resp.GetProcess()), cs.agents.Error(err)
}
