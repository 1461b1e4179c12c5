package daemontest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// An MCP is a bare client over HTTP, which shows exactly what is on the wire.
// It can be asked anything, and answers {"from": Name}.
type MCP struct {
	Client
	Route  string
	Modern bool
	Name   string
	// Meta is added to the _meta of a modern client's requests.
	Meta wire.Object
	// Hello is the result of initialize or server/discover.
	Hello   wire.Object
	Session string

	mu     sync.Mutex
	lastID int64
	heard  []*wire.Message
}

const capabilities = `{"elicitation":{},"sampling":{},"roots":{}}`

const appCapabilities = `{"extensions":{"` + wire.AppsExtension + `":{"mimeTypes":["` + wire.AppMIMEType + `"]}}}`

// AppHost returns a client of either era that shows MCP Apps.
func (c Client) AppHost(route string, modern bool) *MCP {
	c.T.Helper()
	if !modern {
		return c.legacyWith(route, appCapabilities)
	}
	m := &MCP{Client: c, Route: route, Modern: true, Meta: wire.Object{wire.Field(wire.MetaCapabilities, wire.Raw(appCapabilities))}}
	m.Hello = m.Result(wire.Discover, "{}")
	return m
}

// Legacy opens a session on a route, with its GET stream.
func (c Client) Legacy(route string) *MCP {
	c.T.Helper()
	return c.legacyWith(route, capabilities)
}

func (c Client) legacyWith(route, capabilities string) *MCP {
	c.T.Helper()
	m := &MCP{Client: c, Route: route}
	m.Hello = m.Result(wire.Initialize, `{"protocolVersion":"2025-11-25","capabilities":`+capabilities+`,"clientInfo":{"name":"test","version":"1"}}`)
	m.Send(&wire.Message{Method: wire.NotifyInitialized})
	events := c.Events(route, wire.HeaderSession, m.Session)
	go func() {
		for event := range events {
			m.hear(event.Data)
		}
	}()
	return m
}

// Modern returns a client of revision 2026-07-28 on a route.
func (c Client) Modern(route string) *MCP {
	c.T.Helper()
	m := &MCP{Client: c, Route: route, Modern: true}
	m.Hello = m.Result(wire.Discover, "{}")
	return m
}

// Send posts a notification or a response.
func (m *MCP) Send(message *wire.Message) {
	if resp, err := m.Open(m.T.Context(), http.MethodPost, m.Route, string(message.Encode()), wire.HeaderSession, m.Session); err == nil {
		resp.Body.Close()
	}
}

// hear notes a message, answers it if it asks, and returns it.
func (m *MCP) hear(data []byte) *wire.Message {
	message, _ := wire.Parse(data, 10_000)
	m.mu.Lock()
	if !message.IsResponse() {
		m.heard = append(m.heard, message)
	}
	m.mu.Unlock()
	if message.IsRequest() {
		m.Send(&wire.Message{ID: message.ID, Result: m.answer()})
	}
	return message
}

func (m *MCP) answer() wire.Object { return wire.Object{wire.Field("from", wire.Quote(m.Name))} }

// Heard returns the params of the notifications and requests of one method.
func (m *MCP) Heard(method string) (params []wire.Object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, message := range m.heard {
		if message.Method == method {
			params = append(params, message.Params)
		}
	}
	return params
}

// AwaitHeard waits until a method has been heard n times.
func (m *MCP) AwaitHeard(method string, n int) []wire.Object {
	m.T.Helper()
	Eventually(m.T, fmt.Sprint(method, " is heard ", n, " times"), func() bool { return len(m.Heard(method)) >= n })
	return m.Heard(method)
}

// Exchange makes one request. Each client numbers its own from 1. The response
// is nil if the stream ended without one.
func (m *MCP) Exchange(ctx context.Context, method string, params wire.Object, header ...string) (*wire.Message, error) {
	m.mu.Lock()
	m.lastID++
	id := wire.Int(m.lastID)
	m.mu.Unlock()
	own := []string{"Accept", "application/json, text/event-stream", wire.HeaderSession, m.Session}
	if m.Modern {
		params = params.WithMeta(slices.Concat(params.Meta(), m.Meta).
			With(wire.MetaVersion, wire.Quote(wire.Modern)).WithDefault(wire.MetaCapabilities, wire.Raw(capabilities)))
		name, _ := wire.RoutingName(method, params)
		own = append(own, wire.HeaderVersion, wire.Modern, wire.HeaderMethod, method, wire.HeaderName, wire.EncodeHeader(name))
	}
	request := &wire.Message{ID: id, Method: method, Params: params}
	resp, err := m.Open(ctx, http.MethodPost, m.Route, string(request.Encode()), append(own, header...)...)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if method == wire.Initialize {
		m.Session = resp.Header.Get(wire.HeaderSession)
	}
	if !strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
		body, err := io.ReadAll(resp.Body)
		return m.hear(body), err
	}
	for events := wire.NewEventReader(resp.Body, 1<<30); ; {
		event, err := events.Next()
		if err != nil {
			return nil, ctx.Err()
		}
		if message := m.hear(event.Data); message.IsResponse() {
			return message, nil
		}
	}
}

// Request makes a request, supplies any input that it turns out to need, and
// returns the final response.
func (m *MCP) Request(method, params string) *wire.Message {
	m.T.Helper()
	for p := wire.Split(wire.Raw(params)); ; {
		response, err := m.Exchange(m.T.Context(), method, p)
		if err != nil || response == nil {
			m.T.Errorf("%s: no response: %v", method, err)
			return &wire.Message{}
		}
		if wire.ResultType(response.Result) != wire.ResultInputRequired {
			return response
		}
		var answers wire.Object
		for _, request := range wire.Split(response.Result.Get("inputRequests")) {
			answers = answers.With(request.Name(), m.answer().Raw())
		}
		p = p.With("inputResponses", answers.Raw()).With("requestState", response.Result.Get("requestState"))
	}
}

// Result is Request for one that must succeed.
func (m *MCP) Result(method, params string) wire.Object {
	m.T.Helper()
	response := m.Request(method, params)
	if response.Error != nil {
		m.T.Errorf("%s %.200s: %v", method, params, response.Error)
	}
	return response.Result
}

// CallParams returns the params of a call that asks for progress. arguments is
// JSON in a string, or any value to encode, such as a fake.Do.
func CallParams(tool string, arguments any) string {
	text, ok := arguments.(string)
	if !ok {
		data, _ := json.Marshal(arguments)
		text = string(data)
	}
	return fmt.Sprintf(`{"name":%s,"arguments":%s,"_meta":{"progressToken":"p"}}`, wire.Quote(tool), text)
}

// Call calls a tool, and returns the text of its result or error.
func (m *MCP) Call(tool string, arguments any) (text string, failed bool) {
	m.T.Helper()
	response := m.Request(wire.CallTool, CallParams(tool, arguments))
	if response.Error != nil {
		return response.Error.Message, true
	}
	return wire.ResultText(response.Result), wire.IsTrue(response.Result.Get("isError"))
}

// CallInto calls a tool, which must succeed, and reads its text as JSON.
func (m *MCP) CallInto(tool string, arguments, out any) {
	m.T.Helper()
	text, failed := m.Call(tool, arguments)
	if err := json.Unmarshal([]byte(text), out); failed || err != nil {
		m.T.Fatalf("%s: %.500s", tool, text)
	}
}

// Report calls a fake server's tool, and returns its report.
func (m *MCP) Report(tool string, do fake.Do) (report fake.Report) {
	m.T.Helper()
	m.CallInto(tool, do, &report)
	return report
}

// Names returns a member of each item that a list method gives.
func (m *MCP) Names(method, list, member string) []string {
	m.T.Helper()
	names := []string{}
	for item := range wire.Elements(m.Result(method, "{}").Get(list)) {
		names = append(names, wire.String(wire.Get(item, member)))
	}
	return names
}

// Tools returns the names of the listed tools that have a prefix.
func (m *MCP) Tools(prefix string) []string {
	m.T.Helper()
	return slices.DeleteFunc(m.Names(wire.ListTools, "tools", "name"), func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

// Forget drops what has been heard so far.
func (m *MCP) Forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.heard = nil
}
