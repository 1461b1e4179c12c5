package chat

import (
	"fmt"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/store"
)

// A provider that refuses one part of a request would refuse every later request
// too, since the conversation only grows. So that part is left out from then on,
// but only if the refusal says that it is the cause.

// remedyFor returns the edit that takes the cause of a failure out of the chat's
// requests, or nil if there is none. Each remedy can apply only a few times.
func (t *loopTurn) remedyFor(failure *llm.Error, req llm.Request) func(*store.ChatEdit) {
	if failure == nil {
		return nil
	}
	hasImages := slices.ContainsFunc(req.Messages, func(m llm.Message) bool { return m.Images != nil })
	hasReasoning := slices.ContainsFunc(req.Messages, func(m llm.Message) bool { return m.Native != nil })
	switch {
	case hasReasoning && failure.IsAboutReasoning():
		return func(e *store.ChatEdit) {
			e.Append(RoleNotice, fmt.Sprintf("The provider refused the model's earlier reasoning (%v), so it goes on without that.", failure), nil)
			e.ReasoningFrom = e.LastMessage
		}
	case hasImages && failure.IsAboutImages():
		return func(e *store.ChatEdit) {
			e.Append(RoleNotice, fmt.Sprintf("The model refused a request with images (%v), so it goes on without them.", failure), nil)
			e.ImagesFrom = e.LastMessage
		}
	}
	refused := failure.RefusedTools(req.Tools)
	if len(refused) > 1 {
		// The provider did not say which tool it means. That is no reason to take them all away.
		refused = slices.DeleteFunc(refused, func(name string) bool { return t.chat.RefusedTools[name] > 0 })
	}
	if len(refused) == 0 {
		return nil
	}
	return func(e *store.ChatEdit) {
		remedy := "The model is now given the arguments in words."
		if e.RefusedTools[refused[0]] > 0 {
			remedy = "The chat goes on without that tool."
		}
		names := headline(strings.Join(refused, ", "), 200)
		e.Append(RoleNotice, fmt.Sprintf("The provider refused the definition of %s (%v). %s", names, failure, remedy), nil)
		if e.RefusedTools == nil {
			e.RefusedTools = map[string]int{}
		}
		for _, name := range refused {
			e.RefusedTools[name]++
		}
	}
}

// offeredTools returns the turn's tools, with a looser schema for those that the
// provider has refused once, and without those that it has refused twice.
func (t *loopTurn) offeredTools() []llm.Tool {
	var tools []llm.Tool
	for _, tool := range t.tools {
		switch t.chat.RefusedTools[tool.Name] {
		case 0:
			tools = append(tools, tool)
		case 1:
			tools = append(tools, tool.Loosened())
		}
	}
	return tools
}
