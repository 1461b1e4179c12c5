// Package acp drives a coding agent over the Agent Client Protocol. It knows how
// to start the agents that people use, and turns what they report into one form.
package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/patchbay/patchbay/internal/base/panics"
	"github.com/patchbay/patchbay/internal/base/version"
	"github.com/patchbay/patchbay/internal/base/wire"
)

// maxMessageBytes bounds one message of an agent. A longer one is skipped.
const maxMessageBytes = 8 << 20

// An Observer is told what an agent does during a prompt, in order. The agent's
// output waits while a method runs.
type Observer interface {
	// Said and Thought add to the agent's message, or begin another if id has changed.
	Said(id, text string)
	Thought(text string)
	// Notified gives a warning or a remark of the agent's own, which is no part of the model's reply.
	Notified(text string)
	// Planned gives the whole plan, each time that it changes.
	Planned(steps []Step)
	// Started is called once for each call, and then Finished at most once.
	Started(Call)
	Finished(Call)
}

// A Permit function decides an agent's request for permission to make a call. Several may run at once.
type Permit func(ctx context.Context, call Call) Permission

// A Permission is the answer to such a request.
type Permission int

// The answers.
const (
	// Undecided is for a request whose turn is being cancelled. The protocol does not allow a rejection then.
	Undecided Permission = iota
	Allowed
	Rejected
)

// optionKinds has the options that give each answer, best first. A person's answer is
// about one call, so "always" is chosen only if the agent offers nothing else.
var optionKinds = map[Permission][]sdk.PermissionOptionKind{
	Allowed:  {sdk.PermissionOptionKindAllowOnce, sdk.PermissionOptionKindAllowAlways},
	Rejected: {sdk.PermissionOptionKindRejectOnce, sdk.PermissionOptionKindRejectAlways},
}

// A Client is a connection to one agent, for one session.
type Client struct {
	conn     *sdk.Connection
	observer Observer
	permit   Permit
	// toSDK carries the agent's messages other than updates.
	toSDK       *io.PipeWriter
	inputFailed atomic.Bool

	capabilities sdk.AgentCapabilities
	session      sdk.SessionId

	// permitting counts the requests for permission that are being decided.
	permitting sync.WaitGroup

	// mu guards the rest, and is held while the observer is told of an update.
	mu sync.Mutex
	// isPrompting is false while session/load replays the conversation, which the transcript has already.
	isPrompting bool
	hasEnded    bool
	calls       map[string]*openCall
}

// NewClient returns a client that writes to an agent's standard input. The caller
// must pass the agent's standard output to [Client.Read].
func NewClient(stdin io.Writer, observer Observer, permit Permit) *Client {
	c := &Client{observer: observer, permit: permit, calls: map[string]*openCall{}}
	var fromAgent *io.PipeReader
	fromAgent, c.toSDK = io.Pipe()
	c.conn = sdk.NewConnection(c.answer, input{Writer: stdin, client: c}, fromAgent)
	c.conn.SetLogger(slog.New(slog.DiscardHandler))
	return c
}

// input is an agent's standard input. An agent that exits may be missed there before its output ends.
type input struct {
	io.Writer
	client *Client
}

func (in input) Write(p []byte) (int, error) {
	n, err := in.Writer.Write(p)
	if err != nil {
		in.client.inputFailed.Store(true)
	}
	return n, err
}

// Read handles an agent's output until it ends, after which the observer is told no
// more. Updates are handled here and not by the SDK, which closes a connection
// whose updates come faster than they are stored.
func (c *Client) Read(stdout io.Reader) {
	defer func() {
		c.toSDK.Close()
		c.mu.Lock()
		c.hasEnded = true
		c.mu.Unlock()
		c.permitting.Wait()
	}()
	const maxDepth = 1000
	for lines := wire.NewLineReader(stdout, 4096, maxMessageBytes); ; {
		line, err := lines.Next()
		if _, isTooLarge := errors.AsType[*wire.TooLargeError](err); isTooLarge {
			continue
		}
		switch m, invalid := wire.Parse(line, maxDepth); {
		case invalid != nil:
		case m.IsRequest() || m.IsResponse():
			_, _ = c.toSDK.Write(append(line, '\n')) // It fails only once the connection is closed.
		case m.Method == sdk.ClientMethodSessionUpdate:
			c.update(wire.Get(line, "params"))
		}
		if err != nil {
			return
		}
	}
}

// A Session says which conversation to open, and with what.
type Session struct {
	// ID is that of a session to load, or empty for a new one.
	ID  string
	Dir string
	Services
	// Mode is as in [Program].
	Mode string
}

// ErrCannotLoad says that an agent does not have a session, or cannot load any.
var ErrCannotLoad = errors.New("the agent could not load its session")

// Initialize begins the connection.
func (c *Client) Initialize(ctx context.Context) error {
	capabilities := sdk.ClientCapabilities{
		// Without this, an agent puts its warnings into the model's reply.
		Session: &sdk.ClientSessionCapabilities{Notices: &sdk.NoticeCapabilities{}},
		// With this, Claude Code and Codex report a command's output and exit code apart.
		Meta: sdk.Meta{"terminal_output": json.RawMessage("true")},
	}
	res, err := sdk.SendRequest[sdk.InitializeResponse](c.conn, ctx, sdk.AgentMethodInitialize, sdk.InitializeRequest{
		ProtocolVersion:    protocolVersion,
		ClientInfo:         &sdk.Implementation{Name: "patchbay", Version: version.String()},
		ClientCapabilities: capabilities,
	})
	if err == nil && res.ProtocolVersion != protocolVersion {
		return fmt.Errorf("it speaks version %d of the Agent Client Protocol, and Patchbay version %d", res.ProtocolVersion, protocolVersion)
	}
	c.capabilities = res.AgentCapabilities
	return asSentence(err)
}

const protocolVersion = 1

// Open starts or loads a session, and returns its id.
func (c *Client) Open(ctx context.Context, s Session) (id string, err error) {
	servers := []sdk.McpServer{c.gatewayServer(s)}
	// Claude Code would start the project's own servers, which the gateway offers only once they are approved.
	meta := sdk.Meta{"claudeCode": json.RawMessage(`{"options":{"strictMcpConfig":true}}`)}
	session := sdk.SessionId(s.ID)
	switch {
	case s.ID == "":
		request := sdk.NewSessionRequest{Cwd: s.Dir, McpServers: servers, Meta: meta}
		res, err := sdk.SendRequest[sdk.NewSessionResponse](c.conn, ctx, sdk.AgentMethodSessionNew, request)
		if err != nil {
			return "", asSentence(err)
		}
		session = res.SessionId
	case !c.capabilities.LoadSession:
		return "", ErrCannotLoad
	default:
		request := sdk.LoadSessionRequest{SessionId: session, Cwd: s.Dir, McpServers: servers, Meta: meta}
		if err := c.conn.SendRequestNoResult(ctx, sdk.AgentMethodSessionLoad, request); err != nil {
			return "", fmt.Errorf("%w: %w", ErrCannotLoad, asSentence(err))
		}
	}
	c.mu.Lock()
	c.session = session
	c.mu.Unlock()
	if s.Mode != "" {
		request := sdk.SetSessionModeRequest{SessionId: session, ModeId: sdk.SessionModeId(s.Mode)}
		err = c.conn.SendRequestNoResult(ctx, sdk.AgentMethodSessionSetMode, request)
	}
	return string(session), asSentence(err)
}

// gatewayServer gives the agent the gateway's tools: over HTTP, or else over stdio, which every agent must have.
func (c *Client) gatewayServer(s Session) sdk.McpServer {
	if c.capabilities.McpCapabilities.Http {
		headers := []sdk.HttpHeader{{Name: "Authorization", Value: "Bearer " + s.Token}}
		return sdk.McpServer{Http: &sdk.McpServerHttpInline{Type: "http", Name: "patchbay", Url: s.URL + "/mcp", Headers: headers}}
	}
	env := []sdk.EnvVariable{{Name: "PATCHBAY_URL", Value: s.URL}, {Name: "PATCHBAY_TOKEN", Value: s.Token}}
	command := cmp.Or(s.Patchbay, "patchbay")
	return sdk.McpServer{Stdio: &sdk.McpServerStdio{Name: "patchbay", Command: command, Args: []string{"mcp"}, Env: env}}
}

// A Stop says why an agent ended its turn.
type Stop = sdk.StopReason

// The reasons other than that it has finished.
const (
	MaxTokens   = sdk.StopReasonMaxTokens
	MaxRequests = sdk.StopReasonMaxTurnRequests
	Refusal     = sdk.StopReasonRefusal
	Cancelled   = sdk.StopReasonCancelled
)

// Prompt sends a message, and waits until the agent has ended its turn.
func (c *Client) Prompt(ctx context.Context, text string) (Stop, error) {
	c.setPrompting(true)
	defer c.setPrompting(false)
	request := sdk.PromptRequest{SessionId: c.session, Prompt: []sdk.ContentBlock{sdk.TextBlock(text)}}
	res, err := sdk.SendRequest[sdk.PromptResponse](c.conn, ctx, sdk.AgentMethodSessionPrompt, request)
	return res.StopReason, asSentence(err)
}

func (c *Client) setPrompting(is bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isPrompting = is
}

// Cancel asks the agent to end its turn.
func (c *Client) Cancel(ctx context.Context) {
	// An agent that does not hear this is ended all the same.
	_ = c.conn.SendNotification(ctx, sdk.AgentMethodSessionCancel, sdk.CancelNotification{SessionId: c.session})
}

// IsClosed reports whether the agent's input or output has ended.
func (c *Client) IsClosed() bool {
	select {
	case <-c.conn.Done():
		return true
	default:
		return c.inputFailed.Load()
	}
}

// answer handles an agent's requests. It has the workspace's files and a shell of its own, so it is offered neither.
func (c *Client) answer(ctx context.Context, method string, params json.RawMessage) (any, *sdk.RequestError) {
	if method != sdk.ClientMethodSessionRequestPermission {
		return nil, sdk.NewMethodNotFound(method)
	}
	var request sdk.RequestPermissionRequest
	if err := json.Unmarshal(params, &request); err != nil {
		return nil, sdk.NewInvalidParams(err.Error())
	}
	permission := Rejected
	panics.Log("a request for permission", func() { permission = c.askPermission(ctx, wire.Get(wire.Raw(params), "toolCall")) })
	for _, kind := range optionKinds[permission] {
		for _, option := range request.Options {
			if option.Kind == kind {
				return sdk.RequestPermissionResponse{Outcome: sdk.NewRequestPermissionOutcomeSelected(option.OptionId)}, nil
			}
		}
	}
	return sdk.RequestPermissionResponse{Outcome: sdk.NewRequestPermissionOutcomeCancelled()}, nil
}

// asSentence gives an agent's error as a sentence, where the SDK would give JSON.
func asSentence(err error) error {
	e, ok := errors.AsType[*sdk.RequestError](err)
	if !ok {
		return err
	}
	text := e.Message
	for _, name := range []string{"message", "details", "error"} {
		if more := wire.String(wire.Get(wire.Raw(e.Data), name)); !strings.Contains(text, more) {
			text += ": " + more
		}
	}
	return fmt.Errorf("%.1000s", text)
}
