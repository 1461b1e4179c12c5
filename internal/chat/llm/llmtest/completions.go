package llmtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

type completions struct {
	includeUsage bool
}

type part struct {
	Type, Text string
	Image      struct{ URL string } `json:"image_url"`
}

func (*completions) key(h http.Header) string {
	return strings.TrimPrefix(h.Get("Authorization"), "Bearer ")
}

func (*completions) errorBody(status int, message string) string {
	kind := "invalid_request_error"
	if status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	return fmt.Sprintf(`{"error":{"message":%s,"type":%q,"param":null,"code":null}}`, quote(message), kind)
}

func (o *completions) parse(_ http.Header, data []byte) (req Request, err error) {
	var body struct {
		Model               string
		MaxTokens           int    `json:"max_tokens"`
		MaxCompletionTokens int    `json:"max_completion_tokens"`
		ReasoningEffort     string `json:"reasoning_effort"`
		Stream              bool
		StreamOptions       struct {
			IncludeUsage bool `json:"include_usage"`
		} `json:"stream_options"`
		Tools []struct {
			Type     string
			Function struct {
				Name, Description string
				Parameters        json.RawMessage
			}
		}
		ToolChoice string `json:"tool_choice"`
		Messages   []struct {
			Role       string
			Content    content[part]
			ToolCallID string `json:"tool_call_id"`
			ToolCalls  []struct {
				ID, Type string
				Function Call
			} `json:"tool_calls"`
		}
	}
	switch err := decode(data, &body); {
	case err != nil:
		return req, err
	case body.Model == "" || !body.Stream || len(body.Messages) == 0:
		return req, errors.New("model, stream and messages are required")
	case len(body.Tools) > 128:
		return req, errors.New("tools may hold at most 128 items")
	case body.ToolChoice != "" && len(body.Tools) == 0:
		return req, errors.New("tool_choice is only allowed when tools are specified")
	}
	o.includeUsage = body.StreamOptions.IncludeUsage
	req = Request{Model: body.Model, TextOnly: body.ToolChoice == "none"}
	for _, t := range body.Tools {
		if err := req.addTool(t.Function.Name, t.Function.Parameters); err != nil {
			return req, err
		}
	}
	var open pending
	for i, m := range body.Messages {
		switch m.Role {
		case "system":
			req.System += m.Content.text
			continue
		case "tool":
			err = open.answer(m.ToolCallID)
		case "user", "assistant":
			err = open.settled()
		default:
			err = fmt.Errorf("invalid role %q", m.Role)
		}
		out := Message{Role: m.Role, Text: m.Content.text}
		for _, p := range m.Content.parts {
			if image, ok := strings.CutPrefix(p.Image.URL, "data:"); ok && p.Type == "image_url" && m.Role == "user" {
				out.Images = append(out.Images, strings.Replace(image, ";base64,", " ", 1))
				continue
			}
			out.Text += p.Text
			if p.Type != "text" {
				err = fmt.Errorf("a %s message cannot hold this %s part", m.Role, p.Type)
			}
		}
		for _, call := range m.ToolCalls {
			if call.ID == "" || call.Type != "function" || !toolName.MatchString(call.Function.Name) || !json.Valid([]byte(call.Function.Arguments)) {
				err = errors.New("a call needs an id, the type function, a valid name and JSON arguments")
			}
			out.Calls, open = append(out.Calls, call.Function), append(open, call.ID)
		}
		if err != nil {
			return req, fmt.Errorf("messages[%d]: %w", i, err)
		}
		req.Messages = append(req.Messages, out)
	}
	return req, open.settled()
}

func (*completions) chunk(s *stream, req Request, choices, usage string) {
	s.event("", `{"id":"chatcmpl-%d","object":"chat.completion.chunk","created":1700000000,"model":%q,"choices":[%s],"usage":%s}`,
		s.id, req.Model, choices, usage)
}

func (o *completions) delta(s *stream, req Request, format string, args ...any) {
	o.chunk(s, req, `{"index":0,"delta":`+fmt.Sprintf(format, args...)+`,"logprobs":null,"finish_reason":null}`, "null")
}

func (o *completions) begin(s *stream, req Request, reply Reply) {
	o.delta(s, req, `{"role":"assistant","content":"","refusal":null}`)
	for _, text := range fragments(reply.Text) {
		o.delta(s, req, `{"content":%s}`, text)
	}
}

func (o *completions) more(s *stream, req Request, text string) {
	o.delta(s, req, `{"content":%s}`, quote(text))
}

func (o *completions) finish(s *stream, req Request, reply Reply) {
	stop := "stop"
	for i, call := range reply.Calls {
		stop = "tool_calls"
		o.delta(s, req, `{"content":null,"tool_calls":[{"index":%d,"id":"call_%d_%d","type":"function","function":{"name":%q,"arguments":""}}]}`,
			i, s.id, i, call.Name)
		for _, text := range fragments(call.Arguments) {
			o.delta(s, req, `{"tool_calls":[{"index":%d,"function":{"arguments":%s}}]}`, i, text)
		}
	}
	if reply.Truncated {
		stop = "length"
	}
	o.chunk(s, req, fmt.Sprintf(`{"index":0,"delta":{},"finish_reason":%q}`, stop), "null")
	if o.includeUsage {
		o.chunk(s, req, "", fmt.Sprintf(`{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}`,
			req.Tokens, reply.tokens(), req.Tokens+reply.tokens(), req.Tokens/2))
	}
	s.event("", "[DONE]")
}
