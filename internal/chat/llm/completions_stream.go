package llm

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/base/wire"
)

type completionChunk struct {
	Choices []struct {
		Delta        completionMessage `json:"delta"`
		FinishReason string            `json:"finish_reason"`
	} `json:"choices"`
	Usage  jsontext.Value  `json:"usage"`
	Object string          `json:"object"`
	Error  *jsontext.Value `json:"error"`
}

// A completionStream puts a reply together from its chunks.
type completionStream struct {
	*exchange

	text, reasoning, reasoningContent strings.Builder
	details                           []*reasoningDetail

	calls []*completionCall
	// open has the unfinished calls, by their index in the stream.
	open     map[int]*completionCall
	usage    Usage
	stop     Stop
	finished bool
}

type completionCall struct {
	id, name    string
	args, extra jsontext.Value
}

// read reads a stream up to its final event.
func (s *completionStream) read(events *wire.EventReader) error {
	for {
		event, err := events.Next()
		switch data := bytes.TrimSpace(event.Data); {
		case errors.Is(err, io.EOF):
			return errUnfinished
		case err != nil:
			return err
		case string(data) == "[DONE]" && s.finished:
			return nil
		case string(data) == "[DONE]":
			return &Error{Message: "the stream ended without a finish reason", Temporary: true}
		case len(data) > 0:
			if err := s.add(data); err != nil {
				return err
			}
		}
	}
}

func (s *completionStream) add(data []byte) error {
	var chunk completionChunk
	if err := json.Unmarshal(data, &chunk, lenient); err != nil {
		return err
	}
	if chunk.Error != nil || chunk.Object == "error" {
		return parseError(0, data)
	}
	if wire.Present(chunk.Usage) {
		s.usage = usageFromOpenAI(chunk.Usage)
	}
	for _, choice := range chunk.Choices {
		if text := choice.Delta.Content.text + choice.Delta.Refusal; text != "" {
			s.text.WriteString(text)
			s.onText(text)
		}
		s.reasoning.WriteString(choice.Delta.Reasoning)
		s.reasoningContent.WriteString(choice.Delta.ReasoningContent)
		for _, fragment := range choice.Delta.Details {
			s.addToDetails(wire.Split(fragment))
		}
		for _, part := range choice.Delta.ToolCalls {
			s.addToCall(part)
		}
		if err := s.count(choice.Delta.size()); err != nil {
			return err
		}
		s.finished = s.finished || choice.FinishReason != ""
		switch choice.FinishReason {
		case "length", "model_length":
			s.stop = Truncated
		case "content_filter":
			s.stop = Refused
		case "abort", "error", "insufficient_system_resource":
			return &Error{Message: "the server gave up on the reply (" + choice.FinishReason + ")", Temporary: true}
		}
	}
	return nil
}

// size returns the number of bytes that a fragment adds to a reply.
func (m completionMessage) size() int {
	size := len(m.Content.text) + len(m.Refusal) + max(len(m.Reasoning), len(m.ReasoningContent))
	for _, call := range m.ToolCalls {
		size += len(call.Function.Name) + len(call.Function.Arguments)
	}
	return size
}

// A reasoningDetail is one block of reasoning_details, with the text that has arrived for it.
type reasoningDetail struct {
	members wire.Object
	// textMember is "text" or "summary", or empty for a block that arrives whole.
	textMember string
	text       strings.Builder
}

// addToDetails joins the fragments of a block, since its signature covers the whole text.
func (s *completionStream) addToDetails(fragment wire.Object) {
	textMember := map[string]string{"reasoning.text": "text", "reasoning.summary": "summary"}[wire.String(fragment.Get("type"))]
	var detail *reasoningDetail
	if n := len(s.details); n > 0 {
		detail = s.details[n-1]
	}
	if detail == nil || textMember == "" || detail.textMember != textMember || !bytes.Equal(detail.members.Get("index"), fragment.Get("index")) {
		detail = &reasoningDetail{textMember: textMember}
		s.details = append(s.details, detail)
	}
	for _, member := range fragment {
		if member.Name() == textMember {
			detail.text.WriteString(wire.String(member.Value))
		} else if wire.Present(member.Value) && string(member.Value) != `""` {
			detail.members = detail.members.With(member.Name(), member.Value)
		}
	}
}

func (s *completionStream) addToCall(part completionTool) {
	call := s.open[part.Index]
	if call == nil || call.endsAt(part) {
		call = &completionCall{}
		s.calls, s.open[part.Index] = append(s.calls, call), call
	}
	call.id, call.name = cmp.Or(call.id, part.ID), cmp.Or(call.name, part.Function.Name)
	call.args = append(call.args, part.Function.Arguments...)
	if part.Extra.Kind() == '{' {
		call.extra = part.Extra
	}
}

// endsAt reports whether a fragment begins another call, for servers that give
// every call the index 0: it has a name, and a new id or a second object.
func (c *completionCall) endsAt(part completionTool) bool {
	if part.Function.Name == "" || c.name == "" {
		return false
	}
	return part.ID != "" && c.id != "" && part.ID != c.id || part.Function.Name != c.name ||
		strings.HasPrefix(string(part.Function.Arguments), "{") && c.args.IsValid()
}

func (s *completionStream) reply(model string) Reply {
	reply := Reply{Message: Message{Text: s.text.String()}, Stop: s.stop, Usage: s.usage}
	native := completionNative{
		completionReasoning: completionReasoning{Reasoning: s.reasoning.String(), ReasoningContent: s.reasoningContent.String()},
		Extra:               map[int]jsontext.Value{},
	}
	for i, call := range s.calls {
		reply.Calls = append(reply.Calls, Call{ID: call.id, Name: call.name, Arguments: string(call.args)})
		if call.extra != nil {
			native.Extra[i] = call.extra
		}
	}
	var detailText strings.Builder
	for _, detail := range s.details {
		if detail.textMember != "" {
			detail.members = detail.members.With(detail.textMember, wire.Quote(detail.text.String()))
			detailText.WriteString(detail.text.String())
		}
		native.Details = append(native.Details, detail.members.Raw())
	}
	reply.Thinking = strings.TrimSpace(cmp.Or(native.ReasoningContent, native.Reasoning, detailText.String()))
	if reply.Thinking != "" || native.Details != nil || len(native.Extra) > 0 {
		reply.Native = newNative(model, native)
	}
	return reply
}
