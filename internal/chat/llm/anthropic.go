package llm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// anthropicMaxTokens is the default for a member that the API requires.
const anthropicMaxTokens = 16384

type anthropicRequest struct {
	Model      string             `json:"model"`
	MaxTokens  int                `json:"max_tokens"`
	Stream     bool               `json:"stream"`
	Tools      []anthropicTool    `json:"tools,omitempty"`
	ToolChoice *typed             `json:"tool_choice,omitempty"`
	System     []anthropicBlock   `json:"system,omitempty"`
	Messages   []anthropicMessage `json:"messages"`
}

type typed struct {
	Type string `json:"type"`
}

type anthropicTool struct {
	Name        string         `json:"name"`
	Description string         `json:"description,omitempty"`
	InputSchema jsontext.Value `json:"input_schema"`
}

type anthropicMessage struct {
	Role    Role             `json:"role"`
	Content []anthropicBlock `json:"content"`
}

type anthropicBlock struct {
	Type string `json:"type"`
	Text string `json:"text,omitempty"`

	// These belong to a tool_use block.
	ID    string         `json:"id,omitempty"`
	Name  string         `json:"name,omitempty"`
	Input jsontext.Value `json:"input,omitzero"`

	// These belong to a tool_result block.
	ToolUseID string `json:"tool_use_id,omitempty"`
	// Content is a string or, if there are images, a list of blocks.
	Content any  `json:"content,omitempty"`
	IsError bool `json:"is_error,omitzero"`

	// Source belongs to an image block.
	Source *anthropicImage `json:"source,omitempty"`

	// A thinking block must have Thinking even when it is empty.
	Thinking  *string `json:"thinking,omitzero"`
	Signature string  `json:"signature,omitempty"`
	// Data belongs to a redacted_thinking block.
	Data string `json:"data,omitempty"`

	CacheControl *typed `json:"cache_control,omitempty"`
}

type anthropicImage struct {
	Type string `json:"type"`
	Image
}

type anthropicUsage struct {
	Input      int64 `json:"input_tokens"`
	Output     int64 `json:"output_tokens"`
	CacheRead  int64 `json:"cache_read_input_tokens"`
	CacheWrite int64 `json:"cache_creation_input_tokens"`
}

type anthropicEvent struct {
	Type    string `json:"type"`
	Message struct {
		Usage anthropicUsage `json:"usage"`
	} `json:"message"`
	Index int            `json:"index"`
	Block anthropicBlock `json:"content_block"`
	Delta struct {
		Text        string `json:"text"`
		PartialJSON string `json:"partial_json"`
		Thinking    string `json:"thinking"`
		Signature   string `json:"signature"`
		StopReason  string `json:"stop_reason"`
	} `json:"delta"`
	Usage anthropicUsage `json:"usage"`
}

// prefix identifies what signed reasoning depends on. The messages after the
// first need no part in it, because a conversation only grows at its end.
func (r Request) prefix() string {
	h := sha256.New()
	fmt.Fprint(h, r.Model, "\x00", r.System, "\x00")
	for _, t := range r.Tools {
		fmt.Fprintf(h, "%s\x00%s\x00%s\x00", t.Name, t.Description, []byte(t.Schema))
	}
	if len(r.Messages) > 0 {
		fmt.Fprint(h, r.Messages[0].Text)
	}
	return hex.EncodeToString(h.Sum(nil)[:12])
}

func anthropicBody(req Request, prefix string) anthropicRequest {
	cache := &typed{Type: "ephemeral"}
	body := anthropicRequest{Model: req.Model, MaxTokens: cmp.Or(req.MaxTokens, anthropicMaxTokens), Stream: true}
	for _, t := range req.Tools {
		body.Tools = append(body.Tools, anthropicTool{Name: t.Name, Description: t.Description, InputSchema: t.Schema})
	}
	if req.TextOnly && len(req.Tools) > 0 {
		body.ToolChoice = &typed{Type: "none"}
	}
	if req.System != "" {
		body.System = []anthropicBlock{{Type: "text", Text: req.System, CacheControl: cache}}
	}
	for _, m := range req.Messages {
		role, blocks := User, anthropicBlocks(m, prefix)
		if m.Role == Assistant {
			role = Assistant
		}
		// The results of one reply's calls must share a message.
		if n := len(body.Messages); n > 0 && body.Messages[n-1].Role == role {
			body.Messages[n-1].Content = append(body.Messages[n-1].Content, blocks...)
		} else if len(blocks) > 0 {
			body.Messages = append(body.Messages, anthropicMessage{Role: role, Content: blocks})
		}
	}
	if n := len(body.Messages); n > 0 {
		last := body.Messages[n-1].Content
		last[len(last)-1].CacheControl = cache
	}
	return body
}

func anthropicBlocks(m Message, prefix string) (blocks []anthropicBlock) {
	if m.Role == ToolResult {
		return []anthropicBlock{anthropicResult(m)}
	}
	if m.Native != nil && m.Native.Prefix == prefix {
		var native []anthropicBlock
		if json.Unmarshal(m.Native.Content, &native, lenient) == nil {
			return native
		}
	}
	if strings.TrimSpace(m.Text) != "" {
		blocks = append(blocks, anthropicBlock{Type: "text", Text: m.Text})
	}
	for _, call := range m.Calls {
		input, _ := call.Object()
		blocks = append(blocks, anthropicBlock{Type: "tool_use", ID: call.ID, Name: call.validName(), Input: input})
	}
	return blocks
}

func anthropicResult(m Message) anthropicBlock {
	result := anthropicBlock{Type: "tool_result", ToolUseID: m.CallID, Content: m.Text, IsError: m.IsError}
	if m.Images == nil || m.IsError { // An error may hold only text.
		return result
	}
	var blocks []anthropicBlock
	if strings.TrimSpace(m.Text) != "" {
		blocks = append(blocks, anthropicBlock{Type: "text", Text: m.Text})
	}
	for _, image := range m.Images {
		blocks = append(blocks, anthropicBlock{Type: "image", Source: &anthropicImage{Type: "base64", Image: image}})
	}
	result.Content = blocks
	return result
}

// A growingBlock is a content block with the deltas that have arrived for it.
type growingBlock struct {
	anthropicBlock
	index int
	body  []byte
}

func (p Provider) streamAnthropic(ctx context.Context, req Request, onText func(string)) (reply Reply, err error) {
	base := strings.TrimSuffix(strings.TrimRight(cmp.Or(p.BaseURL, anthropicURL), "/"), "/v1")
	header := http.Header{"Anthropic-Version": {"2023-06-01"}}
	if p.Key != "" {
		header.Set("X-Api-Key", p.Key)
	}
	prefix := req.prefix()
	var blocks []growingBlock
	err = p.post(ctx, base+"/v1/messages", header, anthropicBody(req, prefix), func(data []byte) error {
		var e anthropicEvent
		if err := json.Unmarshal(data, &e, lenient); err != nil {
			return err
		}
		switch e.Type {
		case "message_start":
			reply.Usage = Usage(e.Message.Usage)
		case "content_block_start":
			blocks = append(blocks, growingBlock{anthropicBlock: e.Block, index: e.Index})
			if e.Block.Text != "" {
				onText(e.Block.Text)
			}
		case "content_block_delta":
			i := slices.IndexFunc(blocks, func(b growingBlock) bool { return b.index == e.Index })
			if i < 0 {
				return errors.New("a delta arrived before its block")
			}
			b := &blocks[i]
			b.body = append(b.body, cmp.Or(e.Delta.Text, e.Delta.PartialJSON, e.Delta.Thinking)...)
			b.Signature += e.Delta.Signature
			if e.Delta.Text != "" {
				onText(e.Delta.Text)
			}
		case "message_delta":
			// Its counts are cumulative, and it may leave out those of the input.
			u, was := e.Usage, reply.Usage
			reply.Usage = Usage{
				Input:      cmp.Or(u.Input, was.Input),
				Output:     u.Output,
				CacheRead:  cmp.Or(u.CacheRead, was.CacheRead),
				CacheWrite: cmp.Or(u.CacheWrite, was.CacheWrite),
			}
			switch e.Delta.StopReason {
			case "max_tokens", "model_context_window_exceeded":
				reply.Stop = Truncated
			case "refusal":
				reply.Stop = Refused
			}
		case "message_stop":
			return errDone
		case "error":
			return parseError(0, data)
		}
		return nil
	})
	reply.Message = anthropicReply(blocks, prefix)
	return reply, err
}

func anthropicReply(blocks []growingBlock, prefix string) (m Message) {
	var native []anthropicBlock
	signed := false
	for _, b := range blocks {
		switch body := string(b.body); b.Type {
		case "text":
			b.Text += body
			m.Text += b.Text
			if strings.TrimSpace(b.Text) == "" {
				continue
			}
		case "tool_use":
			call := Call{ID: b.ID, Name: b.Name, Arguments: cmp.Or(body, string(b.Input))}
			m.Calls = append(m.Calls, call)
			b.Name = call.validName()
			b.Input, _ = call.Object()
		case "thinking":
			if b.Signature == "" {
				continue
			}
			b.Thinking, signed = &body, true
		case "redacted_thinking":
			signed = true
		default:
			continue
		}
		native = append(native, b.anthropicBlock)
	}
	if signed && (strings.TrimSpace(m.Text) != "" || m.Calls != nil) {
		if content, err := json.Marshal(native, lenient); err == nil {
			m.Native = &Native{Prefix: prefix, Content: content}
		}
	}
	return m
}
