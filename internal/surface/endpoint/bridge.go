package endpoint

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/coder/websocket"

	"github.com/patchbay/patchbay/internal/base/wire"
)

const (
	// The daemon applies the configured limits; these only bound the bridge.
	bridgeMessageSize = 1 << 30
	bridgeDepth       = 10_000
	// redialEvery is how often a bridge looks for a daemon that has gone.
	redialEvery = 500 * time.Millisecond
	// lastAnswersWait is how long answers may take once the input has ended.
	lastAnswersWait = 30 * time.Second
)

// A Bridge is the endpoint on stdio: it relays lines to a daemon, and when that
// is replaced, sets the session up again without the client noticing.
type Bridge struct {
	// Locate says where the daemon is. With start it may start one.
	Locate func(ctx context.Context, start bool) (Address, error)
	// Route is the path of an MCP route.
	Route        string
	Project      string
	AllowedTools []string
	Instructions string
	MaxTools     int
	Stderr       io.Writer
}

// An Address is how a daemon is reached.
type Address struct {
	URL    string
	Token  string
	Client *http.Client
	// HomeToken is the admin's token from the daemon's home, if that can be read.
	HomeToken string
}

// A relay is the state of a running bridge. One goroutine owns it.
type relay struct {
	*Bridge
	out      io.Writer
	conn     *websocket.Conn
	incoming <-chan []byte // closed when conn is lost
	resumed  bool
	replay   replay
	pending  map[string]bool // the ids of requests in flight
}

// Run relays until in ends and the last answers are out, or ctx ends.
func (b *Bridge) Run(ctx context.Context, in io.Reader, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := &relay{Bridge: b, out: out, pending: map[string]bool{}}
	if err := r.connect(ctx, true); err != nil {
		return err
	}
	defer r.disconnect()
	lines := wire.NewLineReader(in, 64<<10, bridgeMessageSize)
	// A read of stdin cannot be interrupted, so this one is not waited for.
	input := pipe(ctx, lines.Next)
	var giveUp <-chan time.Time
	for input != nil || len(r.pending) > 0 {
		var redial <-chan time.Time
		if r.conn == nil {
			redial = time.After(redialEvery)
		}
		select {
		case line, open := <-input:
			if !open {
				input, giveUp = nil, time.After(lastAnswersWait)
				continue
			}
			line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF")))
			if len(line) > 0 {
				r.fromClient(ctx, line)
			}
		case line, open := <-r.incoming:
			if !open {
				r.disconnect()
			} else if len(line) > 0 {
				r.fromDaemon(line)
			}
		case <-redial:
			// Only a request starts a daemon, so that `patchbay stop` holds.
			_ = r.connect(ctx, false)
		case <-giveUp:
			return errors.New("the input ended before every request was answered")
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

// pipe sends what next returns to a channel, which it closes at the first error.
func pipe(ctx context.Context, next func() ([]byte, error)) <-chan []byte {
	lines := make(chan []byte, 64)
	go func() {
		defer close(lines)
		for line, err := next(); err == nil; line, err = next() {
			select {
			case lines <- line:
			case <-ctx.Done():
				return
			}
		}
	}()
	return lines
}

// connect opens the socket to the daemon, and repeats on it the requests that
// set the session up. With start it may start a daemon.
func (r *relay) connect(ctx context.Context, start bool) error {
	address, err := r.Locate(ctx, start)
	if err != nil {
		return err
	}
	query := url.Values{paramProject: {r.Project}, paramTools: r.AllowedTools, paramInstructions: {r.Instructions}}
	if r.MaxTools > 0 {
		query.Set(paramMaxTools, strconv.Itoa(r.MaxTools))
	}
	if r.resumed {
		query.Set(paramResumed, "1")
	}
	dialCtx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	conn, resp, err := websocket.Dial(dialCtx, address.URL+r.Route+"?"+query.Encode(), &websocket.DialOptions{ //nolint:bodyclose // Dial does.
		HTTPClient: address.Client, HTTPHeader: http.Header{"Authorization": {"Bearer " + address.Token}, headerHome: {address.HomeToken}}})
	if err != nil && resp != nil {
		body, _ := io.ReadAll(resp.Body)
		return fmt.Errorf("the daemon refused: %s", cmp.Or(wire.String(wire.Get(body, "error", "message")), resp.Status))
	} else if err != nil {
		return fmt.Errorf("cannot reach the daemon at %s: %w", address.URL, err)
	}
	if names, _ := wire.DecodeHeader(resp.Header.Get(headerUnmatched)); names != "" && !r.resumed {
		fmt.Fprintf(r.Stderr, "warning: --allowed-tools: no tool matches %s\n", names)
	}
	conn.SetReadLimit(bridgeMessageSize)
	r.conn, r.resumed = conn, true
	r.incoming = pipe(ctx, func() ([]byte, error) {
		_, line, err := conn.Read(ctx)
		return line, err
	})
	for _, line := range r.replay.lines() {
		_ = conn.Write(ctx, websocket.MessageBinary, line) // The reader finds a failure.
	}
	return nil
}

// disconnect drops the connection, and fails the requests that were on it.
func (r *relay) disconnect() {
	if r.conn == nil {
		return
	}
	_ = r.conn.CloseNow() // It may be closed already.
	for line := range r.incoming {
		if len(line) > 0 {
			r.fromDaemon(line)
		}
	}
	r.conn, r.incoming = nil, nil
	for id := range r.pending {
		r.fail(id, "the Patchbay daemon stopped before it answered; the call may have run")
	}
}

func (r *relay) fail(id, reason string) {
	delete(r.pending, id)
	r.write((&wire.Message{ID: wire.Raw(id), Error: wire.Errorf(wire.CodeInternal, "%s", reason)}).Encode())
}

// write sends the client a line. It ignores a failure, because a client that
// has gone also ends the input.
func (r *relay) write(line []byte) { _, _ = r.out.Write(line) }

// fromClient passes a line to the daemon, and remembers which requests await an
// answer. A request first connects again if the daemon was lost.
func (r *relay) fromClient(ctx context.Context, line []byte) {
	var messages []*wire.Message
	asks := false
	for raw := range wire.Batch(line) {
		m, _ := wire.Parse(raw, bridgeDepth) // The daemon answers a bad one.
		messages, asks = append(messages, m), asks || m.IsRequest()
	}
	var err error
	if r.conn == nil && asks {
		err = r.connect(ctx, true)
	}
	for _, m := range messages {
		switch {
		case m.IsRequest() && err != nil:
			r.fail(string(m.ID), "the request did not run: "+err.Error())
			continue
		case m.IsRequest() && m.Method != wire.Listen:
			r.pending[string(m.ID)] = true
		case m.Method == wire.NotifyCancelled:
			delete(r.pending, string(m.Params.Get("requestId")))
		}
		r.replay.record(m)
	}
	if r.conn == nil {
		return
	}
	if err := r.conn.Write(ctx, websocket.MessageBinary, line); err != nil {
		r.disconnect()
	}
}

// fromDaemon passes a line to the client, unless it only answers a replayed
// request.
func (r *relay) fromDaemon(line []byte) {
	for raw := range wire.Batch(line) {
		envelope := wire.Split(raw)
		if r.replay.isReplayAnswer(envelope) {
			return
		}
		if envelope.Get("method") == nil {
			delete(r.pending, string(envelope.Get("id")))
		}
	}
	r.write(line)
}
