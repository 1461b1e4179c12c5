package llm_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/chat/llm/llmtest"
)

func mustStream(t *testing.T, p llm.Provider, req llm.Request) llm.Reply {
	t.Helper()
	reply, err := p.Stream(t.Context(), req, discard)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %s", text, part)
		}
	}
}

func TestTheAddressChoosesTheAPI(t *testing.T) {
	for p, want := range map[llm.Provider]bool{
		{Type: llm.OpenAI}: true,
		{Type: llm.OpenAI, BaseURL: "https://eu.api.openai.com/v1/"}:             true,
		{Type: llm.OpenAI, API: llm.ChatCompletions}:                             false,
		{Type: llm.OpenAI, BaseURL: "https://api.openai.com.example/v1"}:         false,
		{Type: llm.OpenAI, BaseURL: "http://127.0.0.1:1/v1"}:                     false,
		{Type: llm.OpenAI, BaseURL: "http://127.0.0.1:1/v1", API: llm.Responses}: true,
		{Type: llm.Anthropic}: false,
	} {
		if p.UsesResponses() != want {
			t.Errorf("%+v: UsesResponses is not %v", p, want)
		}
	}
}

func TestEffortAndThinking(t *testing.T) {
	eachType(t, func(t *testing.T, kind string) {
		var sent string
		p := provider(t, kind, func(r llmtest.Request) llmtest.Reply {
			sent = r.Body
			return llmtest.Reply{Text: "hi", Thinking: true}
		})
		req := hello()
		mustStream(t, p, req)
		if strings.Contains(sent, "effort") || strings.Contains(sent, "adaptive") || strings.Contains(sent, "summary") {
			t.Errorf("a model without an effort was sent %s", sent)
		}
		req.Effort = "high"
		reply := mustStream(t, p, req)
		contains(t, sent, map[string][]string{
			llm.Anthropic: {`"output_config":{"effort":"high"}`, `"type":"adaptive"`, `"display":"summarized"`, `"max_tokens":64000`},
			llm.Responses: {`"effort":"high"`, `"summary":"auto"`, `"include":["reasoning.encrypted_content"]`},
			llm.OpenAI:    {`"reasoning_effort":"high"`},
		}[kind]...)
		if kind != llm.OpenAI && (reply.Thinking != llmtest.Thought || reply.Usage.CacheWrite != 1) {
			t.Errorf("reply = %+v", reply)
		}
	})
}

func TestWhatIsOptionalIsLeftOutOnceRefused(t *testing.T) {
	for _, c := range []struct{ kind, member, refusal string }{
		{llm.Anthropic, `"max_tokens":64000`, "max_tokens: 64000 > 32000, which is the maximum allowed number of output tokens"},
		{llm.Anthropic, "adaptive", "adaptive thinking is not supported on this model"},
		{llm.Responses, `"summary"`, "Your organization must be verified to generate reasoning summaries."},
	} {
		requests := 0
		req := hello()
		req.Effort = "low"
		mustStream(t, provider(t, c.kind, func(r llmtest.Request) llmtest.Reply {
			requests++
			if strings.Contains(r.Body, c.member) {
				return llmtest.Reply{Status: 400, Text: c.refusal}
			}
			return llmtest.Reply{Text: "hi"}
		}), req)
		if requests != 2 {
			t.Errorf("%s took %d requests", c.member, requests)
		}
	}
}

func TestNothingIsReadFromTheEnvironment(t *testing.T) {
	for _, name := range []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"} {
		t.Setenv(name, "from-the-environment")
	}
	requests := 0
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests++
		if header := fmt.Sprint(r.Header); strings.Contains(header, "from-the-environment") || strings.Contains(header, "Bearer") {
			t.Errorf("%s got %s", r.URL, header)
		}
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer server.Close()
	for _, p := range []llm.Provider{{Type: llm.Anthropic}, {Type: llm.OpenAI, API: llm.Responses}} {
		p.BaseURL, requests = server.URL, 0
		if _, err := p.Stream(t.Context(), hello(), discard); err == nil || requests != 1 {
			t.Errorf("%s: %v after %d requests", p.Type, err, requests)
		}
	}
}

func TestThinkingAfterAnEditIsNotSentBack(t *testing.T) {
	var signed []bool
	p := provider(t, llm.Anthropic, func(r llmtest.Request) llmtest.Reply {
		signed = nil
		for _, m := range r.Messages {
			if m.Role == "assistant" {
				signed = append(signed, m.Signed)
			}
		}
		return llmtest.Reply{Thinking: true, Calls: []llmtest.Call{{Name: "shot", Arguments: "{}"}}}
	})
	req := hello()
	step := func() {
		reply := mustStream(t, p, req)
		result := llm.Message{Role: llm.ToolResult, CallID: reply.Calls[0].ID, Text: "[image]", Images: []llm.Image{{MediaType: "image/png", Data: "AAAA"}}}
		req.Messages = append(req.Messages, reply.Message, result)
	}
	step()
	step()
	req.Messages[2].Images = nil
	step()
	step()
	if !slices.Equal(signed, []bool{true, false, true}) {
		t.Errorf("the replies came back with thinking: %v", signed)
	}
}

func TestArgumentNamesAreMappedThereAndBack(t *testing.T) {
	const written, real = `{"filter_2":"a","filter":"b","page_size":9007199254740993}`, `{"$filter":"a","filter":"b","page[size]":9007199254740993}`
	eachType(t, func(t *testing.T, kind string) {
		var seen llmtest.Request
		p := provider(t, kind, func(r llmtest.Request) llmtest.Reply {
			seen = r
			return llmtest.Reply{Thinking: true, Calls: []llmtest.Call{{Name: "list", Arguments: written}}}
		})
		req := hello()
		req.Tools = []llm.Tool{llm.NewTool("list", "", []byte(`{"type":"object","required":["$filter"],`+
			`"properties":{"$filter":{},"filter":{},"page[size]":{},"":true,"`+strings.Repeat("é", 70)+`":{}}}`))}
		reply := mustStream(t, p, req)
		contains(t, seen.Body, `"required":["filter_2"]`)
		req.Messages = append(req.Messages, reply.Message, llm.Message{Role: llm.ToolResult, CallID: reply.Calls[0].ID, Text: "ok"})
		mustStream(t, p, req)
		if got, back := req.Messages[1].Calls[0].Arguments, seen.Messages[1].Calls[0].Arguments; got != real || back != written {
			t.Errorf("the tool gets %s, and the model is reminded of %s", got, back)
		}
	})
}

func TestWhatARefusalIsAbout(t *testing.T) {
	tools := []llm.Tool{{Name: "workspace_exec"}, {Name: "a__image"}, {Name: "b__list"}}
	for message, want := range map[string]string{
		"messages.2.content.0.tool_result.content.1.image.source.base64: image exceeds 5 MB maximum": "images",
		"Invalid content type. image_url is only supported by certain models.":                       "images",
		"qwen3 is not a multimodal model":                                                            "images",
		"Your credit balance is too low":                                                             "",
		"The model `gpt-image-2` does not support tools":                                             "",
		"messages.1.content.0: Invalid `signature` in `thinking` block.":                             "reasoning",
		"The encrypted content for item rs_1 could not be verified.":                                 "reasoning",
		"tools.1.custom.input_schema: JSON schema is invalid at properties.image":                    "a__image",
		"Invalid schema for function 'b__list': 'x' is not valid":                                    "b__list",
		"GenerateContentRequest.tools[0].function_declarations[2].parameters: unknown name":          "b__list",
		"JSON schema conversion failed: Unrecognized schema":                                         "a__image b__list",
	} {
		failure := &llm.Error{Status: 400, Message: message}
		got := failure.RefusedTools(tools)
		if failure.IsAboutImages() {
			got = append(got, "images")
		}
		if failure.IsAboutReasoning() {
			got = append(got, "reasoning")
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", message, got, want)
		}
	}
}

func TestReasoningDetailsGoBackWhole(t *testing.T) {
	detail := func(members string) string { return `"delta":{"reasoning_details":[{` + members + `}]}` }
	p, sent := compatible(t,
		detail(`"type":"reasoning.text","text":"Let ","signature":"","index":0`),
		detail(`"type":"reasoning.text","text":"me.","index":0`),
		detail(`"type":"reasoning.text","signature":"c2ln","format":"anthropic-claude-v1","index":0`),
		detail(`"type":"reasoning.encrypted","data":"AAAA","index":0`),
		`"delta":{"content":"hi"},"finish_reason":"stop"`,
		`{"choices":[],"usage":{"prompt_tokens":10,"completion_tokens":1,"prompt_tokens_details":{"cached_tokens":3,"cache_write_tokens":5}}}`)
	req := hello()
	reply := mustStream(t, p, req)
	if reply.Thinking != "Let me." || reply.Usage != (llm.Usage{Input: 2, Output: 1, CacheRead: 3, CacheWrite: 5}) {
		t.Errorf("reply = %+v", reply)
	}
	req.Messages = append(req.Messages, reply.Message, req.Messages[0])
	mustStream(t, p, req)
	contains(t, *sent, `"reasoning_details":[{"type":"reasoning.text","index":0,"signature":"c2ln","format":"anthropic-claude-v1","text":"Let me."},`+
		`{"type":"reasoning.encrypted","data":"AAAA","index":0}]`)
}

func TestCacheMarksGoOnlyWhereTheyAreUnderstood(t *testing.T) {
	p, sent := compatible(t, `"finish_reason":"stop"`)
	for model, want := range map[string]int{"anthropic/claude-opus-5": 2, "qwen3-coder": 0} {
		req := hello()
		req.Model = model
		mustStream(t, p, req)
		if got := strings.Count(*sent, `"cache_control":{"type":"ephemeral"}`); got != want {
			t.Errorf("%s was sent %s", model, *sent)
		}
	}
}

func TestAReplyThatNeverEndsIsCut(t *testing.T) {
	eachType(t, func(t *testing.T, kind string) {
		req := hello()
		req.Limits.Bytes = 1000
		reply := mustStream(t, provider(t, kind, func(llmtest.Request) llmtest.Reply { return llmtest.Reply{Text: "and so on, ", Endless: true} }), req)
		if reply.Stop != llm.TooLarge || len(reply.Text) < 900 || len(reply.Text) > 1100 || reply.Usage.Output < 300 {
			t.Errorf("got %d bytes, stop %d and %+v", len(reply.Text), reply.Stop, reply.Usage)
		}

		req.Limits = llm.ReplyLimits{Time: time.Millisecond}
		reply = mustStream(t, provider(t, kind, func(llmtest.Request) llmtest.Reply { return llmtest.Reply{Hang: true} }), req)
		if reply.Stop != llm.TooSlow {
			t.Errorf("stop = %d", reply.Stop)
		}
	})
}

func TestCacheWritesOfCompatibleServers(t *testing.T) {
	for server, usage := range map[string]string{
		"OpenRouter": `"prompt_tokens_details":{"cached_tokens":60,"cache_write_tokens":30}`,
		"LiteLLM":    `"prompt_tokens_details":{"cached_tokens":60},"cache_creation_input_tokens":30`,
	} {
		p, _ := compatible(t, `"delta":{"content":"hi"},"finish_reason":"stop"`, `{"usage":{"prompt_tokens":100,"completion_tokens":1,`+usage+`}}`)
		if got := mustStream(t, p, hello()).Usage; got != (llm.Usage{Input: 10, Output: 1, CacheRead: 60, CacheWrite: 30}) {
			t.Errorf("%s: usage = %+v", server, got)
		}
	}
}

func TestFailedResponses(t *testing.T) {
	for event, want := range map[string]llm.Error{
		`{"type":"response.failed","response":{"error":{"code":"server_error","message":"oops"}}}`:           {Message: "oops", Temporary: true},
		`{"type":"response.failed","response":{"error":{"code":"context_length_exceeded","message":"big"}}}`: {Message: "big", TooLong: true},
		`{"type":"response.failed","response":{"error":{"code":"bio_policy","message":"no"}}}`:               {Message: "no"},
		`{"type":"response.failed","response":{"error":{"code":"image_too_large","message":"no"}}}`:          {Message: "no"},
		`{"type":"error","code":"invalid_prompt","message":"no","param":null}`:                               {Message: "no"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, "data: "+event)
		}))
		_, err := llm.Provider{Type: llm.OpenAI, API: llm.Responses, BaseURL: server.URL}.Stream(t.Context(), hello(), discard)
		if got, ok := errors.AsType[*llm.Error](err); !ok || *got != want {
			t.Errorf("%s: got %#v", event, err)
		}
		server.Close()
	}
}
