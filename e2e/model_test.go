//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A clientModel is a scripted model for the real coding clients, which speak
// Anthropic's Messages, OpenAI's Responses and OpenAI's Chat Completions. It
// makes a list of calls, one a turn, whether or not it was offered their tools.
type clientModel struct {
	URL string

	mu    sync.Mutex
	calls []modelCall
	// offered are the names of the tools in the latest turn, and results what the calls gave.
	offered []string
	results []string
	// latest is the body of that turn's request.
	latest []byte
}

// A modelCall is a call to a tool of an MCP server, as the client names them.
// Without a server it is to one of the client's own tools.
type modelCall struct{ server, tool, arguments string }

// prefix returns the server's name in a format, or "" if there is no server.
func (c *modelCall) prefix(format string) string {
	if c.server == "" {
		return ""
	}
	return fmt.Sprintf(format, c.server)
}

// A modelRequest has what the script needs of a request in any of the formats.
type modelRequest struct {
	Tools    []modelTool       `json:"tools"`
	Messages []json.RawMessage `json:"messages"`
	Input    []json.RawMessage `json:"input"`
}

type modelTool struct {
	Name     string                `json:"name"`
	Function struct{ Name string } `json:"function"`
	Tools    []modelTool           `json:"tools"` // They are those of a namespace.
}

func newClientModel(t testing.TB) *clientModel {
	m := &clientModel{}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/messages", m.handler(`"tool_result"`, answerMessages))
	mux.HandleFunc("POST /v1/responses", m.handler(`"function_call_output"`, answerResponses))
	mux.HandleFunc("POST /v1/chat/completions", m.handler(`"tool_call_id"`, answerChat))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	m.URL = server.URL
	return m
}

// script sets the calls for the next conversation.
func (m *clientModel) script(calls []modelCall) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls, m.offered, m.results = calls, nil, nil
}

func (m *clientModel) seen() (offered, results []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.offered, m.results
}

func (m *clientModel) latestRequest() []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.latest
}

// handler goes by what a request holds, since the clients also make requests of
// their own, without tools. resultMark is what a tool's result has in its format.
func (m *clientModel) handler(resultMark string, answer func(w io.Writer, id string, call *modelCall)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request modelRequest
		body, _ := io.ReadAll(r.Body) // A part of it is not JSON.
		if err := json.Unmarshal(body, &request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		var results []string
		for _, message := range slices.Concat(request.Messages, request.Input) {
			if strings.Contains(string(message), resultMark) {
				results = append(results, string(message))
			}
		}
		var next *modelCall
		m.mu.Lock()
		if m.offered == nil {
			m.latest = body // With its default model, Codex has no member tools in any request.
		}
		if len(request.Tools) > 0 {
			m.offered, m.results, m.latest = toolNames(request.Tools, ""), results, body
			if len(results) < len(m.calls) {
				next = &m.calls[len(results)]
			}
		}
		m.mu.Unlock()
		w.Header().Set("Content-Type", "text/event-stream")
		answer(w, fmt.Sprint("call_", len(results)), next)
	}
}

func toolNames(tools []modelTool, namespace string) (names []string) {
	for _, tool := range tools {
		if tool.Tools != nil {
			names = append(names, toolNames(tool.Tools, tool.Name+"__")...)
		} else {
			names = append(names, namespace+tool.Name+tool.Function.Name)
		}
	}
	return names
}

func sendEvent(w io.Writer, kind, members string, args ...any) {
	fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", kind, fmt.Sprintf(members, args...))
}

func answerMessages(w io.Writer, id string, call *modelCall) {
	block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":"Done."}`, "end_turn"
	if call != nil {
		block = fmt.Sprintf(`{"type":"tool_use","id":%q,"name":"%s%s","input":{}}`, id, call.prefix("mcp__%s__"), call.tool)
		delta, stop = fmt.Sprintf(`{"type":"input_json_delta","partial_json":%q}`, call.arguments), "tool_use"
	}
	const message = `{"id":"msg_%s","type":"message","role":"assistant","model":"scripted","content":[],"usage":{"input_tokens":1,"output_tokens":1}}`
	sendEvent(w, "message_start", `,"message":`+message, id)
	sendEvent(w, "content_block_start", `,"index":0,"content_block":%s`, block)
	sendEvent(w, "content_block_delta", `,"index":0,"delta":%s`, delta)
	sendEvent(w, "content_block_stop", `,"index":0`)
	sendEvent(w, "message_delta", `,"delta":{"stop_reason":%q},"usage":{"output_tokens":1}`, stop)
	sendEvent(w, "message_stop", "")
}

func answerResponses(w io.Writer, id string, call *modelCall) {
	item := `{"type":"message","id":"msg_1","role":"assistant","content":[{"type":"output_text","text":"Done."}]}`
	if call != nil {
		const format = `{"type":"function_call","call_id":%q,%s"name":%q,"arguments":%q}`
		item = fmt.Sprintf(format, id, call.prefix(`"namespace":"mcp__%s",`), call.tool, call.arguments)
	}
	sendEvent(w, "response.created", `,"response":{"id":"resp_%s"}`, id)
	if call == nil {
		sendEvent(w, "response.output_item.added", `,"output_index":0,"item":{"type":"message","id":"msg_1","role":"assistant","content":[]}`)
		sendEvent(w, "response.output_text.delta", `,"output_index":0,"item_id":"msg_1","delta":"Done."`)
	}
	sendEvent(w, "response.output_item.done", `,"output_index":0,"item":%s`, item)
	sendEvent(w, "response.completed", `,"response":{"id":"resp_%s","usage":{"input_tokens":1,"output_tokens":1,"total_tokens":2}}`, id)
}

func answerChat(w io.Writer, id string, call *modelCall) {
	delta, finish := `{"role":"assistant","content":"Done."}`, "stop"
	if call != nil {
		const format = `{"role":"assistant","tool_calls":[{"index":0,"id":%q,"type":"function","function":{"name":"%s%s","arguments":%q}}]}`
		delta, finish = fmt.Sprintf(format, id, call.prefix("%s_"), call.tool, call.arguments), "tool_calls"
	}
	const chunk = `data: {"id":"chat_1","object":"chat.completion.chunk","created":1,"model":"scripted","choices":[{"index":0,%s}]}` + "\n\n"
	fmt.Fprintf(w, chunk, `"delta":`+delta)
	fmt.Fprintf(w, chunk, `"delta":{},"finish_reason":"`+finish+`"`)
	fmt.Fprint(w, "data: [DONE]\n\n")
}
