package llm

import (
	"context"
	"crypto/rand"
	"fmt"
)

// Stream asks for a reply, and passes its text to onText as it arrives. Along
// with an error, which is an [*Error] unless ctx ended, it returns the usage
// that was reported up to then.
func (p Provider) Stream(ctx context.Context, req Request, onText func(string)) (Reply, error) {
	req.Messages = withOfferedNames(req.Messages, req.Tools)
	var refused []string
	for {
		x := &exchange{provider: p, limits: req.Limits, onText: onText, refused: refused}
		reply, failure := x.stream(ctx, req)
		switch {
		case failure == nil:
			reply.Role = Assistant
			makeCallIDsUnique(&reply.Message, req.Messages)
			restoreNames(reply.Calls, req.Tools)
			return reply, nil
		case ctx.Err() != nil:
			return Reply{Usage: reply.Usage}, context.Cause(ctx)
		case x.refusedMember(failure) == "":
			return Reply{Usage: reply.Usage}, failure
		}
		refused = append(refused, x.refusedMember(failure))
	}
}

// stream makes the request in the provider's API. A reply that reaches a limit is kept as far as it came.
func (x *exchange) stream(ctx context.Context, req Request) (reply Reply, _ *Error) {
	ctx, end := x.begin(ctx)
	defer end()
	var err error
	switch p := x.provider; {
	case p.Type == Anthropic:
		reply, err = x.streamMessages(ctx, req)
	case p.UsesResponses():
		reply, err = x.streamResponses(ctx, req)
	case p.Type == OpenAI:
		reply, err = x.streamCompletions(ctx, req)
	default:
		err = &Error{Message: fmt.Sprintf("unknown provider type %q; use %q or %q", p.Type, Anthropic, OpenAI)}
	}
	switch stop := stopAt(ctx); {
	case err == nil:
		x.drain()
	case stop != Finished:
		reply.cut(stop, x.written)
	default:
		return reply, x.failure(ctx, err)
	}
	return reply, nil
}

// cut leaves only what people can read of a reply that was ended after some bytes.
func (r *Reply) cut(stop Stop, bytes int) {
	r.Stop = stop
	r.Calls, r.Native = nil, nil
	r.Usage.Output = max(r.Usage.Output, int64(bytes/BytesPerToken))
}

// makeCallIDsUnique gives a new id to each call that has none, or one that is in
// use. Some compatible servers give no ids, or the same ones in every reply.
func makeCallIDsUnique(reply *Message, history []Message) {
	seen := map[string]bool{"": true}
	for _, m := range history {
		for _, call := range m.Calls {
			seen[call.ID] = true
		}
	}
	for i, call := range reply.Calls {
		if seen[call.ID] {
			reply.Calls[i].ID = "call_" + rand.Text()
		}
		seen[call.ID] = true
	}
}
