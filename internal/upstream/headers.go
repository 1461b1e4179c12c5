package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"golang.org/x/net/http/httpguts"

	"github.com/patchbay/patchbay/internal/config"
)

// maxCommandOutput is more than any server takes as the headers of a request.
const maxCommandOutput = 256 << 10

// commandHeaders adds what an entry's headersCommand prints to each request of
// one connection. The command runs before the first request, and again once the
// server has refused its headers, since those are usually short-lived tokens.
type commandHeaders struct {
	spec *Spec
	// turn is held by the request that reads or renews latest. It is a channel,
	// so that a request can stop waiting while another runs the command.
	turn   chan struct{}
	latest *printedHeaders
}

// printedHeaders are the outcome of one run of the command.
type printedHeaders struct {
	values  map[string]config.Text
	refused atomic.Bool
}

// roundTripper returns what carries the requests of a new connection.
func (s *Spec) roundTripper() http.RoundTripper {
	if s.Entry.HeadersCommand == "" {
		return s.Transport
	}
	return &commandHeaders{spec: s, turn: make(chan struct{}, 1)}
}

// RoundTrip sends a request again only after a 401, which says that the server
// did not act on it. After a 403 the next request gets new headers.
func (c *commandHeaders) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := c.send(req)
	if err != nil || resp.StatusCode != http.StatusUnauthorized {
		return resp, err
	}
	resp.Body.Close()
	return c.send(req)
}

func (c *commandHeaders) send(req *http.Request) (*http.Response, error) {
	printed, err := c.validHeaders(req.Context())
	if err != nil {
		return nil, &RefusedError{Reason: "its headersCommand " + err.Error()}
	}
	req = req.Clone(req.Context())
	if req.GetBody != nil {
		req.Body, _ = req.GetBody() // The bodies are in memory.
	}
	for name, value := range printed.values {
		req.Header.Set(name, string(value))
	}
	resp, err := cmp.Or(c.spec.Transport, http.DefaultTransport).RoundTrip(req)
	if err == nil && (resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden) {
		printed.refused.Store(true)
	}
	return resp, err
}

// validHeaders returns the latest headers, or new ones if those were refused.
func (c *commandHeaders) validHeaders(ctx context.Context) (*printedHeaders, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, fmt.Errorf("was still running: %w", context.Cause(ctx))
	}
	if c.latest != nil && !c.latest.refused.Load() {
		return c.latest, nil
	}
	values, err := c.run(ctx)
	if err != nil {
		return nil, err
	}
	c.latest = &printedHeaders{values: values}
	return c.latest, nil
}

// run runs the command as a server's own would be run. Its errors never quote
// what it printed, which holds keys.
func (c *commandHeaders) run(ctx context.Context) (map[string]config.Text, error) {
	ctx, cancel := context.WithTimeout(ctx, c.spec.connectTimeout())
	defer cancel()
	entry := c.spec.Entry
	entry.Command, entry.Args = "/bin/sh", []config.Text{"-c", config.Text(entry.HeadersCommand)}
	if runtime.GOOS == "windows" {
		entry.Command, entry.Args[0] = "cmd", "/c"
	}
	stderr := &stderrLog{log: c.spec.Log}
	process, err := c.spec.Spawn(ctx, entry, stderr)
	if err != nil {
		return nil, fmt.Errorf("could not start: %w", err)
	}
	defer process.Stdout.Close()
	process.Stdin.Close()
	stopWatching := context.AfterFunc(ctx, func() { process.Stdout.Close() })
	output, _ := io.ReadAll(io.LimitReader(process.Stdout, maxCommandOutput)) // What was cut off is no JSON.
	hasEnded := stopWatching()
	ending := process.Stop()
	if !hasEnded {
		return nil, errors.New("did not finish in time")
	}

	var headers map[string]config.Text
	err = json.Unmarshal(output, &headers)
	if err != nil || headers == nil {
		tail, _ := stderr.tail()
		return nil, fmt.Errorf("did not print a JSON object of headers (%s)\n%s", ending, tail)
	}
	printed := config.Server{Headers: headers}
	c.spec.Log.Secrets.Register("headersCommand "+entry.URL+" "+entry.Cwd+" "+entry.HeadersCommand, printed.Secrets()...)
	for name, value := range headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(string(value)) {
			return nil, errors.New("printed a header whose name or value is not valid")
		}
	}
	return headers, nil
}
