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

// prefixSize is the bytes that come before the conversation in each request.
func (w *worker) prefixSize() int {
	size := len(w.system())
	for _, t := range w.tools {
		size += len(t.Name) + len(t.Description) + len(t.Schema)
	}
	return size
}

// used returns a reply's usage or, so that limits still hold, an estimate for
// a server that reports none.
func (w *worker) used(reply llm.Reply) llm.Usage {
	if reply.Usage.Total() > 0 {
		return reply.Usage
	}
	written := entry{store.ChatMessage{Text: reply.Text}, detail{Calls: reply.Calls}}
	return llm.Usage{Input: int64(w.history.tokens(w.prefixSize())), Output: int64(written.size() / bytesPerToken)}
}

// nearlyFull reports whether it is time to compact, and worth it.
func (w *worker) nearlyFull() bool {
	prefix, conversation := w.prefixSize(), 0
	for _, e := range w.history {
		conversation += e.size()
	}
	window := w.model.window()
	room := max(window/2, min(window*8/10, window-w.model.MaxOutputTokens))
	return w.history.tokens(prefix) > room && w.history.last(RoleAssistant).ID != 0 &&
		(conversation/bytesPerToken > window/10 || prefix/bytesPerToken < room/2)
}

// compact has the model summarise the conversation, which from then on starts
// at the summary. The transcript keeps everything.
func (w *worker) compact(ctx context.Context) error {
	req := w.request()
	req.TextOnly = true
	req.Messages = append(req.Messages, llm.Message{Role: llm.User, Text: summaryRequest})
	reply, err := w.ask(ctx, req)
	// If even that does not fit, an abridged copy as plain text has to do.
	for limit := w.model.window(); (tooLong(err) || err == nil && strings.TrimSpace(reply.Text) == "") && limit > w.model.window()/64; limit /= 4 {
		req.System, req.Tools = "", nil
		req.Messages = []llm.Message{{Role: llm.User, Text: w.history.plain(limit) + "\n" + summaryRequest}}
		reply, err = w.ask(ctx, req)
	}
	if err != nil {
		return err
	}
	if strings.TrimSpace(reply.Text) == "" {
		return &llm.Error{Message: "it gave no summary of a conversation that fills its window"}
	}
	system, summary := w.history.last(roleSystem), summaryIntro+reply.Text
	// What the user last asked for is too important to paraphrase.
	asked := w.history.last(RoleUser).Text
	if _, carried, ok := strings.Cut(w.history.last(roleSummary).Text, summaryOutro); ok {
		asked = cmp.Or(asked, carried)
	}
	summary += summaryOutro + clip(asked, w.model.window()/2)
	return w.commit(ctx, func(e *store.ChatEdit) {
		w.model.charge(&e.Usage, w.used(reply))
		e.Append(roleSummary, summary, nil)
		e.HistoryFrom = e.LastMessage
		e.Append(roleSystem, system.Text, system.Detail)
		e.Append(RoleNotice, "The conversation was summarised to fit the model's window. The transcript keeps all of it.", nil)
	})
}
