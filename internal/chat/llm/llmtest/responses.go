package llmtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// responses is OpenAI's Responses API for a client that has it store nothing.
type responses struct {
	completions
	items int
}

const encryptedThought = "gAAAAAB-opaque"

type inputItem struct {
	Type, ID, Role, Status, Phase, Name, Arguments string

	CallID           string `json:"call_id"`
	Content, Output  content[itemPart]
	Summary          []itemPart
	EncryptedContent string `json:"encrypted_content"`
}

type itemPart struct {
	Type, Text  string
	ImageURL    string `json:"image_url"`
	Annotations []struct{}
}

func (*responses) parse(_ http.Header, data []byte) (req Request, err error) {
	var body struct {
		Model, Instructions string
		Stream              bool
		Store               *bool
		Include             []string
		MaxOutputTokens     int `json:"max_output_tokens"`
		Reasoning           struct{ Effort, Summary string }
		ToolChoice          string `json:"tool_choice"`
		Input               []inputItem
		Tools               []struct {
			Type, Name, Description string
			Parameters              json.RawMessage
			Strict                  *bool
		}
	}
	if err := decode(data, &body); err != nil {
		return req, err
	}
	if body.Model == "" || !body.Stream || len(body.Input) == 0 || body.Store == nil || *body.Store {
		return req, errors.New(`model, stream, input and "store": false are required`)
	}
	req = Request{Model: body.Model, System: body.Instructions, TextOnly: body.ToolChoice == "none"}
	for _, t := range body.Tools {
		if t.Type != "function" || t.Strict == nil || *t.Strict {
			return req, fmt.Errorf("the function %s is strict, and so must require all its properties", t.Name)
		}
		if err := req.addTool(t.Name, t.Parameters); err != nil {
			return req, err
		}
	}
	var open pending
	for i, item := range body.Input {
		if err := req.addItem(item, &open); err != nil {
			return req, fmt.Errorf("input[%d]: %w", i, err)
		}
	}
	return req, open.settled()
}

// addItem adds an item to the conversation. Consecutive items of the model make one message.
func (r *Request) addItem(item inputItem, open *pending) error {
	m := Message{Role: item.Role, Text: item.Content.text + item.Output.text}
	for _, part := range slices.Concat(item.Content.parts, item.Output.parts) {
		m.Text += part.Text
		if image, ok := strings.CutPrefix(part.ImageURL, "data:"); ok {
			m.Images = append(m.Images, strings.Replace(image, ";base64,", " ", 1))
		}
	}
	switch {
	case item.Role == "user":
		r.Messages = append(r.Messages, m)
		return open.settled()
	case item.Type == "function_call_output":
		m.Role = "tool"
		r.Messages = append(r.Messages, m)
		return open.answer(item.CallID)
	}
	if len(r.Messages) == 0 || r.Last().Role != "assistant" {
		r.Messages = append(r.Messages, Message{Role: "assistant"})
	}
	reply := &r.Messages[len(r.Messages)-1]
	switch {
	case item.Role == "assistant" && (item.ID == "" || item.Phase != ""):
		reply.Text += m.Text
	case item.Type == "reasoning" && item.EncryptedContent == encryptedThought && item.Summary != nil:
		reply.Signed = true
	case item.Type == "function_call" && toolName.MatchString(item.Name) && json.Valid([]byte(item.Arguments)):
		reply.Calls = append(reply.Calls, Call{Name: item.Name, Arguments: item.Arguments})
		*open = append(*open, item.CallID)
	default:
		return fmt.Errorf("invalid %s item", item.Type)
	}
	return nil
}

func (o *responses) event(s *stream, kind, format string, args ...any) {
	s.event(kind, `{"type":%q,"output_index":%d,%s}`, kind, o.items, fmt.Sprintf(format, args...))
}

func (o *responses) item(s *stream, format string, args ...any) {
	o.event(s, "response.output_item.done", `"item":`+format, args...)
	o.items++
}

func (o *responses) begin(s *stream, req Request, reply Reply) {
	o.event(s, "response.created", `"response":{"id":"resp_%d","object":"response","status":"in_progress","error":null,"output":[]}`, s.id)
	if reply.Thinking {
		o.item(s, `{"type":"reasoning","id":"rs_%d","summary":[{"type":"summary_text","text":%q}],"encrypted_content":%q}`, s.id, Thought, encryptedThought)
	}
	for piece := range slices.Chunk([]rune(reply.Text), 16) {
		o.more(s, req, string(piece))
	}
}

func (o *responses) more(s *stream, _ Request, text string) {
	o.event(s, "response.output_text.delta", `"item_id":"msg_%d","content_index":0,"delta":%s`, s.id, quote(text))
}

func (o *responses) finish(s *stream, req Request, reply Reply) {
	if reply.Text != "" {
		o.item(s, `{"type":"message","id":"msg_%d","role":"assistant","status":"completed","phase":"commentary",`+
			`"content":[{"type":"output_text","annotations":[],"text":%s}]}`, s.id, quote(reply.Text))
	}
	for i, call := range reply.Calls {
		o.item(s, `{"type":"function_call","id":"fc_%d_%d","call_id":"call_%[1]d_%[2]d","status":"completed","name":%q,"arguments":%s}`,
			s.id, i, call.Name, quote(call.Arguments))
	}
	status, details := "completed", "null"
	if reply.Truncated {
		status, details = "incomplete", `{"reason":"max_output_tokens"}`
	}
	o.event(s, "response."+status, `"response":{"id":"resp_%d","status":%q,"incomplete_details":%s,"output":[],`+
		`"usage":{"input_tokens":%d,"input_tokens_details":{"cached_tokens":%d,"cache_write_tokens":1},"output_tokens":%d}}`,
		s.id, status, details, req.Tokens, req.Tokens/2, reply.tokens())
}
