package chat

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/store"
)

func tooLong(err error) bool {
	failure, ok := errors.AsType[*llm.Error](err)
	return ok && failure.TooLong
}

// prefixSize returns the number of bytes that come before the conversation in each request.
func (t *loopTurn) prefixSize() int {
	size := len(t.systemPrompt())
	for _, tool := range t.tools {
		size += len(tool.Name) + len(tool.Description) + len(tool.Schema)
	}
	return size
}

// usageOf returns a reply's usage or, so that limits still hold, an estimate for
// a server that reports none.
func (t *loopTurn) usageOf(reply llm.Reply) llm.Usage {
	if reply.Usage.Total() > reply.Usage.Output {
		return reply.Usage
	}
	written := entry{ChatMessage: store.ChatMessage{Text: reply.Text}, detail: detail{Calls: reply.Calls}}
	output := int64((written.size() + len(reply.Thinking)) / llm.BytesPerToken)
	return llm.Usage{Input: int64(t.history.tokens(t.prefixSize())), Output: cmp.Or(reply.Usage.Output, output)}
}

// nearlyFull reports whether it is time to compact, and worth it.
func (t *loopTurn) nearlyFull() bool {
	prefix, conversation := t.prefixSize(), 0
	for _, e := range t.history {
		conversation += e.size()
	}
	window := t.model.Window()
	room := max(window/2, min(window*8/10, window-t.model.MaxOutputTokens))
	return t.history.tokens(prefix) > room && t.history.last(RoleAssistant).ID != 0 &&
		(conversation/llm.BytesPerToken > window/10 || prefix/llm.BytesPerToken < room/2)
}

// compact has the model summarise the conversation, which from then on starts
// at the summary. The transcript keeps everything.
func (t *loopTurn) compact(ctx context.Context) error {
	reply, err := t.ask(ctx, func() llm.Request {
		req := t.request()
		req.TextOnly = true
		req.Messages = append(req.Messages, llm.Message{Role: llm.User, Text: summaryRequest})
		return req
	})
	// If even that request does not fit, the model is given ever shorter copies as plain text.
	needsShorterCopy := func() bool { return tooLong(err) || err == nil && strings.TrimSpace(reply.Text) == "" }
	for limit := t.model.Window(); needsShorterCopy() && limit > t.model.Window()/64; limit /= 4 {
		req := t.request()
		req.System, req.Tools, req.TextOnly = "", nil, true
		req.Messages = []llm.Message{{Role: llm.User, Text: t.history.plainText(limit) + "\n" + summaryRequest}}
		reply, err = t.ask(ctx, func() llm.Request { return req })
	}
	if err != nil {
		return err
	}
	if strings.TrimSpace(reply.Text) == "" {
		return &llm.Error{Message: "it gave no summary of a conversation that fills its window"}
	}
	system, summary := t.history.last(roleSystem), summaryIntro+reply.Text
	// What the user last asked for is too important to paraphrase.
	asked := t.history.last(RoleUser).Text
	if _, carried, ok := strings.Cut(t.history.last(roleSummary).Text, summaryOutro); ok {
		asked = cmp.Or(asked, carried)
	}
	summary += summaryOutro + clip(asked, t.model.Window()/2)
	return t.Commit(ctx, func(e *store.ChatEdit) {
		t.model.charge(&e.Usage, t.usageOf(reply))
		e.Append(roleSummary, summary, nil)
		e.HistoryFrom = e.LastMessage
		e.Append(roleSystem, system.Text, system.Detail)
		e.Append(RoleNotice, "The conversation was summarised to fit the model's window. The transcript keeps all of it.", nil)
	})
}
