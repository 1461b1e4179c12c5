// Package acptest is a coding agent for tests, which does what each line of its
// prompt says. It speaks the Agent Client Protocol as a real process.
//
//	say TEXT, think TEXT   send a chunk of a message, or of thinking
//	warn TEXT              send a notice
//	flood N                send N chunks
//	plan STEP              send a plan
//	run COMMAND            ask for permission, and run a shell command as a call
//	edit FILE TEXT         ask for permission, and write a file as a call
//	post PATH JSON         say the status and the body that the model proxy answers
//	tool NAME JSON         say what a tool of its MCP server gives
//	hang                   wait until the prompt is cancelled
//
// It keeps each prompt that it gets as a line of the file "prompts" in its home. With
// the variable MCP_OVER_STDIO set, it says that it cannot reach MCP servers over HTTP.
package acptest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	sdk "github.com/coder/acp-go-sdk"
)

// Argument is the one argument with which a program becomes the agent.
const Argument = "test-acp-agent"

// Harness returns the JSON for a model's harness that runs the agent.
func Harness() string {
	self, _ := os.Executable() // Without it the test fails to start the agent.
	return fmt.Sprintf(`{"command": %q, "args": [%q], "env": {"PROXY": "${PATCHBAY_MODEL_URL}"}}`, self, Argument)
}

// Main runs the agent and exits, if this process was started as one. A test package calls it in TestMain.
func Main() {
	if len(os.Args) != 2 || os.Args[1] != Argument {
		return
	}
	a := &agent{cancelled: make(chan struct{}, 1), ready: make(chan struct{})}
	a.conn = sdk.NewConnection(a.handle, os.Stdout, os.Stdin)
	close(a.ready)
	<-a.conn.Done()
	os.Exit(0)
}

type agent struct {
	conn             *sdk.Connection
	ready, cancelled chan struct{}
	server           sdk.McpServer
}

const session = "the-session"

func (a *agent) handle(ctx context.Context, method string, params json.RawMessage) (any, *sdk.RequestError) {
	<-a.ready
	var request struct {
		McpServers []sdk.McpServer
		Prompt     []struct{ Text string }
	}
	if err := json.Unmarshal(params, &request); err != nil {
		return nil, sdk.NewInvalidParams(err.Error())
	}
	log := filepath.Join(os.Getenv("HOME"), "prompts")
	past, noPast := os.ReadFile(log)
	switch method {
	case sdk.AgentMethodInitialize:
		capabilities := sdk.AgentCapabilities{LoadSession: true, McpCapabilities: sdk.McpCapabilities{Http: os.Getenv("MCP_OVER_STDIO") == ""}}
		return sdk.InitializeResponse{ProtocolVersion: 1, AgentCapabilities: capabilities}, nil
	case sdk.AgentMethodSessionNew:
		a.server = request.McpServers[0]
		return sdk.NewSessionResponse{SessionId: session}, nil
	case sdk.AgentMethodSessionLoad:
		if noPast != nil {
			return nil, sdk.NewInvalidParams(map[string]string{"message": "no such session"})
		}
		a.server = request.McpServers[0]
		a.update(sdk.UpdateAgentMessageText("This is a replay."))
		return sdk.LoadSessionResponse{}, nil
	case sdk.AgentMethodSessionCancel:
		a.cancelled <- struct{}{}
		return nil, nil
	case sdk.AgentMethodSessionPrompt:
		text := request.Prompt[0].Text
		if err := os.WriteFile(log, fmt.Appendf(past, "%q\n", text), 0o600); err != nil {
			return nil, sdk.NewInternalError(err.Error())
		}
		return sdk.PromptResponse{StopReason: a.obey(ctx, text)}, nil
	}
	return nil, sdk.NewMethodNotFound(method)
}

func (a *agent) update(u sdk.SessionUpdate) {
	notification := sdk.SessionNotification{SessionId: session, Update: u}
	_ = a.conn.SendNotification(context.Background(), sdk.ClientMethodSessionUpdate, notification) // The client has gone.
}

func (a *agent) say(text string) { a.update(sdk.UpdateAgentMessageText(text)) }

func (a *agent) obey(ctx context.Context, prompt string) sdk.StopReason {
	if _, message, hasRecap := strings.Cut(prompt, "</conversation>\n\n"); hasRecap {
		prompt = message
	}
	for line := range strings.SplitSeq(prompt, "\n") {
		verb, rest, _ := strings.Cut(line, " ")
		first, second, _ := strings.Cut(rest, " ")
		switch verb {
		case "say":
			a.say(rest)
		case "think":
			a.update(sdk.UpdateAgentThoughtText(rest))
		case "warn":
			a.update(sdk.SessionUpdate{Notice: &sdk.SessionUpdateNotice{Severity: "warning", Title: rest}})
		case "flood":
			n, _ := strconv.Atoi(rest)
			for range n {
				a.say(".")
			}
		case "plan":
			a.update(sdk.UpdatePlan(sdk.PlanEntry{Content: rest, Priority: "high", Status: "pending"}))
		case "run":
			a.run(ctx, rest)
		case "edit":
			a.edit(ctx, first, second+"\n")
		case "post":
			a.say(post(ctx, os.Getenv("PROXY")+first, "Bearer "+os.Getenv("PATCHBAY_MODEL_TOKEN"), second))
		case "tool":
			call := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, first, second)
			a.say(a.sendToServer(ctx, call))
		case "hang":
			<-a.cancelled
			return sdk.StopReasonCancelled
		case "":
		default:
			a.say(fmt.Sprintf("Heard: %.20s", line))
		}
	}
	return sdk.StopReasonEndTurn
}

// callID is that of every call, since an id may be used again once its call has ended.
const callID = "call"

// begin reports a call and asks for permission. If that is refused, it reports the call as failed.
func (a *agent) begin(ctx context.Context, title string, options ...sdk.ToolCallStartOpt) (isPermitted bool) {
	a.update(sdk.StartToolCall(callID, title, options...))
	res, err := sdk.SendRequest[sdk.RequestPermissionResponse](a.conn, ctx, sdk.ClientMethodSessionRequestPermission, sdk.RequestPermissionRequest{
		SessionId: session,
		ToolCall:  sdk.ToolCallUpdate{ToolCallId: callID},
		Options: []sdk.PermissionOption{
			{OptionId: "always", Name: "Always", Kind: sdk.PermissionOptionKindAllowAlways},
			{OptionId: "yes", Name: "Yes", Kind: sdk.PermissionOptionKindAllowOnce},
			{OptionId: "no", Name: "No", Kind: sdk.PermissionOptionKindRejectOnce},
		},
	})
	isPermitted = err == nil && res.Outcome.Selected != nil && res.Outcome.Selected.OptionId == "yes"
	if !isPermitted {
		reason := "Not permitted."
		if err == nil && res.Outcome.Cancelled != nil {
			reason = "The request for permission was cancelled."
		}
		a.update(sdk.UpdateToolCall(callID, sdk.WithUpdateStatus(sdk.ToolCallStatusFailed), sdk.WithUpdateRawOutput(reason)))
	}
	return isPermitted
}

func (a *agent) run(ctx context.Context, command string) {
	if !a.begin(ctx, command, sdk.WithStartKind(sdk.ToolKindExecute), sdk.WithStartRawInput(map[string]string{"command": command})) {
		return
	}
	cmd := exec.CommandContext(ctx, "sh", "-c", command)
	output, _ := cmd.CombinedOutput() // The outcome is in ProcessState.
	result := struct {
		Output   string `json:"output"`
		ExitCode int    `json:"exit_code"`
	}{Output: string(output), ExitCode: cmd.ProcessState.ExitCode()}
	a.update(sdk.UpdateToolCall(callID, sdk.WithUpdateStatus(sdk.ToolCallStatusCompleted), sdk.WithUpdateRawOutput(result)))
}

func (a *agent) edit(ctx context.Context, file, text string) {
	old, _ := os.ReadFile(file) // The file may be new.
	path, _ := filepath.Abs(file)
	diff := []sdk.ToolCallContent{sdk.ToolDiffContent(path, text, string(old))}
	if !a.begin(ctx, "Edit "+path, sdk.WithStartKind(sdk.ToolKindEdit), sdk.WithStartContent(diff)) {
		return
	}
	status := sdk.ToolCallStatusCompleted
	if os.WriteFile(file, []byte(text), 0o600) != nil {
		status = sdk.ToolCallStatusFailed
	}
	a.update(sdk.UpdateToolCall(callID, sdk.WithUpdateStatus(status)))
}

// sendToServer returns what the agent's MCP server answers to a request, or the error.
func (a *agent) sendToServer(ctx context.Context, request string) string {
	if server := a.server.Http; server != nil {
		return post(ctx, server.Url, server.Headers[0].Value, request)
	}
	server := a.server.Stdio
	if !filepath.IsAbs(server.Command) {
		return "The protocol asks for an absolute path, and not " + server.Command
	}
	cmd := exec.CommandContext(ctx, server.Command, server.Args...)
	for _, variable := range server.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	const initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":` +
		`{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"acptest","version":"1"}}}`
	cmd.Stdin = strings.NewReader(initialize + "\n" + request + "\n")
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Sprintf("%v: %s", err, output)
	}
	return string(output)
}

// post returns the status and the body of the answer, or the error.
func post(ctx context.Context, url, authorization, body string) string {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return err.Error()
	}
	req.Close = true
	req.Header = http.Header{
		"Authorization": {authorization}, "Content-Type": {"application/json"}, "Accept": {"application/json"}, "Anthropic-Version": {"2023-06-01"},
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d %s\n", resp.StatusCode, answer)
}
