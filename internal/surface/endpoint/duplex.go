package endpoint

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
)

// This file has the two transports that carry a whole session on one
// connection: HTTP+SSE, and the WebSocket behind `patchbay mcp`.

// The query parameters of the MCP routes.
const (
	paramProject      = "project"
	paramSession      = "session"
	paramTools        = "allowed_tools"
	paramInstructions = "instructions"
	paramResumed      = "resumed"
)

// headerHome has the admin's token, from a bridge that can read the daemon's home.
const headerHome = "Patchbay-Home-Token"

// headerUnmatched lists the allowed tools that match nothing.
const headerUnmatched = "Patchbay-Unmatched"

// receive takes a message or a batch from a session that has one connection, on
// which the answer goes back. It does not wait for the answer.
func (s *session) receive(data wire.Raw) {
	if data.Kind() == '[' {
		s.endpoint.wg.Go(func() {
			if answer := s.batch(data, s.duplex); answer != nil {
				s.duplex(answer)
			}
		})
		return
	}
	switch m, refusal := wire.Parse(data, s.endpoint.Gateway.Config().Limits.JSONDepth); {
	case refusal != nil:
		s.duplex.send(&wire.Message{ID: m.ID, Error: refusal})
	case m.IsRequest():
		x := s.beginExchange(m, s.duplex)
		respond := func() {
			defer x.end()
			if answer := x.answer(); answer != nil {
				s.duplex.send(answer)
			}
		}
		if m.Method == wire.Initialize || m.Method == wire.SetLevel {
			respond()               // What follows depends on it.
			s.outbox.filled.Raise() // A resumed session has lists to announce.
		} else {
			s.endpoint.wg.Go(respond)
		}
	default:
		s.handleNonRequest(m)
	}
}

// A sendLine is a messageSink that takes encoded messages.
type sendLine func([]byte) bool

func (f sendLine) send(m *wire.Message) bool { return f(m.Encode()) }

// serveSSE opens a session on the HTTP+SSE transport of revision 2024-11-05.
func (e *Endpoint) serveSSE(w http.ResponseWriter, r *http.Request, caller gateway.Caller) {
	ctx, out := e.openStream(w, r)
	defer out.close()
	s, err := e.openSession(caller, func(s *session) {
		s.duplex = func(line []byte) bool { return out.write(wire.AppendEvent(nil, "message", line)) }
	})
	if err != nil {
		refuse(w, nil, err)
		return
	}
	defer s.end(errCancelled)
	out.write(wire.AppendEvent(nil, "endpoint", []byte(r.URL.EscapedPath()+"?"+paramSession+"="+s.ID)))
	s.stream(ctx, s.duplex)
}

func (e *Endpoint) postSSE(w http.ResponseWriter, r *http.Request, caller gateway.Caller, body wire.Raw) {
	s, err := e.sessions.find(r.URL.Query().Get(paramSession), caller)
	if err == nil && s.duplex == nil {
		err = fault.Invalid.Errorf("this session takes its id in the %s header", wire.HeaderSession)
	}
	if err != nil {
		refuse(w, nil, err)
		return
	}
	s.receive(body)
	w.WriteHeader(http.StatusAccepted)
}

// serveSocket carries what `patchbay mcp` reads and writes, a line to a
// WebSocket message, with an agent's rights.
func (e *Endpoint) serveSocket(w http.ResponseWriter, r *http.Request, caller gateway.Caller) {
	query := r.URL.Query()
	caller.Identity = caller.AsAgent(query[paramTools]...)
	var conn *websocket.Conn
	s, err := e.openSession(caller, func(s *session) {
		s.socket = true
		s.instructions, s.resumed = query.Get(paramInstructions), query.Has(paramResumed)
		if s.resumed { // A late answer to the last daemon's question must match none of this one's.
			s.lastQuestion = time.Now().UnixMilli()
		}
		s.duplex = func(line []byte) bool {
			ctx, cancel := context.WithDeadline(context.Background(), writeDeadline(len(line)))
			defer cancel()
			return conn.Write(ctx, websocket.MessageBinary, line) == nil
		}
	})
	if err != nil {
		refuse(w, nil, err)
		return
	}
	defer s.end(errCancelled)
	if len(query[paramTools]) > 0 {
		w.Header().Set(headerUnmatched, wire.EncodeHeader(strings.Join(e.Gateway.Discover(r.Context(), &caller).Unmatched(), ", ")))
	}
	conn, err = websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has answered.
	}
	defer conn.CloseNow() //nolint:errcheck // The peer may have closed it first.
	conn.SetReadLimit(-1)
	e.wg.Go(func() { s.stream(s.ctx, s.duplex) })
	e.wg.Go(func() {
		for wake.Sleep(s.ctx, keepAlive) {
			s.duplex(nil)
		}
	})
	for {
		_, message, err := conn.Reader(s.ctx)
		if err != nil {
			return
		}
		line, err := wire.ReadAll(message, int(e.Gateway.Config().Limits.MessageSize))
		if tooLarge, ok := errors.AsType[*wire.TooLargeError](err); ok {
			s.duplex.send(&wire.Message{ID: tooLarge.ID, Error: wire.Errorf(wire.CodeInvalidRequest, "%v", err)})
		} else if err == nil {
			s.receive(line)
		}
	}
}
