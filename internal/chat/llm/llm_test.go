package llm_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/chat/llm/llmtest"
)

func eachType(t *testing.T, test func(t *testing.T, kind string)) {
	for _, kind := range []string{llm.Anthropic, llm.OpenAI, llm.Responses} {
		t.Run(kind, func(t *testing.T) { test(t, kind) })
	}
}

func provider(tb testing.TB, kind string, script func(llmtest.Request) llmtest.Reply) llm.Provider {
	p := llm.Provider{Type: kind, BaseURL: llmtest.New(tb, script).URL, Key: llmtest.Key}
	if kind == llm.Responses {
		p.Type, p.API = llm.OpenAI, llm.Responses
	}
	return p
}

func hello() llm.Request {
	return llm.Request{Model: "m", System: "Be brief.", Messages: []llm.Message{{Role: llm.User, Text: "Hello"}}}
}

func discard(string) {}

func TestToolRoundTrip(t *testing.T) {
	const text, big = "Let me look at both of those 🙂 now.", `{"id":9007199254740993,"path":"a/long/path"}`
	eachType(t, func(t *testing.T, kind string) {
		var seen llmtest.Request
		p := provider(t, kind, func(r llmtest.Request) llmtest.Reply {
			seen = r
			return llmtest.Reply{Text: text, Thinking: true, Calls: []llmtest.Call{{Name: "read", Arguments: big}, {Name: "odd", Arguments: `{"cut`}}}
		})
		req := hello()
		req.Tools = []llm.Tool{
			llm.NewTool("read", "Reads", []byte(`{"type":"object"}`)),
			llm.NewTool("odd", "", []byte(`{"anyOf":[{"properties":{"a":{}}},{"properties":{"b":{}}}]}`)),
			llm.NewTool("none", "", nil),
		}
		if got := string(req.Tools[1].Schema); got != `{"type":"object","properties":{"a":{},"b":{}}}` {
			t.Errorf("merged schema = %s", got)
		}
		var streamed string
		reply, err := p.Stream(t.Context(), req, func(s string) { streamed += s })
		if err != nil || streamed != text || reply.Text != text || len(reply.Calls) != 2 {
			t.Fatalf("streamed %q, got %+v, %v", streamed, reply, err)
		}
		if u := reply.Usage; u.Input+u.CacheRead+u.CacheWrite != int64(seen.Tokens) || u.CacheRead == 0 || u.Output < 2 {
			t.Errorf("usage = %+v for %d tokens", u, seen.Tokens)
		}

		req.Messages = append(req.Messages, reply.Message,
			llm.Message{Role: llm.ToolResult, CallID: reply.Calls[0].ID, Text: "stray \xff"},
			llm.Message{Role: llm.ToolResult, CallID: reply.Calls[1].ID},
			llm.Message{Role: llm.Assistant},
			llm.Message{Role: llm.User, Text: "Go on"})
		// Claude's reasoning goes back only while the prompt that it is bound to stands.
		for system, signed := range map[string]bool{req.System: kind != llm.OpenAI, "Changed.": kind == llm.Responses} {
			req.System = system
			if _, err := p.Stream(t.Context(), req, discard); err != nil {
				t.Fatal(err)
			}
			want := []llmtest.Message{
				{Role: "user", Text: "Hello"},
				{Role: "assistant", Text: text, Signed: signed, Calls: []llmtest.Call{{Name: "read", Arguments: big}, {Name: "odd", Arguments: "{}"}}},
				{Role: "tool", Text: "stray \uFFFD"},
				{Role: "tool"},
				{Role: "user", Text: "Go on"},
			}
			if diff := cmp.Diff(want, seen.Messages); diff != "" {
				t.Errorf("history (-want +got):\n%s", diff)
			}
		}
	})
}

func TestFailures(t *testing.T) {
	eachType(t, func(t *testing.T, kind string) {
		for _, c := range []struct {
			reply llmtest.Reply
			want  llm.Error
		}{
			{llmtest.Reply{Status: 429, RetryAfter: "7"}, llm.Error{Status: 429, Message: "Too Many Requests", Temporary: true, RetryAfter: 7 * time.Second}},
			{llmtest.Reply{Status: 503}, llm.Error{Status: 503, Message: "Service Unavailable", Temporary: true}},
			{llmtest.Reply{Status: 400, Text: "prompt is too long"}, llm.Error{Status: 400, Message: "prompt is too long", TooLong: true}},
			{llmtest.Reply{Status: 403, Text: "no " + llmtest.Key}, llm.Error{Status: 403, Message: "no [key]"}},
			{llmtest.Reply{Text: "so", Overloaded: true}, llm.Error{Message: "Overloaded", Temporary: true}},
			{llmtest.Reply{Text: "so", Cut: true}, llm.Error{Message: "the connection failed: the stream ended before its final event", Temporary: true}},
		} {
			_, err := provider(t, kind, func(llmtest.Request) llmtest.Reply { return c.reply }).Stream(t.Context(), hello(), discard)
			if got, ok := errors.AsType[*llm.Error](err); !ok || *got != c.want {
				t.Errorf("%+v: got %#v", c.reply, err)
			}
		}
	})
}

func TestCancel(t *testing.T) {
	eachType(t, func(t *testing.T, kind string) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		p := provider(t, kind, func(llmtest.Request) llmtest.Reply { return llmtest.Reply{Text: "so", Hang: true} })
		if _, err := p.Stream(ctx, hello(), func(string) { cancel() }); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}

// forgiving lets a test see a refusal that would otherwise fail it.
type forgiving struct{ testing.TB }

func (forgiving) Errorf(string, ...any) {}

func TestCallWithoutResultIsRefused(t *testing.T) {
	eachType(t, func(t *testing.T, kind string) {
		req := hello()
		req.Messages = append(req.Messages, llm.Message{Role: llm.Assistant, Calls: []llm.Call{{ID: "c1", Name: "read"}}}, req.Messages[0])
		_, err := provider(forgiving{t}, kind, nil).Stream(t.Context(), req, discard)
		if got, ok := errors.AsType[*llm.Error](err); !ok || got.Temporary || !strings.Contains(got.Message, "without results") {
			t.Errorf("got %v", err)
		}
	})
}

func TestSchemasThatAProviderWouldRefuse(t *testing.T) {
	for schema, want := range map[string]string{
		`{"type":"object","properties":{"a":{}},"not":{"required":["a"]}}`: `{"type":"object","properties":{"a":{}}}`,
		`{"type":"object","properties":{"type":{"anyOf":[{"type":["array","null"]}]},` +
			`"b":{"type":"array","items":{"const":9007199254740993}}}}`: `{"type":"object",` +
			`"properties":{"type":{"anyOf":[{"type":["array","null"],"items":{}}]},"b":{"type":"array","items":{"const":9007199254740993}}}}`,
	} {
		if got := string(llm.NewTool("t", "", []byte(schema)).Schema); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestImagesAndMadeUpNames(t *testing.T) {
	eachType(t, func(t *testing.T, kind string) {
		var images []string
		p := provider(t, kind, func(r llmtest.Request) llmtest.Reply {
			for _, m := range r.Messages {
				images = append(images, m.Images...)
			}
			return llmtest.Reply{Text: "seen"}
		})
		req := hello()
		req.Messages = append(req.Messages, llm.Message{Role: llm.Assistant, Calls: []llm.Call{{ID: "a", Name: "functions.shot"}, {ID: "b"}}},
			llm.Message{Role: llm.ToolResult, CallID: "a", Images: []llm.Image{{MediaType: "image/png", Data: "AAAA"}}},
			llm.Message{Role: llm.ToolResult, CallID: "b", Text: "unknown tool", IsError: true})
		if _, err := p.Stream(t.Context(), req, discard); err != nil || !cmp.Equal(images, []string{"image/png AAAA"}) {
			t.Errorf("got %q, %v", images, err)
		}
	})
}

// compatible is a server that streams these choices, or whole chunks, and keeps
// the body of the last request.
func compatible(t *testing.T, chunks ...string) (p llm.Provider, sent *string) {
	sent = new(string)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		*sent = string(body)
		fmt.Fprint(w, ": keep-alive\r\n\r\n")
		for _, chunk := range chunks {
			if !strings.HasPrefix(chunk, "{") {
				chunk = `{"error":null,"choices":[{` + chunk + `}]}`
			}
			fmt.Fprint(w, "data:", chunk, "\r\n\r\n")
		}
		fmt.Fprint(w, "data: [DONE]")
	}))
	t.Cleanup(server.Close)
	return llm.Provider{Type: llm.OpenAI, BaseURL: server.URL + "/"}, sent
}

func TestCompatibleServersStreams(t *testing.T) {
	call := func(members string) string { return `"delta":{"content":null,"tool_calls":[{` + members + `}]}` }
	for name, c := range map[string]struct {
		chunks []string
		want   string
	}{
		"one index for all": {[]string{call(`"id":"x","function":{"name":"a","arguments":""}`),
			call(`"id":"y","function":{"name":"a","arguments":"{}"}`)}, "a()a({})"},
		"no ids": {[]string{call(`"function":{"name":"a","arguments":"{}"}`),
			call(`"id":"","function":{"name":"a","arguments":"{\"n\":1}"}`)}, `a({})a({"n":1})`},
		"a repeated name": {[]string{call(`"function":{"name":"a","arguments":"{\"n\":"}`),
			call(`"id":"x","function":{"name":"a","arguments":"{}}"}`)}, `a({"n":{}})`},
		"an object": {[]string{call(`"function":{"name":"a","arguments":{"n":1}}`)}, `a({"n":1})`},
		"interleaved": {[]string{call(`"index":1,"function":{"name":"a","arguments":null}`), call(`"index":2,"function":{"name":"b","arguments":"{"}`),
			call(`"index":1,"function":{"name":null,"arguments":"{}"}`), call(`"index":2,"function":{"arguments":"}"}`)}, "a({})b({})"},
		"parts":          {[]string{`"delta":{"content":[{"type":"thinking","thinking":[]},{"type":"text","text":"hi"}]}`}, "hi"},
		"an aborted one": {[]string{`"delta":{"content":"half"},"finish_reason":"abort"`}, "temporary: the server gave up on the reply (abort)"},
		"a refusal":      {[]string{`{"error":{"message":"bad","type":"BadRequestError","code":400}}`}, "HTTP 400: bad"},
		"a bare error": {[]string{`{"object":"error","message":"over the maximum model length","code":400}`},
			"too long: HTTP 400: over the maximum model length"},
	} {
		p, _ := compatible(t, append(c.chunks, `"delta":{},"finish_reason":"stop"`)...)
		reply, err := p.Stream(t.Context(), hello(), discard)
		got, ids := reply.Text, map[string]bool{"": true}
		for _, call := range reply.Calls {
			got, ids[call.ID] = got+call.Name+"("+call.Arguments+")", true
		}
		if e, ok := errors.AsType[*llm.Error](err); ok {
			got = map[bool]string{true: "temporary: "}[e.Temporary] + map[bool]string{true: "too long: "}[e.TooLong] + e.Error()
		}
		if got != c.want || len(ids) != len(reply.Calls)+1 {
			t.Errorf("%s: got %s with the ids %v, want %s", name, got, ids, c.want)
		}
	}
}

func TestReasoningGoesBackWithItsCalls(t *testing.T) {
	const signature = `"extra_content":{"google":{"thought_signature":"c2ln"}}`
	p, sent := compatible(t, `"delta":{"reasoning_content":"Let me "}`, `"delta":{"reasoning_content":"look."}`,
		`"delta":{"tool_calls":[{"id":"x","function":{"name":"a"},`+signature+`}]},"finish_reason":"tool_calls"`)
	req := hello()
	reply, err := p.Stream(t.Context(), req, discard)
	if err != nil || reply.Text != "" {
		t.Fatalf("got %+v, %v", reply, err)
	}
	req.Messages = append(req.Messages, reply.Message, llm.Message{Role: llm.ToolResult, CallID: "x"})
	if _, err := p.Stream(t.Context(), req, discard); err != nil || !strings.Contains(*sent, `"reasoning_content":"Let me look."`) ||
		!strings.Contains(*sent, signature) {
		t.Errorf("sent %s, got %v", *sent, err)
	}
}

func TestEitherNameOfTheOutputLimit(t *testing.T) {
	var names []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		names = append(names, regexp.MustCompile(`max_\w+":7`).FindAllString(string(body), -1)...)
		if strings.Contains(string(body), "max_tokens") {
			http.Error(w, `{"error":{"message":"Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."}}`, http.StatusBadRequest)
			return
		}
		fmt.Fprint(w, `data: {"choices":[{"finish_reason":"stop"}]}`, "\n\ndata: [DONE]\n\n")
	}))
	defer server.Close()
	req := hello()
	req.MaxTokens = 7
	_, err := llm.Provider{Type: llm.OpenAI, BaseURL: server.URL}.Stream(t.Context(), req, discard)
	if err != nil || !cmp.Equal(names, []string{`max_tokens":7`, `max_completion_tokens":7`}) {
		t.Errorf("sent %q, got %v", names, err)
	}
}

func TestABaseURLWithoutItsVersion(t *testing.T) {
	p := provider(t, llm.OpenAI, nil)
	p.BaseURL = strings.TrimSuffix(p.BaseURL, "/v1")
	if _, err := p.Stream(t.Context(), hello(), discard); err == nil || !strings.Contains(err.Error(), "ends in /v1") {
		t.Errorf("got %v", err)
	}
}
