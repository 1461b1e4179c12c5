package llm

import (
	"cmp"
	"context"
	jsonv1 "encoding/json"
	"errors"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/openai/openai-go/v3/responses"
	"github.com/openai/openai-go/v3/shared"

	"github.com/patchbay/patchbay/internal/base/wire"
)

// This file speaks OpenAI's Responses API. The provider stores nothing, so each
// request has the whole conversation, with the model's reasoning in encrypted form.

// responsesPrefix binds a reply's output items to the model that can read them.
func responsesPrefix(model string) string { return Responses + " " + model }

func (x *exchange) responsesRequest(req Request) responses.ResponseNewParams {
	params := responses.ResponseNewParams{Model: req.Model, Store: param.NewOpt(false)}
	if x.mayOffer("include") {
		params.Include = []responses.ResponseIncludable{responses.ResponseIncludableReasoningEncryptedContent}
	}
	if req.System != "" {
		params.Instructions = param.NewOpt(req.System)
	}
	if req.MaxTokens > 0 {
		params.MaxOutputTokens = param.NewOpt(int64(req.MaxTokens))
	}
	params.Reasoning.Effort = shared.ReasoningEffort(req.Effort)
	// A refusal speaks of "reasoning.summary" or of "reasoning summaries".
	if req.Effort != "" && req.Effort != "none" && x.mayOffer("summar") {
		params.Reasoning.Summary = shared.ReasoningSummaryAuto
	}
	for _, t := range req.Tools {
		// Without "strict": false, the API would make every optional argument required.
		tool := responses.FunctionToolParam{Name: t.Name, Description: param.NewOpt(t.Description), Strict: param.NewOpt(false)}
		tool.SetExtraFields(map[string]any{"parameters": jsonv1.RawMessage(t.Schema)})
		params.Tools = append(params.Tools, responses.ToolUnionParam{OfFunction: &tool})
	}
	if req.TextOnly && len(req.Tools) > 0 {
		params.ToolChoice.OfToolChoiceMode = param.NewOpt(responses.ToolChoiceOptionsNone)
	}
	for _, m := range req.Messages {
		params.Input.OfInputItemList = append(params.Input.OfInputItemList, inputItems(m, req.Model)...)
	}
	return params
}

func inputItems(m Message, model string) (items []responses.ResponseInputItemUnionParam) {
	if m.Role == ToolResult {
		return []responses.ResponseInputItemUnionParam{callOutputItem(m)}
	}
	var output []wire.Raw
	if m.Native == nil || m.Native.Prefix != responsesPrefix(model) || json.Unmarshal(m.Native.Content, &output, lenient) != nil {
		output = nil
		if m.Text != "" {
			items = append(items, responses.ResponseInputItemParamOfMessage(m.Text, responses.EasyInputMessageRole(m.Role)))
		}
	}
	calls := m.Calls
	nextCall := func() responses.ResponseInputItemUnionParam {
		call := calls[0]
		calls = calls[1:]
		args, _ := call.Object()
		return responses.ResponseInputItemParamOfFunctionCall(string(args), call.ID, call.validName())
	}
	// The model's own items go back as they came, which keeps their order and each message's phase.
	for _, raw := range output {
		item := param.Override[responses.ResponseInputItemUnionParam](jsonv1.RawMessage(raw))
		if wire.String(wire.Get(raw, "type")) == "function_call" && len(calls) > 0 {
			item = nextCall()
			if id := wire.String(wire.Get(raw, "id")); id != "" {
				item.OfFunctionCall.ID = param.NewOpt(id)
			}
		}
		items = append(items, item)
	}
	for len(calls) > 0 {
		items = append(items, nextCall())
	}
	return items
}

func callOutputItem(m Message) responses.ResponseInputItemUnionParam {
	item := responses.ResponseInputItemParamOfFunctionCallOutput(m.textWithErrorMark())
	if m.Images != nil {
		parts := responses.ResponseFunctionCallOutputItemListParam{{OfInputText: &responses.ResponseInputTextContentParam{Text: m.textWithErrorMark()}}}
		for _, image := range m.Images {
			content := &responses.ResponseInputImageContentParam{ImageURL: param.NewOpt(image.dataURL())}
			parts = append(parts, responses.ResponseFunctionCallOutputItemUnionParam{OfInputImage: content})
		}
		item = responses.ResponseInputItemParamOfFunctionCallOutput(parts)
	}
	item.OfFunctionCallOutput.CallID = param.NewOpt(m.CallID)
	return item
}

func (x *exchange) streamResponses(ctx context.Context, req Request) (Reply, error) {
	// Unlike the SDK's client, a service by itself reads nothing from the environment.
	service := responses.NewResponseService(option.WithBaseURL(x.provider.root()), option.WithHTTPClient(x), option.WithMaxRetries(0))
	events := service.NewStreaming(ctx, x.responsesRequest(req))
	defer events.Close()
	s := responseStream{exchange: x}
	for events.Next() {
		event := events.Current()
		if isLast, err := s.add(&event); err != nil || isLast {
			return s.reply(req.Model), err
		}
	}
	if failure, ok := errors.AsType[*ssestream.StreamError](events.Err()); ok {
		return s.reply(req.Model), parseError(0, failure.Event.Data)
	}
	return s.reply(req.Model), cmp.Or(events.Err(), errUnfinished)
}

// A responseStream puts a reply together from its events.
type responseStream struct {
	*exchange
	items []responses.ResponseOutputItemUnion
	// arriving is the text of a message that is not among the items yet.
	arriving strings.Builder
	ending   Reply
}

func (s *responseStream) add(e *responses.ResponseStreamEventUnion) (isLast bool, err error) {
	switch e.Type {
	case "response.output_text.delta", "response.refusal.delta":
		s.arriving.WriteString(e.Delta)
		s.onText(e.Delta)
	case "response.output_item.done":
		s.items = append(s.items, e.Item)
		s.arriving.Reset()
	case "response.completed", "response.incomplete":
		s.ending.Usage = usageFromOpenAI([]byte(e.Response.Usage.RawJSON()))
		if s.items == nil {
			s.items = e.Response.Output
			s.arriving.Reset()
		}
		if reason := e.Response.IncompleteDetails.Reason; reason == "content_filter" {
			s.ending.Stop = Refused
		} else if e.Type == "response.incomplete" {
			s.ending.Stop = Truncated
		}
		return true, nil
	case "response.failed":
		s.ending.Usage = usageFromOpenAI([]byte(e.Response.Usage.RawJSON()))
		return true, parseError(0, []byte(cmp.Or(e.Response.Error.RawJSON(), "the response failed")))
	case "error":
		return true, parseError(0, []byte(e.RawJSON()))
	}
	return false, s.count(len(e.Delta))
}

func (s *responseStream) reply(model string) Reply {
	reply := s.ending
	var (
		output         []wire.Raw
		text, thinking []string
	)
	// The provider refuses reasoning that it can neither read nor look up, and the items that followed it.
	canSendBack := reply.Stop == Finished && s.arriving.Len() == 0
	for _, item := range s.items {
		switch item.Type {
		case "message":
			var message string
			for _, part := range item.Content {
				message += part.Text + part.Refusal
			}
			text = append(text, message)
		case "function_call":
			reply.Calls = append(reply.Calls, Call{ID: item.CallID, Name: item.Name, Arguments: item.Arguments.OfString})
		case "reasoning":
			for _, part := range item.Summary {
				thinking = append(thinking, part.Text)
			}
			for _, part := range item.Content {
				thinking = append(thinking, part.Text)
			}
			canSendBack = canSendBack && (item.EncryptedContent != "" || len(item.Content) > 0)
		default:
			continue
		}
		output = append(output, wire.Raw(item.RawJSON()))
	}
	if s.arriving.Len() > 0 {
		text = append(text, s.arriving.String())
	}
	reply.Text = strings.Join(text, "\n\n")
	reply.Thinking = strings.TrimSpace(strings.Join(thinking, "\n\n"))
	if canSendBack && (strings.TrimSpace(reply.Text) != "" || reply.Calls != nil) {
		reply.Native = newNative(responsesPrefix(model), output)
	}
	return reply
}
