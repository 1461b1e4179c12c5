package endpoint

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/share"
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
// which the answer goes back. It releases room once the message is done with.
// It does not wait for the answer, unless the session has too many open already.
func (s *session) receive(data wire.Raw, room *share.Lease) {
	if data.Kind() == '[' {
		s.receiveBatch(data, room)
		return
	}
	m, refusal := wire.Parse(data, s.endpoint.Gateway.Config().Limits.JSONDepth)
	if refusal != nil || !m.IsRequest() {
		defer room.Release()
	}
	switch {
	case refusal != nil:
		s.duplex.send(&wire.Message{ID: m.ID, Error: refusal})
	case m.IsRequest():
		x := s.beginExchange(m, s.duplex)
		x.requestRoom = room
		respond := func() {
			defer x.end()
			if answer := x.answer(); answer != nil {
				s.duplex.send(answer)
			}
		}
		switch {
		case m.Method == wire.Initialize || m.Method == wire.SetLevel:
			respond()               // What follows depends on it.
			s.outbox.filled.Raise() // A resumed session has lists to announce.
		case x.overLimit:
			respond()
		default:
			s.endpoint.wg.Go(respond)
		}
	default:
		s.handleNonRequest(m)
	}
}

func (s *session) receiveBatch(data wire.Raw, room *share.Lease) {
	b, refusal := s.startBatch(data, s.duplex)
	if refusal != nil {
		room.Release()
		s.duplex.send(&wire.Message{Error: refusal})
		return
	}
	respond := func() {
		defer room.Release()
		b.deliver(func(elements [][]byte, _ bool) {
			if len(elements) > 0 {
				s.duplex(asArrayLine(elements)...)
			}
		})
	}
	if b.isAllRefused {
		respond()
	} else {
		s.endpoint.wg.Go(respond)
	}
}

// serveSSE opens a session on the HTTP+SSE transport of revision 2024-11-05.
func (e *Endpoint) serveSSE(w http.ResponseWriter, r *http.Request, caller gateway.Caller) {
	ctx, out := e.openStream(w, r)
	defer out.close()
	s, err := e.openSession(caller, func(s *session) {
		s.duplex = out.sendEvent
	})
	if err != nil {
		refuse(w, nil, err)
		return
	}
	defer s.end(errCancelled)
	out.write(wire.AppendEvent(nil, "endpoint", []byte(r.URL.EscapedPath()+"?"+paramSession+"="+s.ID)))
	s.stream(ctx, s.duplex)
}

func (e *Endpoint) postSSE(w http.ResponseWriter, r *http.Request, caller gateway.Caller, body wire.Raw, room *share.Lease) {
	s, err := e.sessions.find(r.URL.Query().Get(paramSession), caller)
	if err == nil && s.duplex == nil {
		err = fault.Invalid.Errorf("this session takes its id in the %s header", wire.HeaderSession)
	}
	if err != nil {
		room.Release()
		refuse(w, nil, err)
		return
	}
	s.receive(body, room)
	w.WriteHeader(http.StatusAccepted)
}

// serveSocket carries what `patchbay mcp` reads and writes, a line to a
// WebSocket message, with an agent's rights.
func (e *Endpoint) serveSocket(w http.ResponseWriter, r *http.Request, caller gateway.Caller) {
	query := r.URL.Query()
	caller.Identity = caller.AsAgent(query[paramTools]...)
	out := &socketWriter{endpoint: e}
	s, err := e.openSession(caller, func(s *session) {
		s.socket = true
		s.instructions, s.resumed = query.Get(paramInstructions), query.Has(paramResumed)
		if s.resumed { // A late answer to the last daemon's question must match none of this one's.
			s.lastQuestion = time.Now().UnixMilli()
		}
		s.duplex = out.sendLine
	})
	if err != nil {
		refuse(w, nil, err)
		return
	}
	defer s.end(errCancelled)
	if len(query[paramTools]) > 0 {
		w.Header().Set(headerUnmatched, wire.EncodeHeader(strings.Join(e.Gateway.Discover(r.Context(), &caller).Unmatched(), ", ")))
	}
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has answered.
	}
	defer conn.CloseNow() //nolint:errcheck // The peer may have closed it first.
	conn.SetReadLimit(-1)
	out.attach(conn)
	defer context.AfterFunc(s.ctx, out.cutOff)()
	e.wg.Go(func() { s.stream(s.ctx, s.duplex) })
	e.wg.Go(func() {
		for wake.Sleep(s.ctx, keepAlive) {
			s.duplex()
		}
	})
	s.readSocket(conn)
}

// readSocket receives messages until the connection is closed.
func (s *session) readSocket(conn *websocket.Conn) {
	g := s.endpoint.Gateway
	for {
		_, message, err := conn.Reader(context.Background())
		if err != nil {
			return
		}
		meter := g.Fleet.UserAsSender(s.caller.UserID).Meter(s.ctx, message)
		line, err := wire.ReadAll(meter, int(g.Config().Limits.MessageSize))
		if err == nil {
			s.receive(line, meter.EndMessage())
			continue
		}
		meter.EndMessage().Release()
		tooLarge, ok := errors.AsType[*wire.TooLargeError](err)
		if !ok {
			return
		}
		s.duplex.send(&wire.Message{ID: tooLarge.ID, Error: wire.Errorf(wire.CodeInvalidRequest, "%v", err)})
	}
}
