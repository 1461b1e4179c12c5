package llmtest

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

type anthropic struct {
	signature string // of the prompt, the tools and the conversation, which reasoning is bound to
	blocks    int
}

type block struct {
	Type, Text, ID, Name, Signature string

	Content content[block]
	Source  struct {
		Type, Data string
		MediaType  string `json:"media_type"`
	}
	Thinking     *string
	Input        json.RawMessage
	ToolUseID    string                 `json:"tool_use_id"`
	IsError      bool                   `json:"is_error"`
	CacheControl *struct{ Type string } `json:"cache_control"`
}

func (b block) result() (Message, error) {
	m := Message{Role: "tool", Text: b.Content.text}
	for _, part := range b.Content.parts {
		switch {
		case part.Type == "text" && strings.TrimSpace(part.Text) != "":
			m.Text += part.Text
		case part.Type == "image" && part.Source.Type == "base64":
			m.Images = append(m.Images, part.Source.MediaType+" "+part.Source.Data)
		default:
			return m, fmt.Errorf("invalid %s block in a tool_result", part.Type)
		}
	}
	return m, nil
}

func (*anthropic) key(h http.Header) string { return h.Get("X-Api-Key") }

func (*anthropic) errorBody(status int, message string) string {
	kinds := map[int]string{400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
	return fmt.Sprintf(`{"type":"error","error":{"type":%q,"message":%s}}`, cmp.Or(kinds[status], "api_error"), quote(message))
}

func (a *anthropic) parse(header http.Header, data []byte) (req Request, err error) {
	var body struct {
		Model        string
		MaxTokens    int `json:"max_tokens"`
		Stream       bool
		System       []block
		Thinking     struct{ Type, Display string }
		OutputConfig struct{ Effort string } `json:"output_config"`
		Tools        []struct {
			Name, Description string
			InputSchema       json.RawMessage `json:"input_schema"`
		}
		ToolChoice struct{ Type string } `json:"tool_choice"`
		Messages   []struct {
			Role    string
			Content []block
		}
	}
	if err := decode(data, &body); err != nil {
		return req, err
	}
	if header.Get("Anthropic-Version") == "" || body.Model == "" || body.MaxTokens < 1 || !body.Stream || len(body.Messages) == 0 {
		return req, errors.New("anthropic-version, model, max_tokens, stream and messages are required")
	}
	req = Request{Model: body.Model, TextOnly: body.ToolChoice.Type == "none"}
	for _, b := range body.System {
		req.System += b.Text
	}
	for _, t := range body.Tools {
		if err := req.addTool(t.Name, t.InputSchema); err != nil {
			return req, err
		}
	}
	sign := func() string {
		return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, req.System, req.Tools, req.Messages)))
	}

	var open pending
	for i, m := range body.Messages {
		if len(m.Content) == 0 || m.Role != "user" && m.Role != "assistant" {
			return req, fmt.Errorf("messages.%d: needs content, and the role user or assistant", i)
		}
		out, called := Message{Role: m.Role}, pending{}
		for _, b := range m.Content {
			switch {
			case b.Type == "text" && strings.TrimSpace(b.Text) != "":
				out.Text, err = out.Text+b.Text, open.settled()
			case b.Type == "tool_use" && m.Role == "assistant" && toolName.MatchString(b.Name) && strings.HasPrefix(string(b.Input), "{"):
				out.Calls = append(out.Calls, Call{Name: b.Name, Arguments: string(b.Input)})
				called = append(called, b.ID)
			case b.Type == "tool_result" && m.Role == "user" && (b.Content.text != "" || b.Content.parts != nil || !b.IsError):
				result, invalid := b.result()
				req.Messages, err = append(req.Messages, result), cmp.Or(invalid, open.answer(b.ToolUseID))
			case b.Type == "thinking" && b.Thinking != nil && *b.Thinking == Thought && b.Signature == sign():
				out.Signed = true
			default:
				err = fmt.Errorf("invalid %s block", b.Type)
			}
			if err != nil {
				return req, fmt.Errorf("messages.%d: %w", i, err)
			}
		}
		if err := open.settled(); err != nil {
			return req, err
		}
		open = called
		if out.Text != "" || out.Calls != nil {
			req.Messages = append(req.Messages, out)
		}
	}
	if req.Last().Role == "assistant" {
		return req, errors.New("the conversation must end with a user message")
	}
	a.signature = sign()
	return req, nil
}

func (a *anthropic) block(s *stream, start, deltaFormat string, deltas [][]byte) {
	s.event("content_block_start", `{"type":"content_block_start","index":%d,"content_block":%s}`, a.blocks, start)
	for _, delta := range deltas {
		s.event("content_block_delta", `{"type":"content_block_delta","index":%d,"delta":%s}`, a.blocks, fmt.Sprintf(deltaFormat, delta))
	}
	s.event("content_block_stop", `{"type":"content_block_stop","index":%d}`, a.blocks)
	a.blocks++
}

func (a *anthropic) begin(s *stream, req Request, reply Reply) {
	s.event("message_start", `{"type":"message_start","message":{"id":"msg_%d","type":"message","role":"assistant","model":%q,`+
		`"content":[],"stop_reason":null,"stop_sequence":null,`+
		`"usage":{"input_tokens":%d,"cache_creation_input_tokens":1,"cache_read_input_tokens":%d,"output_tokens":1}}}`,
		s.id, req.Model, req.Tokens-req.Tokens/2-1, req.Tokens/2)
	s.event("ping", `{"type": "ping"}`)
	if reply.Thinking {
		a.block(s, `{"type":"thinking","thinking":"","signature":""}`, "%s", [][]byte{
			fmt.Appendf(nil, `{"type":"thinking_delta","thinking":%q}`, Thought),
			fmt.Appendf(nil, `{"type":"signature_delta","signature":%q}`, a.signature),
		})
	}
	if reply.Text != "" {
		a.block(s, `{"type":"text","text":""}`, `{"type":"text_delta","text":%s}`, fragments(reply.Text))
	}
}

func (a *anthropic) more(s *stream, _ Request, text string) {
	s.event("content_block_delta", `{"type":"content_block_delta","index":%d,"delta":{"type":"text_delta","text":%s}}`, a.blocks-1, quote(text))
}

func (a *anthropic) finish(s *stream, _ Request, reply Reply) {
	stop := "end_turn"
	for i, call := range reply.Calls {
		stop = "tool_use"
		start := fmt.Sprintf(`{"type":"tool_use","id":"toolu_%d_%d","name":%q,"input":{}}`, s.id, i, call.Name)
		a.block(s, start, `{"type":"input_json_delta","partial_json":%s}`, fragments(call.Arguments))
	}
	if reply.Truncated {
		stop = "max_tokens"
	}
	details := "null"
	if reply.Refusal != "" {
		stop, details = "refusal", fmt.Sprintf(`{"type":"refusal","category":"cyber","explanation":%s}`, quote(reply.Refusal))
	}
	s.event("message_delta", `{"type":"message_delta","delta":{"stop_reason":%q,"stop_sequence":null,"stop_details":%s},"usage":{"output_tokens":%d}}`,
		stop, details, reply.tokens())
	s.event("message_stop", `{"type":"message_stop"}`)
}
