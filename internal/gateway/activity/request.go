package activity

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/redact"
	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/telemetry"
)

// maxRecordedName keeps a caller from filling the log through a name.
const maxRecordedName = 512

// A Request is a finished request, on any surface, that is to be logged.
type Request struct {
	By    *auth.Identity
	Began time.Time
	// Method is the MCP method. Tool is the tool, prompt or URI that it was about.
	Method, Server, Tool string
	// ToolExists says that Tool names a real tool, and is not just what a caller typed.
	ToolExists bool
	// PromptExists says the same of a prompt.
	PromptExists bool
	Arguments    wire.Raw
	// Keys are secrets in the arguments that the daemon may not know otherwise, or nil.
	Keys *redact.Set
	// Decision says what the rules made of the request, if any matched.
	Decision string
	// ClientInfo is what an MCP client said of itself, and Project the caller's directory.
	ClientInfo wire.Raw
	Project    string
	// IsToolCall says that the request counts as usage, unless it was denied.
	IsToolCall bool
	// Result is ignored if Err is set.
	Result wire.Object
	Err    error
}

// RecordRequest adds a request to the log without waiting. ctx is the request's.
func (l *Log) RecordRequest(ctx context.Context, r Request) {
	size := l.ExcerptSize()
	call := store.Call{
		At:         r.Began,
		DurationUS: time.Since(r.Began).Microseconds(),
		User:       r.By.UserName,
		TokenID:    r.By.TokenID,
		Method:     ClipName(r.Method),
		Server:     r.Server,
		Tool:       ClipName(r.Tool),
		Outcome:    outcomeOf(ctx, r),
		Decision:   r.Decision,
		Arguments:  string(textfile.Clip(r.Arguments, size)),
	}
	call.Client, call.Project = r.clientName(), cmp.Or(r.Project, r.By.Scope.Workspace)
	call.IsUsage, call.ToolExists = r.IsToolCall && call.Outcome != store.OutcomeDenied, r.ToolExists
	call.UserID, call.Organizations = r.By.UserID, r.By.Organizations()
	if r.Err != nil {
		call.Result = strings.Clone(textfile.Clip(r.Err.Error(), size))
	} else {
		call.Result = startOfResult(r.Result, size)
	}
	call.Arguments, call.Result = r.Keys.TruncatedText(call.Arguments), r.Keys.TruncatedText(call.Result)
	l.Record(call)
}

// FinishSpan ends the request's span, with the name and attributes of
// OpenTelemetry's conventions for MCP. It says what was called and how that
// went, but nothing of what was said.
func (r Request) FinishSpan(tracer *telemetry.Tracer, span *telemetry.Span) {
	span.Name = ClipName(r.Method)
	span.Set("mcp.method.name", span.Name)
	span.Set("user.name", r.By.UserName)
	span.Set("patchbay.server", r.Server)
	if r.Method == wire.CallTool {
		span.Set("gen_ai.operation.name", "execute_tool")
	}
	switch {
	case r.ToolExists:
		span.Name += " " + r.Tool
		span.Set("gen_ai.tool.name", r.Tool)
	case r.PromptExists:
		span.Name += " " + r.Tool
		span.Set("gen_ai.prompt.name", r.Tool)
	}
	var errorType string
	switch answered, hasCode := errors.AsType[*wire.Error](r.Err); {
	case hasCode:
		errorType = strconv.FormatInt(answered.Code, 10)
		span.Set("rpc.response.status_code", errorType)
	case fault.KindOf(r.Err) == fault.Forbidden:
		errorType = "denied"
	case r.Err != nil:
		errorType = "failed"
	case wire.IsTrue(r.Result.Get("isError")):
		errorType = "tool_error"
	}
	tracer.Finish(span, errorType)
}

// RecordChange logs a change to a setting, or what an admin decided about a server.
func (l *Log) RecordChange(by *auth.Identity, method, server, detail string) {
	l.Record(store.Call{
		At:        time.Now(),
		User:      by.UserName,
		TokenID:   by.TokenID,
		Method:    method,
		Server:    server,
		Outcome:   store.OutcomeOK,
		Arguments: ClipName(detail),
	})
}

func outcomeOf(ctx context.Context, r Request) store.Outcome {
	switch {
	case r.Err == nil && wire.IsTrue(r.Result.Get("isError")):
		return store.OutcomeError
	case r.Err == nil:
		return store.OutcomeOK
	case ctx.Err() != nil:
		return store.OutcomeCancelled
	case fault.KindOf(r.Err) == fault.Forbidden:
		return store.OutcomeDenied
	}
	return store.OutcomeError
}

// ClipName shortens a name that a caller chose to a length that is safe to keep.
func ClipName(name string) string {
	if len(name) <= maxRecordedName {
		return name
	}
	return strings.Clone(textfile.Clip(name, maxRecordedName))
}

// startOfResult returns the start of a result's encoding, without copying the rest.
func startOfResult(result wire.Object, size int) string {
	if result.Len() > size {
		result = slices.Clone(result)
		for i := range result {
			result[i].Value = textfile.Clip(result[i].Value, size)
		}
	}
	var buffer [256]byte
	return string(textfile.Clip(result.Append(buffer[:0]), size))
}
