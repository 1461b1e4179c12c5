package llm

import (
	"cmp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

type openaiChunk struct {
	Choices []struct {
		Delta        openaiMessage `json:"delta"`
		FinishReason string        `json:"finish_reason"`
	} `json:"choices"`
	Usage *struct {
		Prompt     int64 `json:"prompt_tokens"`
		Completion int64 `json:"completion_tokens"`
		Details    struct {
			Cached int64 `json:"cached_tokens"`
		} `json:"prompt_tokens_details"`
	} `json:"usage"`
	Object string          `json:"object"`
	Error  *jsontext.Value `json:"error"`
}

// An openaiStream puts a reply together from its chunks.
type openaiStream struct {
	onText func(string)

	text, reasoning, reasoningContent strings.Builder

	calls []*openaiCall
	// open has the unfinished calls, by their index in the stream.
	open     map[int]*openaiCall
	usage    Usage
	stop     Stop
	finished bool
}

type openaiCall struct {
	id, name    string
	args, extra jsontext.Value
}

func (s *openaiStream) handle(data []byte) error {
	if string(data) == "[DONE]" {
		if !s.finished {
			return &Error{Message: "the stream ended without a finish reason", Temporary: true}
		}
		return errDone
	}
	var chunk openaiChunk
	if err := json.Unmarshal(data, &chunk, lenient); err != nil {
		return err
	}
	if chunk.Error != nil || chunk.Object == "error" {
		return parseError(0, data)
	}
	if u := chunk.Usage; u != nil {
		s.usage = Usage{Input: u.Prompt - u.Details.Cached, CacheRead: u.Details.Cached, Output: u.Completion}
	}
	for _, choice := range chunk.Choices {
		if text := choice.Delta.Content.text + choice.Delta.Refusal; text != "" {
			s.text.WriteString(text)
			s.onText(text)
		}
		s.reasoning.WriteString(choice.Delta.Reasoning)
		s.reasoningContent.WriteString(choice.Delta.ReasoningContent)
		for _, part := range choice.Delta.ToolCalls {
			s.addToCall(part)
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

func (s *openaiStream) addToCall(part openaiTool) {
	call := s.open[part.Index]
	if call == nil || call.endsAt(part) {
		call = &openaiCall{}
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
func (c *openaiCall) endsAt(part openaiTool) bool {
	if part.Function.Name == "" || c.name == "" {
		return false
	}
	return part.ID != "" && c.id != "" && part.ID != c.id || part.Function.Name != c.name ||
		strings.HasPrefix(string(part.Function.Arguments), "{") && c.args.IsValid()
}

func (s *openaiStream) reply(model string) Reply {
	reply := Reply{Message: Message{Text: s.text.String()}, Stop: s.stop, Usage: s.usage}
	native := openaiNative{
		openaiReasoning: openaiReasoning{Reasoning: s.reasoning.String(), ReasoningContent: s.reasoningContent.String()},
		Extra:           map[int]jsontext.Value{},
	}
	for i, call := range s.calls {
		reply.Calls = append(reply.Calls, Call{ID: call.id, Name: call.name, Arguments: string(call.args)})
		if call.extra != nil {
			native.Extra[i] = call.extra
		}
	}
	if reply.Calls != nil && (native.openaiReasoning != openaiReasoning{} || len(native.Extra) > 0) {
		if content, err := json.Marshal(native, lenient); err == nil {
			reply.Native = &Native{Prefix: model, Content: content}
		}
	}
	return reply
}
