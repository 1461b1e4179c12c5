package endpoint

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
)

var (
	errCancelled   = errors.New("the client cancelled the request")
	errUnreachable = errors.New("the client has no stream open on which to be asked")
)

// A session is a conversation with one client. One without an ID lasts for a
// single HTTP request.
type session struct {
	ID           string
	endpoint     *Endpoint
	ctx          context.Context
	cancel       context.CancelCauseFunc
	outbox       *outbox  // what waits for the GET stream
	duplex       sendLine // set if one connection carries everything
	instructions string
	socket       bool // its requests come without HTTP, where the rate limit counts them
	resumed      bool // the client had a session with an earlier daemon

	mu            sync.Mutex
	caller        gateway.Caller // only Client and Session change
	busy          int            // requests and streams
	lastUsed      time.Time
	exchanges     map[string]*exchange // by request id
	questions     map[string]chan *wire.Message
	lastQuestion  int64
	subscriptions map[string]context.CancelFunc // by URI
	lists         *listWatch                    // set by initialize
	endStream     context.CancelFunc
}

func (s *session) end(cause error) {
	s.cancel(cause)
	s.endpoint.sessions.remove(s)
	s.endpoint.Gateway.Fleet.EndSession(s.ID)
}

// idle returns how long the session has had no request or stream.
func (s *session) idle() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.busy > 0 {
		return 0
	}
	return time.Since(s.lastUsed)
}

// handleNonRequest takes a notification, or the answer to a question.
func (s *session) handleNonRequest(m *wire.Message) {
	s.mu.Lock()
	caller, x := s.caller, s.exchanges[string(m.Params.Get("requestId"))]
	answered := s.questions[string(m.ID)]
	delete(s.questions, string(m.ID))
	s.lastUsed = time.Now()
	s.mu.Unlock()
	switch m.Method {
	case "":
		if answered != nil {
			answered <- m
		}
	case wire.NotifyCancelled:
		if x != nil {
			x.cancel(errCancelled)
		}
	case wire.NotifyInitialized, wire.NotifyProgress:
	default:
		if strings.HasPrefix(m.Method, "notifications/") { // not a request without its id
			s.endpoint.Gateway.Notify(&caller, m.Method, m.Params)
		}
	}
}

// Notify passes on a notification that comes between calls, from a server that
// this session does not share.
func (s *session) Notify(method string, params wire.Object) {
	s.mu.Lock()
	level, initialized := s.caller.Client.LogLevel, s.lists != nil
	s.mu.Unlock()
	if initialized && (method != wire.NotifyLog || wire.Severity(wire.String(params.Get("level"))) >= wire.Severity(level)) {
		s.outbox.send(&wire.Message{Method: method, Params: params})
	}
}

// Ask passes on a request that comes between calls, from a server that this
// session does not share.
func (s *session) Ask(ctx context.Context, method string, params wire.Object) (wire.Object, error) {
	return s.ask(ctx, s.outbox, method, params)
}

// ask sends a legacy client a request, and waits for its answer.
func (s *session) ask(ctx context.Context, out messageSink, method string, params wire.Object) (wire.Object, error) {
	if s.ID == "" {
		return nil, errUnreachable
	}
	answered := make(chan *wire.Message, 1)
	s.mu.Lock()
	s.lastQuestion++
	id := wire.Int(s.lastQuestion)
	put(&s.questions, string(id), answered)
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.questions, string(id))
	}()
	question := &wire.Message{ID: id, Method: method, Params: params}
	sent := out.send(question) || s.outbox.send(question)
	if !sent {
		return nil, errUnreachable
	}
	select {
	case m := <-answered:
		if m.Error != nil {
			return nil, m.Error
		}
		return m.Result, nil
	case <-ctx.Done():
		s.outbox.send(wire.Cancellation(id, "the server no longer needs the answer"))
		return nil, context.Cause(ctx)
	case <-s.ctx.Done():
		return nil, context.Cause(s.ctx)
	case <-time.After(time.Duration(s.endpoint.Gateway.Config().Limits.SessionTimeout)):
		return nil, errors.New("the client did not answer in time (limits.sessionTimeout)")
	}
}

// stream sends what belongs to no request until ctx or the session ends, or a
// newer stream takes over.
func (s *session) stream(ctx context.Context, out messageSink) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	s.mu.Lock()
	if s.endStream != nil {
		s.endStream()
	}
	s.endStream = cancel
	s.busy++
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.busy, s.lastUsed = s.busy-1, time.Now()
	}()
	s.listWatch().requeueUnread()
	s.outbox.deliver(ctx, s.endpoint.Gateway.Changed(), out, func() []string { return s.listWatch().changes() })
}

// listWatch is nil until the session is initialized.
func (s *session) listWatch() *listWatch {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lists
}

// put sets a key of a map that may not have been made yet.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
