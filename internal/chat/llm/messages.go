package llm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	jsonv1 "encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"
	"github.com/go-json-experiment/json"
)

// This file speaks Anthropic's Messages API.

// The API requires a limit on output, which thinking counts against.
const (
	// thinkingMaxTokens is the default. Every current model allows it.
	thinkingMaxTokens = 64_000
	// smallMaxTokens is the default for a small window, or a model that refuses the other.
	smallMaxTokens = 16_384
)

// A signedBlock is a content block of a reply that has thinking, as Native keeps it.
type signedBlock struct {
	Type      string `json:"type"`
	Text      string `json:"text,omitempty"`
	Thinking  string `json:"thinking,omitempty"`
	Signature string `json:"signature,omitempty"`
	// Data belongs to a redacted_thinking block.
	Data string `json:"data,omitempty"`
}

// messagesRequest returns the request, and the prefix that the reply's thinking will be bound to.
//
// Claude refuses a thinking block if the system prompt, the tools or an earlier
// message has changed since it was written. So each is kept with a hash of all
// that preceded it, and is sent back only while that hash is the same.
func (x *exchange) messagesRequest(req Request) (_ anthropic.MessageNewParams, prefix string) {
	params := anthropic.MessageNewParams{Model: req.Model, MaxTokens: int64(cmp.Or(req.MaxTokens, smallMaxTokens))}
	if req.MaxTokens == 0 && x.mayOffer("max_tokens") {
		params.MaxTokens = int64(min(thinkingMaxTokens, max(smallMaxTokens, cmp.Or(req.Window/2, thinkingMaxTokens))))
	}
	if req.Effort != "" {
		params.OutputConfig.Effort = anthropic.OutputConfigEffort(req.Effort)
		if x.mayOffer("adaptive") {
			params.Thinking.OfAdaptive = &anthropic.ThinkingConfigAdaptiveParam{Display: anthropic.ThinkingConfigAdaptiveDisplaySummarized}
		}
	}
	if req.System != "" {
		params.System = []anthropic.TextBlockParam{{Text: req.System, CacheControl: anthropic.NewCacheControlEphemeralParam()}}
	}
	if req.TextOnly && len(req.Tools) > 0 {
		params.ToolChoice.OfNone = &anthropic.ToolChoiceNoneParam{}
	}

	preceding := sha256.New()
	fmt.Fprintf(preceding, "%q %q", req.Model, req.System)
	for _, t := range req.Tools {
		tool := anthropic.ToolParam{Name: t.Name, InputSchema: param.Override[anthropic.ToolInputSchemaParam](jsonv1.RawMessage(t.Schema))}
		if t.Description != "" {
			tool.Description = anthropic.String(t.Description)
		}
		params.Tools = append(params.Tools, anthropic.ToolUnionParam{OfTool: &tool})
		fmt.Fprintf(preceding, "%q %q %q", t.Name, t.Description, []byte(t.Schema))
	}
	var turns []messageTurn
	for _, m := range req.Messages {
		isSigned := m.Native != nil && m.Native.Prefix == hex.EncodeToString(preceding.Sum(nil))
		turns = appendBlocks(turns, m.Role == Assistant, contentBlocks(m, isSigned))
		fmt.Fprintln(preceding, m.Role, isSigned, len(m.Images), m.Calls, len(m.Text), m.Text)
	}
	for i, turn := range turns {
		if control := turn.blocks[len(turn.blocks)-1].GetCacheControl(); i == len(turns)-1 && control != nil {
			*control = anthropic.NewCacheControlEphemeralParam()
		}
		if turn.byAssistant {
			params.Messages = append(params.Messages, anthropic.NewAssistantMessage(turn.blocks...))
		} else {
			params.Messages = append(params.Messages, anthropic.NewUserMessage(turn.blocks...))
		}
	}
	return params, hex.EncodeToString(preceding.Sum(nil))
}

// A messageTurn is the consecutive blocks of one side, which make one message.
type messageTurn struct {
	byAssistant bool
	blocks      []anthropic.ContentBlockParamUnion
}

// appendBlocks adds to the last turn if it can, since the results of one reply's calls must share a message.
func appendBlocks(turns []messageTurn, byAssistant bool, blocks []anthropic.ContentBlockParamUnion) []messageTurn {
	if n := len(turns); n > 0 && turns[n-1].byAssistant == byAssistant {
		turns[n-1].blocks = append(turns[n-1].blocks, blocks...)
	} else if len(blocks) > 0 {
		turns = append(turns, messageTurn{byAssistant: byAssistant, blocks: blocks})
	}
	return turns
}

// contentBlocks writes a message, with its thinking if isSigned says that this is still valid.
func contentBlocks(m Message, isSigned bool) (blocks []anthropic.ContentBlockParamUnion) {
	if m.Role == ToolResult {
		return []anthropic.ContentBlockParamUnion{{OfToolResult: toolResultBlock(m)}}
	}
	var layout []signedBlock
	if !isSigned || json.Unmarshal(m.Native.Content, &layout, lenient) != nil {
		layout = []signedBlock{{Type: "text", Text: m.Text}}
		for range m.Calls {
			layout = append(layout, signedBlock{Type: "tool_use"})
		}
	}
	calls := m.Calls
	for _, b := range layout {
		switch {
		case b.Type == "text" && strings.TrimSpace(b.Text) != "":
			blocks = append(blocks, anthropic.NewTextBlock(b.Text))
		case b.Type == "thinking":
			blocks = append(blocks, anthropic.NewThinkingBlock(b.Signature, b.Thinking))
		case b.Type == "redacted_thinking":
			blocks = append(blocks, anthropic.NewRedactedThinkingBlock(b.Data))
		case b.Type == "tool_use" && len(calls) > 0:
			input, _ := calls[0].Object()
			blocks = append(blocks, anthropic.NewToolUseBlock(validID(calls[0].ID), jsonv1.RawMessage(input), calls[0].validName()))
			calls = calls[1:]
		}
	}
	return blocks
}

// validID adapts the id of a call that another provider's model made.
func validID(id string) string { return notInNames.ReplaceAllString(id, "_") }

func toolResultBlock(m Message) *anthropic.ToolResultBlockParam {
	result := &anthropic.ToolResultBlockParam{ToolUseID: validID(m.CallID)}
	if strings.TrimSpace(m.Text) != "" {
		result.Content = append(result.Content, anthropic.ToolResultBlockParamContentUnion{OfText: &anthropic.TextBlockParam{Text: m.Text}})
	}
	if m.IsError {
		result.IsError = anthropic.Bool(true)
		return result // An error may hold only text.
	}
	for _, image := range m.Images {
		block := anthropic.NewImageBlockBase64(image.MediaType, image.Data)
		result.Content = append(result.Content, anthropic.ToolResultBlockParamContentUnion{OfImage: block.OfImage})
	}
	return result
}

func (x *exchange) streamMessages(ctx context.Context, req Request) (Reply, error) {
	// Unlike the SDK's client, a service by itself reads nothing from the environment.
	service := anthropic.NewMessageService(
		option.WithBaseURL(x.provider.root()), option.WithHTTPClient(x), option.WithMaxRetries(0), option.WithoutOpenTelemetry())
	params, prefix := x.messagesRequest(req)
	events := service.NewStreaming(ctx, params)
	defer events.Close()
	s := messageStream{exchange: x, byIndex: map[int64]*growingBlock{}}
	for events.Next() {
		event := events.Current()
		if err := s.add(&event); err != nil || event.Type == "message_stop" {
			return s.reply(prefix), err
		}
	}
	if failure, ok := errors.AsType[*anthropic.Error](events.Err()); ok {
		return s.reply(prefix), parseError(0, []byte(failure.RawJSON()))
	}
	return s.reply(prefix), cmp.Or(events.Err(), errUnfinished)
}

// A messageStream puts a reply together from its events. The SDK's own
// accumulator copies a block's whole text for each token that it adds.
type messageStream struct {
	*exchange
	blocks  []*growingBlock
	byIndex map[int64]*growingBlock
	ending  Reply
}

// A growingBlock is a content block with the deltas that have arrived for it.
type growingBlock struct {
	signedBlock
	call Call
	body strings.Builder
}

func (s *messageStream) add(e *anthropic.MessageStreamEventUnion) error {
	switch e.Type {
	case "message_start":
		s.ending.Usage.updateFromMessages([]byte(e.Message.Usage.RawJSON()))
	case "content_block_start":
		start := &e.ContentBlock
		b := &growingBlock{
			signedBlock: signedBlock{Type: start.Type, Text: start.Text, Thinking: start.Thinking, Signature: start.Signature, Data: start.Data},
			call:        Call{ID: start.ID, Name: start.Name, Arguments: start.JSON.Input.Raw()},
		}
		s.blocks = append(s.blocks, b)
		s.byIndex[e.Index] = b
		if start.Text != "" {
			s.onText(start.Text)
		}
		return s.count(len(start.RawJSON()))
	case "content_block_delta":
		b := s.byIndex[e.Index]
		if b == nil {
			return errors.New("a delta arrived before its block")
		}
		delta := cmp.Or(e.Delta.Text, e.Delta.PartialJSON, e.Delta.Thinking)
		b.body.WriteString(delta)
		b.Signature += e.Delta.Signature
		if e.Delta.Text != "" {
			s.onText(e.Delta.Text)
		}
		return s.count(len(delta))
	case "message_delta":
		s.ending.Usage.updateFromMessages([]byte(e.Usage.RawJSON()))
		switch e.Delta.StopReason {
		case anthropic.StopReasonMaxTokens, anthropic.StopReasonModelContextWindowExceeded:
			s.ending.Stop = Truncated
		case anthropic.StopReasonRefusal:
			s.ending.Stop = Refused
		}
		if details := e.Delta.StopDetails; details.Type != "" {
			s.ending.StopDetails = &StopDetails{Type: string(details.Type), Category: string(details.Category), Explanation: details.Explanation}
		}
	}
	return nil
}

func (s *messageStream) reply(prefix string) Reply {
	reply := s.ending
	var (
		layout         []signedBlock
		text, thinking []string
		isSigned       bool
	)
	for _, b := range s.blocks {
		block := b.signedBlock
		switch block.Type {
		case "text":
			block.Text += b.body.String()
			text = append(text, block.Text)
		case "tool_use":
			b.call.Arguments = cmp.Or(b.body.String(), b.call.Arguments)
			reply.Calls = append(reply.Calls, b.call)
		case "thinking":
			block.Thinking += b.body.String()
			thinking = append(thinking, block.Thinking)
			if block.Signature == "" {
				continue
			}
			isSigned = true
		case "redacted_thinking":
			isSigned = true
		}
		layout = append(layout, block)
	}
	reply.Text = strings.Join(text, "")
	reply.Thinking = strings.TrimSpace(strings.Join(thinking, "\n\n"))
	if isSigned && (strings.TrimSpace(reply.Text) != "" || reply.Calls != nil) {
		reply.Native = newNative(prefix, layout)
	}
	return reply
}
