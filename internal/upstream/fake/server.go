package fake

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	modernVersion = "2026-07-28"
	metaPrefix    = "io.modelcontextprotocol/"
)

type message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
	Result json.RawMessage `json:"result"`
	Error  json.RawMessage `json:"error"`
}

type params struct {
	Name           string                     `json:"name"`
	URI            string                     `json:"uri"`
	Cursor         string                     `json:"cursor"`
	TaskID         string                     `json:"taskId"`
	RequestID      json.RawMessage            `json:"requestId"`
	Arguments      json.RawMessage            `json:"arguments"`
	Task           json.RawMessage            `json:"task"`
	InputResponses map[string]json.RawMessage `json:"inputResponses"`
	Meta           map[string]json.RawMessage `json:"_meta"`
}

// A request is a message being answered.
type request struct {
	message
	params
	ctx  context.Context
	http *http.Request
	send func(line string)
}

// A server is the state of one process or HTTP server.
type server struct {
	Script
	announce func(line string) // to a legacy client, outside any request

	mu        sync.Mutex
	requests  map[string]int
	cancelled int
	cancels   map[string]context.CancelFunc
	answers   map[string]chan json.RawMessage
	listens   map[*request]bool
	tasks     map[string]*task
	lastID    int
	// clientHasApps says that a client has declared the MCP Apps extension.
	clientHasApps bool
}

func newServer(script Script) *server {
	if script.Tools == nil {
		script.Tools = Tools("do")
	}
	return &server{Script: script, requests: map[string]int{}, cancels: map[string]context.CancelFunc{},
		answers: map[string]chan json.RawMessage{}, listens: map[*request]bool{}, tasks: map[string]*task{}}
}

// receive takes in a message, and returns the work of answering it, if any.
func (s *server) receive(ctx context.Context, line []byte, over *http.Request, send func(string)) (answer func()) {
	r := &request{http: over, send: send}
	if err := json.Unmarshal(line, &r.message); err != nil {
		return nil
	}
	_ = json.Unmarshal(r.Params, &r.params) // There may be none.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests[r.Method]++
	if r.Method == "initialize" || r.Method == "server/discover" {
		s.clientHasApps = strings.Contains(string(r.Params), `"`+metaPrefix+`ui":{"mimeTypes":["text/html;profile=mcp-app"]}`)
	}
	switch {
	case r.Method == "":
		if waiting := s.answers[string(r.ID)]; waiting != nil {
			waiting <- append(r.Result, r.Error...)
		}
		return nil
	case r.ID == nil:
		if cancel := s.cancels[string(r.RequestID)]; cancel != nil {
			cancel()
		}
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	r.ctx, s.cancels[string(r.ID)] = ctx, cancel
	return func() {
		s.answer(r)
		cancel()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.cancels, string(r.ID))
	}
}

func (s *server) reply(r *request, members string) {
	if s.Modern && !strings.Contains(members, `"resultType"`) {
		members = strings.TrimSuffix(`"resultType":"complete",`+members, ",")
	}
	r.send(fmt.Sprintf(`{"result":{%s},"jsonrpc":"2.0","id":%s}`, members, r.ID))
}

func (r *request) refuse(code int, text string) {
	r.send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`, r.ID, code, text))
}

func notification(method, members string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/%s","params":{%s}}`, method, strings.TrimSuffix(members, ","))
}

func (s *server) answer(r *request) {
	if s.Modern && string(r.Meta[metaPrefix+"protocolVersion"]) != `"`+modernVersion+`"` {
		r.refuse(-32602, "only "+modernVersion+" is spoken here")
		return
	}
	each := func(format string, names []string) string {
		var items []string
		for _, name := range names {
			items = append(items, fmt.Sprintf(format, encode(name)))
		}
		return "[" + strings.Join(items, ",") + "]"
	}
	switch method := r.Method; {
	case method == "initialize" && !s.Modern:
		s.reply(r, fmt.Sprintf(`"protocolVersion":%q,"serverInfo":{"name":"fake","version":"1"},%s`, cmp.Or(s.Version, "2025-11-25"), s.greeting()))
	case method == "server/discover" && s.Modern:
		s.reply(r, fmt.Sprintf(`"supportedVersions":[%q],%s`, modernVersion, s.greeting()))
	case method == "ping", method == "logging/setLevel", method == "resources/subscribe", method == "resources/unsubscribe":
		s.reply(r, "")
	case method == "tools/list":
		s.listTools(r)
	case method == "prompts/list":
		s.reply(r, `"prompts":`+each(`{"name":%s}`, s.Prompts))
	case method == "resources/list":
		s.reply(r, `"resources":`+each(`{"uri":%s,"name":"r"}`, s.Resources))
	case method == "resources/templates/list":
		s.reply(r, `"resourceTemplates":`+each(`{"uriTemplate":%s,"name":"t"}`, s.Templates))
	case method == "prompts/get":
		s.reply(r, fmt.Sprintf(`"messages":[{"role":"user","content":{"type":"text","text":%s}}]`, encode(s.Name+" "+r.Name)))
	case method == "resources/read":
		s.reply(r, fmt.Sprintf(`"contents":[{"uri":%s,"text":%s}]`, encode(r.URI), encode(s.Name+" "+r.URI)))
	case method == "completion/complete":
		s.reply(r, fmt.Sprintf(`"completion":{"values":[%s]}`, encode(string(r.Params))))
	case method == "subscriptions/listen":
		s.listen(r)
	case method == "tools/call":
		s.call(r)
	case strings.HasPrefix(method, "tasks/"):
		s.answerTask(r)
	case method == "fake/echo":
		s.reply(r, `"params":`+string(r.Params))
	case s.OnUnknown == "exit":
		exit(1)
	case s.OnUnknown != "ignore":
		r.refuse(-32601, "method not found")
	}
}

func (s *server) greeting() string {
	capabilities := `"tools":{"listChanged":true},"logging":{}`
	if s.Prompts != nil {
		capabilities += `,"prompts":{},"completions":{}`
	}
	if s.Resources != nil || s.Templates != nil {
		capabilities += `,"resources":{"subscribe":true}`
	}
	if s.Modern {
		capabilities += `,"extensions":{"` + metaPrefix + `tasks":{}}`
	} else {
		capabilities += `,"tasks":{"cancel":{},"requests":{"tools":{"call":{}}}}`
	}
	return fmt.Sprintf(`"capabilities":{%s},"instructions":%s`, capabilities, encode(s.Instructions))
}

func (s *server) listTools(r *request) {
	s.mu.Lock()
	tools := s.Tools
	if s.clientHasApps {
		tools = append(slices.Clip(tools), s.AppTools...)
	}
	s.mu.Unlock()
	if s.ToolsFile != "" {
		data, _ := os.ReadFile(s.ToolsFile)
		tools = nil
		if err := json.Unmarshal(data, &tools); err != nil {
			r.refuse(-32603, "cannot read the tools")
			return
		}
	}
	first, _ := strconv.Atoi(r.Cursor)
	next := ""
	tools = tools[first:]
	if s.PageSize > 0 && len(tools) > s.PageSize {
		tools, next = tools[:s.PageSize], fmt.Sprintf(`,"nextCursor":"%d"`, first+s.PageSize)
	}
	s.reply(r, `"tools":`+string(encode(tools))+next)
}

func (s *server) listen(r *request) {
	s.mu.Lock()
	s.listens[r] = true
	r.send(notification("subscriptions/acknowledged", `"notifications":{},`+r.subscription()))
	s.mu.Unlock()
	<-r.ctx.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.listens, r)
}

func (r *request) subscription() string {
	return fmt.Sprintf(`"_meta":{"%ssubscriptionId":%s}`, metaPrefix, r.ID)
}

// broadcast announces a change to a legacy client, or to the listens whose
// filter mentions topic.
func (s *server) broadcast(topic, method, members string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.Modern && s.announce != nil {
		s.announce(notification(method, members))
	}
	for r := range s.listens {
		if strings.Contains(string(r.Params), topic) {
			r.send(notification(method, members+r.subscription()))
		}
	}
}

func (s *server) report(r *request, answer json.RawMessage) Report {
	report := Report{Name: s.Name, PID: os.Getpid(), Params: r.Params, Answer: answer}
	if r.http != nil {
		report.Header, report.URL = r.http.Header, r.http.URL.String()
	} else {
		report.Cwd, _ = os.Getwd()
		report.Args, report.Env = os.Args[3:], map[string]string{}
		for _, variable := range os.Environ() {
			name, value, _ := strings.Cut(variable, "=")
			report.Env[name] = value
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	report.Requests, report.Cancelled = maps.Clone(s.requests), s.cancelled
	return report
}
