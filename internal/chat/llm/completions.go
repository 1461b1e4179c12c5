package llm

import (
	"bytes"
	"context"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/base/wire"
)

// This file speaks OpenAI's Chat Completions, as compatible servers have it. They
// differ too much for OpenAI's SDK, which also drops their reasoning.

type completionRequest struct {
	Model               string `json:"model"`
	MaxTokens           int    `json:"max_tokens,omitzero"`
	MaxCompletionTokens int    `json:"max_completion_tokens,omitzero"`
	ReasoningEffort     string `json:"reasoning_effort,omitempty"`
	Stream              bool   `json:"stream"`
	StreamOptions       struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	Tools      []completionTool    `json:"tools,omitempty"`
	ToolChoice string              `json:"tool_choice,omitempty"`
	Messages   []completionMessage `json:"messages"`
}

// completionTool is the shape of a tool, of a call, and of a fragment of a call.
type completionTool struct {
	Index    int                `json:"index,omitzero"`
	ID       string             `json:"id,omitempty"`
	Type     string             `json:"type"`
	Function completionFunction `json:"function"`
	// Extra is where Gemini signs its reasoning.
	Extra jsontext.Value `json:"extra_content,omitempty"`
}

type completionFunction struct {
	Name        string              `json:"name"`
	Description string              `json:"description,omitempty"`
	Parameters  jsontext.Value      `json:"parameters,omitzero"`
	Arguments   completionArguments `json:"arguments,omitempty"`
}

// completionArguments are JSON in a string. Some servers send the object itself.
type completionArguments string

func (a *completionArguments) UnmarshalJSON(data []byte) error {
	if jsontext.Value(data).Kind() == '{' {
		*a = completionArguments(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(a), lenient)
}

type completionMessage struct {
	Role       Role              `json:"role"`
	Content    completionContent `json:"content"`
	Refusal    string            `json:"refusal,omitempty"`
	ToolCalls  []completionTool  `json:"tool_calls,omitempty"`
	ToolCallID string            `json:"tool_call_id,omitempty"`
	completionReasoning
}

// completionReasoning is not OpenAI's own. Compatible servers use either name for the text.
type completionReasoning struct {
	Reasoning        string `json:"reasoning,omitempty"`
	ReasoningContent string `json:"reasoning_content,omitempty"`
	// Details are OpenRouter's signed or encrypted blocks.
	Details []jsontext.Value `json:"reasoning_details,omitempty"`
}

// completionNative is what a server wants back beside a reply.
type completionNative struct {
	completionReasoning
	// Extra is keyed by the position of the call.
	Extra map[int]jsontext.Value `json:"extra,omitempty"`
}

// completionContent is a string or, where there are images or a cache mark, a list of parts.
type completionContent struct {
	text   string
	images []Image
	// endsCache asks the server to cache the conversation up to here.
	endsCache bool
}

type completionPart struct {
	Type  string `json:"type"`
	Text  string `json:"text,omitempty"`
	Image struct {
		URL string `json:"url"`
	} `json:"image_url,omitzero"`
	CacheControl jsontext.Value `json:"cache_control,omitzero"`
}

func (c completionContent) MarshalJSONTo(enc *jsontext.Encoder) error {
	if c.images == nil && !c.endsCache {
		return enc.WriteToken(jsontext.String(c.text))
	}
	parts := []completionPart{{Type: "text", Text: c.text}}
	if c.endsCache {
		parts[0].CacheControl = jsontext.Value(`{"type":"ephemeral"}`)
	}
	for _, image := range c.images {
		part := completionPart{Type: "image_url"}
		part.Image.URL = image.dataURL()
		parts = append(parts, part)
	}
	return json.MarshalEncode(enc, parts)
}

func (c *completionContent) UnmarshalJSON(data []byte) error {
	if jsontext.Value(data).Kind() != '[' {
		return json.Unmarshal(data, &c.text, lenient)
	}
	var parts []completionPart
	err := json.Unmarshal(data, &parts, lenient)
	for _, part := range parts {
		c.text += part.Text
	}
	return err
}

func completionBody(req Request) completionRequest {
	body := completionRequest{Model: req.Model, ReasoningEffort: req.Effort, Stream: true}
	body.StreamOptions.IncludeUsage = true
	for _, t := range req.Tools {
		body.Tools = append(body.Tools,
			completionTool{Type: "function", Function: completionFunction{Name: t.Name, Description: t.Description, Parameters: t.Schema}})
	}
	if req.TextOnly && len(req.Tools) > 0 {
		body.ToolChoice = "none"
	}
	add := func(m completionMessage) {
		// Some models' templates insist that user and assistant take turns.
		if n := len(body.Messages); n > 0 && m.Role == User && body.Messages[n-1].Role == User {
			body.Messages[n-1].Content.text += "\n\n" + m.Content.text
		} else if m.Role == ToolResult || m.Content.text != "" || m.ToolCalls != nil {
			body.Messages = append(body.Messages, m)
		}
	}
	add(completionMessage{Role: "system", Content: completionContent{text: req.System}})
	var images []Image
	for i, m := range req.Messages {
		add(completionMessageOf(m, req.Model))
		// Only a user can send images, and nothing may come between results.
		images = append(images, m.Images...)
		if images != nil && (i+1 == len(req.Messages) || req.Messages[i+1].Role != ToolResult) {
			add(completionMessage{Role: User, Content: completionContent{text: "These are the images in the tool results above.", images: images}})
			images = nil
		}
	}
	return body
}

func completionMessageOf(m Message, model string) completionMessage {
	var native completionNative
	if m.Native != nil && m.Native.Prefix == model {
		_ = json.Unmarshal(m.Native.Content, &native, lenient) // completionStream.reply wrote it.
	}
	out := completionMessage{
		Role:                m.Role,
		Content:             completionContent{text: m.textWithErrorMark()},
		ToolCallID:          m.CallID,
		completionReasoning: native.completionReasoning,
	}
	for i, call := range m.Calls {
		args, _ := call.Object()
		out.ToolCalls = append(out.ToolCalls, completionTool{ID: call.ID, Type: "function", Extra: native.Extra[i],
			Function: completionFunction{Name: call.validName(), Arguments: completionArguments(args)}})
	}
	return out
}

// needsCacheMarks reports whether a model caches only what a request marks, and
// its server is likely to pass the marks on, as OpenRouter and LiteLLM do.
func (p Provider) needsCacheMarks(model string) bool {
	return p.isAt("openrouter.ai") || !p.Hosted() && mentions(model, "claude", "anthropic/")
}

// markForCache marks the system prompt, which other chats share, and the end of the conversation.
func markForCache(messages []completionMessage) {
	for i := range messages {
		m := &messages[i]
		m.Content.endsCache = m.Content.text != "" && (m.Role == "system" || i == len(messages)-1)
	}
}

func (x *exchange) streamCompletions(ctx context.Context, req Request) (Reply, error) {
	body := completionBody(req)
	// Ollama knows only the older name of the limit on output, which OpenAI's
	// reasoning models refuse, at any address.
	if req.MaxTokens > 0 && !x.provider.Hosted() && x.mayOffer("max_tokens") {
		body.MaxTokens = req.MaxTokens
	} else {
		body.MaxCompletionTokens = req.MaxTokens
	}
	if x.provider.needsCacheMarks(req.Model) && x.mayOffer("cache_control") {
		markForCache(body.Messages)
	}
	data, err := json.Marshal(body, lenient)
	if err != nil {
		return Reply{}, &Error{Message: "encoding the request: " + err.Error()}
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, x.provider.root()+"chat/completions", bytes.NewReader(data))
	if err != nil {
		return Reply{}, &Error{Message: "the provider's base URL is not a URL"}
	}
	post.Header.Set("Content-Type", "application/json")
	post.Header.Set("Accept", "text/event-stream")
	resp, err := x.Do(post)
	if err != nil {
		return Reply{}, err
	}
	defer resp.Body.Close()
	s := completionStream{exchange: x, open: map[int]*completionCall{}}
	err = s.read(wire.NewEventReader(resp.Body, maxEventBytes))
	return s.reply(req.Model), err
}
