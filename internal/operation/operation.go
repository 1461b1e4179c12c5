// Package operation declares, once, each thing that Patchbay can be asked to do:
// its input, its output, the right that it needs, and the built-in tool whose
// limits and rules it is under.
//
// A built-in tool, a REST route, a page and an event are all views of one of
// these declarations. The surfaces are given a [Set] and none of the services
// behind it, so they cannot do anything that the authorizer has not been asked about.
package operation

import (
	"context"
	"time"

	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/activity"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/telemetry"
)

// A Spec says what an operation needs.
type Spec struct {
	// Name says what the operation does, as in "list workspaces".
	Name  string
	Right access.Right
	// Tool is the built-in tool that does this work, if there is one, and Binding
	// says how the limits on that tool apply outside MCP.
	Tool    Tool
	Binding access.Binding
}

// A Tool names a built-in tool, and the one of config.BuiltinGroups that it is in.
type Tool struct{ Group, Name string }

// None is the input of an operation that takes nothing, and the output of one
// that gives nothing.
type None = struct{}

// A Caller is who asks for an operation.
type Caller struct {
	*gateway.Caller
	// Progress, if set, is told how long work is going.
	Progress func(message string)
	// Impatient has an operation that starts a workspace return as soon as that is
	// under way, and without its output.
	Impatient bool
	// meta is the _meta of the MCP request, if the operation was called as a tool.
	meta wire.Object
}

// By returns the caller who is only an identity, with no MCP session or project.
func By(identity *auth.Identity) Caller { return Caller{Caller: &gateway.Caller{Identity: identity}} }

// InProject returns the caller as they would be from a directory of the daemon's
// machine. A directory that is not there, or that the caller is not trusted to
// name, leaves them without a project.
func (c Caller) InProject(dir string) Caller {
	if !access.Can(c.Identity, access.Read, access.LocalFiles{}) {
		return c
	}
	moved := *c.Caller
	moved.Project = config.RealDirectory(dir)
	c.Caller = &moved
	return c
}

// may reports whether the caller's role gives them a right. An operation asks
// this where it shows more to some of those who may use it.
func (c Caller) may(right access.Right) bool {
	return access.Can(c.Identity, right, access.Installation{})
}

// A Declaration is an operation of any input and output.
type Declaration struct {
	Spec
	gateway *gateway.Gateway
}

// An Op is one operation. In's JSON is the arguments that the rules are given,
// so for an operation with a Tool its members are named as that tool's are.
type Op[In, Out any] struct {
	*Declaration
	run func(context.Context, Caller, In) (Out, error)
}

// declare adds an operation to a set.
func declare[In, Out any](s *Set, spec Spec, run func(context.Context, Caller, In) (Out, error)) Op[In, Out] {
	declaration := &Declaration{Spec: spec, gateway: s.services.Gateway}
	s.declared = append(s.declared, spec)
	return Op[In, Out]{Declaration: declaration, run: func(ctx context.Context, c Caller, in In) (Out, error) {
		return run(store.ForUser(ctx, c.UserID), c, in)
	}}
}

// declareAction is declare for an operation that gives nothing.
func declareAction[In any](s *Set, spec Spec, run func(context.Context, Caller, In) error) Op[In, None] {
	return declare(s, spec, func(ctx context.Context, c Caller, in In) (None, error) { return None{}, run(ctx, c, in) })
}

// Admit refuses a caller who could not use the operation with any input. A
// surface calls it before it reads a request, so that the refusal comes before
// any complaint about the request's form.
func (d *Declaration) Admit(c Caller) error {
	return access.Require(c.Identity, d.Right, access.Endpoint{Policy: d.gateway.Fleet.Roster().Policy})
}

// Do carries out the operation for a request. If a rule asks, it waits for a
// person's approval. Where it does a tool's work, it is logged and traced as a
// call to that tool.
func (op Op[In, Out]) Do(ctx context.Context, c Caller, in In) (out Out, err error) {
	object := op.object(in)
	decision := access.Decide(c.Identity, op.Right, object)
	isToolCall := object.Binding == access.BoundAsTool && object.ToolIsOn
	switch {
	case decision.Rule == 0 && decision.Effect == access.Deny:
		return out, decision.Reason
	case decision.Rule == 0 && !isToolCall:
		return op.run(ctx, c, in)
	}

	finish, err := op.beginRecord(ctx, c, object)
	if err != nil {
		return out, err
	}
	if decision.Effect == access.Ask {
		decision = op.awaitApproval(ctx, c, in, decision)
	}
	err = decision.Reason
	if decision.Effect == access.Allow {
		out, err = op.run(ctx, c, in)
	}
	finish(decision, err)
	return out, err
}

// Read carries out the operation for a page or an event, which reads the same
// thing again and again by itself. It is therefore not logged, and a rule that
// would ask a person each time refuses it.
func (op Op[In, Out]) Read(ctx context.Context, c Caller, in In) (out Out, err error) {
	if err := access.Require(c.Identity, op.Right, op.object(in)); err != nil {
		return out, err
	}
	return op.run(ctx, c, in)
}

// Invoke carries out the operation as its built-in tool. The gateway has made
// the invocation, and so has applied the limits and rules, and will log the call.
func (op Op[In, Out]) Invoke(ctx context.Context, invocation *gateway.Invocation, decode func() (In, error)) (out Out, err error) {
	if err := access.Require(invocation.Identity, op.Right, access.Installation{}); err != nil {
		return out, err
	}
	in, err := decode()
	if err != nil {
		return out, err
	}
	return op.run(ctx, Caller{Caller: invocation.Caller, Progress: invocation.Progress, meta: invocation.Meta}, in)
}

// object describes one use of the operation to the authorizer.
func (op Op[In, Out]) object(in In) access.Operation {
	roster := op.gateway.Fleet.Roster()
	object := access.Operation{Policy: roster.Policy, Tool: op.Tool.Name, Binding: op.Binding}
	if op.Tool.Name != "" && op.Binding != access.Unbound {
		object.ToolIsOn = roster.Config.HasBuiltins(op.Tool.Group)
		object.Arguments = Encode(in)
	}
	return object
}

// awaitApproval parks the operation until a person answers. The configuration
// may change meanwhile, so an approved operation is decided once more.
func (op Op[In, Out]) awaitApproval(ctx context.Context, c Caller, in In, question access.Decision) access.Decision {
	if mayAsk := access.Decide(c.Identity, access.Use, access.Installation{}); mayAsk.Effect == access.Deny {
		return mayAsk
	}
	answer := op.gateway.Approvals.Await(ctx, c.Identity, access.Question{
		Call:         op.object(in).AsCall(),
		Rule:         question.Rule,
		SelfApproved: question.SelfApproved,
		Limits:       op.gateway.Config().Limits,
		Waiting:      c.ReportWaiting(nil),
	})
	if answer.Effect == access.Allow {
		if again := access.Decide(c.Identity, op.Right, op.object(in)); again.Effect == access.Deny {
			return again
		}
	}
	return answer
}

// loggedResult stands for an operation's output in the activity log.
var loggedResult = wire.TextResult("done through REST or the dashboard")

// beginRecord makes sure that the operation can be logged, and returns the
// function that logs it once it has ended.
func (d *Declaration) beginRecord(ctx context.Context, c Caller, object access.Operation) (finish func(access.Decision, error), err error) {
	if err := d.gateway.Activity.WaitForRoom(ctx); err != nil {
		return nil, err
	}
	request := activity.Request{
		By:         c.Identity,
		Began:      time.Now(),
		Method:     wire.CallTool,
		Server:     config.Self,
		Tool:       object.Tool,
		ToolExists: true,
		Arguments:  object.Arguments,
		Result:     loggedResult,
	}
	var span *telemetry.Span
	if d.gateway.Traces() {
		span = d.gateway.Tracer.Start("")
	}
	return func(decision access.Decision, err error) {
		request.Decision = decision.Note
		request.Err = err
		if err != nil && ctx.Err() == nil && fault.KindOf(err) == fault.Internal {
			// The caller can read the log, and must not learn more there than from the answer.
			request.Err = fault.Internal.Errorf("%s failed inside Patchbay; its log has the cause", object.Tool)
		}
		d.gateway.Activity.RecordRequest(ctx, request)
		if span != nil {
			request.FinishSpan(d.gateway.Tracer, span)
		}
	}, nil
}

// Encode writes an input or an output as JSON, without the optional members
// that are 0 or false.
func Encode(value any) wire.Raw {
	return wire.Marshal(value, jsonv1.OmitEmptyWithLegacySemantics(true))
}
