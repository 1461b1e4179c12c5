package llm

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/patchbay/patchbay/internal/base/wire"
)

const (
	// maxRequestBytes is the most that Anthropic takes.
	maxRequestBytes = 32 << 20
	// maxProxied is how many requests one proxy forwards at once. More wait.
	maxProxied = 8
	// minSecretKey is the length below which a key is taken for a placeholder, such
	// as "ollama". A reply may well hold such a word, and must not be changed for it.
	minSecretKey = 12
)

// proxiedRoutes maps the routes that a proxy serves, for each type of provider, to their paths below the provider's root.
var proxiedRoutes = map[string]map[string]string{
	Anthropic: {"/v1/messages": "v1/messages", countTokensRoute: "v1/messages/count_tokens"},
	OpenAI:    {"/v1/responses": "responses", "/v1/responses/compact": "responses/compact", "/v1/chat/completions": "chat/completions"},
}

// countTokensRoute is free, and its answer is not a reply.
const countTokensRoute = "/v1/messages/count_tokens"

// These begin the names of the headers that pass. Those that choose an account, such as OpenAI-Project, do not.
var (
	requestHeaders = []string{
		"content-type", "user-agent", "anthropic-version", "anthropic-beta", "openai-beta", "originator", "session-id", "thread-id",
		"x-app", "x-claude-code-", "x-client-request-id", "x-codex-", "x-openai-internal-codex-", "x-session-", "x-stainless-",
	}
	responseHeaders = []string{
		"content-type", "retry-after", "request-id", "x-request-id", "x-should-retry", "anthropic-ratelimit-", "x-ratelimit-", "x-codex-",
	}
)

// A Target is the one model that a proxy's client may use.
type Target struct {
	Provider Provider
	Model    string
	Limits   ReplyLimits
}

// An Account is on whose behalf a proxy forwards. It is called from many goroutines.
type Account interface {
	// Target is asked for each request. The text of its error, and of Admit's, goes to the client.
	Target(ctx context.Context) (Target, error)
	// Admit says whether the account may pay for another reply.
	Admit(ctx context.Context) error
	// Record is told of a reply before the client has seen its end.
	Record(ctx context.Context, usage Usage, stop Stop)
	// KeyRefused is told that the provider does not accept the key.
	KeyRefused(failure *Error)
}

// A Proxy lets a program use a model without having its key. It passes the bytes
// of requests and answers through. Whoever serves it must authenticate the client.
type Proxy struct {
	account Account
	slots   chan struct{}
}

// NewProxy returns a proxy for one account.
func NewProxy(account Account) *Proxy {
	return &Proxy{account: account, slots: make(chan struct{}, maxProxied)}
}

// WriteError answers a request in a form that the clients of both vendors read, and do not retry.
func WriteError(w http.ResponseWriter, status int, format string, args ...any) {
	w.Header().Set("Content-Type", "application/json")
	if status < http.StatusInternalServerError {
		w.Header().Set("X-Should-Retry", "false")
	}
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"type":"error","error":{"type":"patchbay_error","message":%s}}`, wire.Quote(fmt.Sprintf(format, args...)))
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-r.Context().Done():
		return
	}
	target, err := p.account.Target(r.Context())
	if err != nil {
		WriteError(w, http.StatusForbidden, "%v", err)
		return
	}
	path, isRoute := proxiedRoutes[target.Provider.Type][r.URL.Path]
	if !isRoute || r.Method != http.MethodPost {
		WriteError(w, http.StatusNotFound, "Patchbay's model proxy does not serve %s %.200s for this provider", r.Method, r.URL.Path)
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if err != nil {
		WriteError(w, http.StatusRequestEntityTooLarge, "a request to the model may have at most %d MiB", maxRequestBytes>>20)
		return
	}
	// The status is not 403, which Claude Code reports as a failure to log in.
	if err := checkRequest(body, target.Model); err != nil {
		WriteError(w, http.StatusBadRequest, "%v", err)
		return
	}
	if r.URL.Path != countTokensRoute {
		if err := p.account.Admit(r.Context()); err != nil {
			WriteError(w, http.StatusForbidden, "%v", err)
			return
		}
	}
	if r.URL.Query().Get("beta") == "true" {
		path += "?beta=true"
	}
	p.forward(w, r, target, path, body)
}

// checkRequest refuses a request that could reach another model, or whose usage would not be in the answer.
func checkRequest(body wire.Raw, model string) error {
	const maxDepth = 1000
	if wire.Check(body, maxDepth) != nil || body.Kind() != '{' {
		return errors.New("the request is not a JSON object")
	}
	members := wire.Split(body)
	if name, ok := members.Ambiguous("model", "models", "fallbacks", "background", "tools", "input"); ok {
		return fmt.Errorf("the request has %q more than once", name)
	}
	if asked := wire.String(members.Get("model")); asked != model {
		return fmt.Errorf("this chat may use only the model %q, and not %.200q", model, asked)
	}
	for _, name := range []string{"models", "fallbacks", "background"} {
		if value := members.Get(name); wire.Present(value) && string(value) != "false" {
			return fmt.Errorf("a chat's request may not have %q", name)
		}
	}
	// The Responses API also takes tools in an item of the input.
	toolLists := []wire.Raw{members.Get("tools")}
	for item := range wire.Elements(members.Get("input")) {
		toolLists = append(toolLists, wire.Get(item, "tools"))
	}
	for _, tools := range toolLists {
		if err := checkTools(tools, model); err != nil {
			return err
		}
	}
	return nil
}

// checkTools refuses a tool that has the provider run another model. Anthropic's advisor
// names that model in a member of the tool, and OpenRouter's in its parameters.
func checkTools(tools wire.Raw, model string) error {
	for tool := range wire.Elements(tools) {
		for _, member := range slices.Concat(wire.Split(tool), wire.Split(wire.Get(tool, "parameters"))) {
			if asked := wire.String(member.Value); member.Name() == "model" && asked != "" && asked != model {
				return fmt.Errorf("this chat may use only the model %q, and a tool of the request names %.200q", model, asked)
			}
		}
	}
	return nil
}

func copyHeaders(to, from http.Header, prefixes []string) {
	for name, values := range from {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(strings.ToLower(name), prefix) }) {
			to[name] = values
		}
	}
}

// forward sends a request that has been admitted, and passes its answer back.
func (p *Proxy) forward(w http.ResponseWriter, r *http.Request, target Target, path string, body []byte) {
	x := &exchange{provider: target.Provider, limits: target.Limits}
	ctx, end := x.begin(r.Context())
	defer end()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, target.Provider.root()+path, bytes.NewReader(body))
	if err != nil {
		WriteError(w, http.StatusBadGateway, "the provider's base URL is not a URL")
		return
	}
	copyHeaders(req.Header, r.Header, requestHeaders)
	if accept := r.Header.Values("Accept"); accept != nil {
		req.Header["Accept"] = accept
	}
	resp, err := x.send(req)
	if err != nil {
		WriteError(w, http.StatusBadGateway, "%v", x.failure(ctx, err))
		return
	}
	defer resp.Body.Close()
	copyHeaders(w.Header(), resp.Header, responseHeaders)
	if resp.StatusCode != http.StatusOK {
		answer, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10))
		if resp.StatusCode == http.StatusUnauthorized {
			p.account.KeyRefused(x.failure(ctx, parseError(resp.StatusCode, answer)))
		}
		w.WriteHeader(resp.StatusCode)
		_, _ = io.WriteString(w, target.Provider.withoutKey(string(answer))) // The client has gone.
		return
	}

	m := &meter{exchange: x, requestBytes: len(body)}
	record := sync.OnceFunc(func() {
		if r.URL.Path != countTokensRoute {
			p.account.Record(r.Context(), m.usage(), stopAt(ctx))
		}
	})
	defer record()
	if err := m.relay(w, resp, record); err != nil {
		panic(http.ErrAbortHandler) // The client must not take the part for the whole.
	}
}

// relay copies an answer to the client a line at a time, or whole if it is not an
// event stream. It calls record before it sends the part that ends the reply.
func (m *meter) relay(w http.ResponseWriter, resp *http.Response, record func()) error {
	send := func(part []byte) error {
		if key := []byte(m.provider.Key); len(key) >= minSecretKey && bytes.Contains(part, key) {
			part = []byte(m.provider.withoutKey(string(part)))
		}
		_, err := w.Write(part)
		return err
	}
	if strings.HasPrefix(resp.Header.Get("Content-Type"), "application/json") {
		answer, err := wire.ReadAll(resp.Body, maxEventBytes)
		if err != nil {
			return err
		}
		m.readAnswer(answer)
		record()
		return send(answer)
	}
	control := http.NewResponseController(w)
	lines := bufio.NewScanner(resp.Body)
	lines.Buffer(nil, maxEventBytes)
	lines.Split(scanWholeLines)
	for lines.Scan() {
		line := lines.Bytes()
		if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			isLast, err := m.readEvent(bytes.TrimSpace(data))
			if err != nil {
				return err
			} else if isLast {
				record()
			}
		}
		if err := send(line); err != nil {
			return err
		}
		if len(bytes.TrimSpace(line)) == 0 {
			_ = control.Flush() // The next write meets the same failure.
		}
	}
	return lines.Err()
}

// scanWholeLines is bufio.ScanLines, but keeps each line's ending.
func scanWholeLines(data []byte, atEOF bool) (advance int, token []byte, err error) {
	advance, _, err = bufio.ScanLines(data, atEOF)
	if advance == 0 {
		return 0, nil, err
	}
	return advance, data[:advance], err
}
