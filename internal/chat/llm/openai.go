package llm

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

type openaiRequest struct {
	Model               string `json:"model"`
	MaxTokens           int    `json:"max_tokens,omitzero"`
	MaxCompletionTokens int    `json:"max_completion_tokens,omitzero"`
	Stream              bool   `json:"stream"`
	StreamOptions       struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	Tools      []openaiTool    `json:"tools,omitempty"`
	ToolChoice string          `json:"tool_choice,omitempty"`
	Messages   []openaiMessage `json:"messages"`
}

// openaiTool is the shape of a tool, of a call, and of a fragment of a call.
type openaiTool struct {
	Index    int            `json:"index,omitzero"`
	ID       string         `json:"id,omitempty"`
	Type     string         `json:"type"`
	Function openaiFunction `json:"function"`
	// Extra is where Gemini signs its reasoning.
	Extra jsontext.Value `json:"extra_content,omitempty"`
}

type openaiFunction struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  jsontext.Value  `json:"parameters,omitzero"`
	Arguments   openaiArguments `json:"arguments,omitempty"`
}

// openaiArguments are JSON in a string. Some servers send the object itself.
type openaiArguments string

func (a *openaiArguments) UnmarshalJSON(data []byte) error {
	if jsontext.Value(data).Kind() == '{' {
		*a = openaiArguments(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(a), lenient)
}

type openaiMessage struct {
	Role       Role          `json:"role"`
	Content    openaiContent `json:"content"`
	Refusal    string        `json:"refusal,omitempty"`
	ToolCalls  []openaiTool  `json:"tool_calls,omitempty"`
	ToolCallID string        `json:"tool_call_id,omitempty"`
	openaiReasoning
}

// openaiReasoning is not OpenAI's own. Compatible servers use either name.
type openaiReasoning struct {
	Reasoning        string `json:"reasoning,omitempty"`
	ReasoningContent string `json:"reasoning_content,omitempty"`
}

// openaiNative is what a server wants back beside a reply's calls.
type openaiNative struct {
	openaiReasoning
	// Extra is keyed by the position of the call.
	Extra map[int]jsontext.Value `json:"extra,omitempty"`
}

// openaiContent is a string or, where there are images, a list of parts.
type openaiContent struct {
	text   string
	images []Image
}

type openaiPart struct {
	Type  string `json:"type"`
	Text  string `json:"text,omitempty"`
	Image struct {
		URL string `json:"url"`
	} `json:"image_url,omitzero"`
}

func (c openaiContent) MarshalJSONTo(enc *jsontext.Encoder) error {
	if c.images == nil {
		return enc.WriteToken(jsontext.String(c.text))
	}
	parts := []openaiPart{{Type: "text", Text: c.text}}
	for _, image := range c.images {
		part := openaiPart{Type: "image_url"}
		part.Image.URL = "data:" + image.MediaType + ";base64," + image.Data
		parts = append(parts, part)
	}
	return json.MarshalEncode(enc, parts)
}

func (c *openaiContent) UnmarshalJSON(data []byte) error {
	if jsontext.Value(data).Kind() != '[' {
		return json.Unmarshal(data, &c.text, lenient)
	}
	var parts []openaiPart
	err := json.Unmarshal(data, &parts, lenient)
	for _, part := range parts {
		c.text += part.Text
	}
	return err
}

func openaiBody(req Request) openaiRequest {
	body := openaiRequest{Model: req.Model, MaxTokens: req.MaxTokens, Stream: true}
	body.StreamOptions.IncludeUsage = true
	for _, t := range req.Tools {
		body.Tools = append(body.Tools,
			openaiTool{Type: "function", Function: openaiFunction{Name: t.Name, Description: t.Description, Parameters: t.Schema}})
	}
	if req.TextOnly && len(req.Tools) > 0 {
		body.ToolChoice = "none"
	}
	add := func(m openaiMessage) {
		// Some models' templates insist that user and assistant take turns.
		if n := len(body.Messages); n > 0 && m.Role == User && body.Messages[n-1].Role == User {
			body.Messages[n-1].Content.text += "\n\n" + m.Content.text
		} else if m.Role == ToolResult || m.Content.text != "" || m.ToolCalls != nil {
			body.Messages = append(body.Messages, m)
		}
	}
	add(openaiMessage{Role: "system", Content: openaiContent{text: req.System}})
	var images []Image
	for i, m := range req.Messages {
		add(openaiMessageOf(m, req.Model))
		// Only a user can send images, and nothing may come between results.
		images = append(images, m.Images...)
		if images != nil && (i+1 == len(req.Messages) || req.Messages[i+1].Role != ToolResult) {
			add(openaiMessage{Role: User, Content: openaiContent{text: "These are the images in the tool results above.", images: images}})
			images = nil
		}
	}
	return body
}

func openaiMessageOf(m Message, model string) openaiMessage {
	var native openaiNative
	if m.Native != nil && m.Native.Prefix == model {
		_ = json.Unmarshal(m.Native.Content, &native, lenient) // openaiStream.reply wrote it.
	}
	out := openaiMessage{Role: m.Role, Content: openaiContent{text: m.Text}, ToolCallID: m.CallID, openaiReasoning: native.openaiReasoning}
	if m.IsError {
		out.Content.text = "Error: " + m.Text // The format has no flag for it.
	}
	for i, call := range m.Calls {
		args, _ := call.Object()
		out.ToolCalls = append(out.ToolCalls, openaiTool{ID: call.ID, Type: "function", Extra: native.Extra[i],
			Function: openaiFunction{Name: call.validName(), Arguments: openaiArguments(args)}})
	}
	return out
}

func (p Provider) streamOpenAI(ctx context.Context, req Request, onText func(string)) (Reply, error) {
	endpoint := strings.TrimRight(cmp.Or(p.BaseURL, openaiURL+"/v1"), "/") + "/chat/completions"
	header := http.Header{}
	if p.Key != "" {
		header.Set("Authorization", "Bearer "+p.Key)
	}
	// Ollama knows only the older name of the limit on output, which OpenAI's
	// reasoning models refuse, at any address.
	body := openaiBody(req)
	rename := func() { body.MaxTokens, body.MaxCompletionTokens = 0, req.MaxTokens }
	if p.Hosted() {
		rename()
	}
	s := openaiStream{onText: onText, open: map[int]*openaiCall{}}
	err := p.post(ctx, endpoint, header, body, s.handle)
	if e, ok := errors.AsType[*Error](err); ok && e.Status == http.StatusBadRequest && body.MaxTokens > 0 &&
		strings.Contains(e.Message, "max_completion_tokens") {
		rename()
		err = p.post(ctx, endpoint, header, body, s.handle)
	}
	return s.reply(req.Model), err
}
