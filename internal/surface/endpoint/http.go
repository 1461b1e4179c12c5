package endpoint

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/patchbay/patchbay/internal/base/share"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
)

// post answers a POST of either era: one message, or a legacy batch.
func (e *Endpoint) post(w http.ResponseWriter, r *http.Request, caller gateway.Caller) {
	limits := &e.Gateway.Config().Limits
	body, room, err := e.readBody(w, r, &caller)
	defer func() { room.Release() }() // A call that outlasts the request takes it over.
	if tooLarge, ok := errors.AsType[*wire.TooLargeError](err); ok {
		refuse(w, tooLarge.ID, err)
		return
	} else if err != nil {
		refuse(w, nil, err)
		return
	}
	var m *wire.Message
	if body.Kind() != '[' {
		var refusal *wire.Error
		m, refusal = wire.Parse(body, limits.JSONDepth)
		if refusal != nil {
			refuse(w, m.ID, refusal)
			return
		}
		if e.Peers != nil && sessionHandle(r) == "" {
			forwarded := e.Peers.Forward(w, r, body, stateHandle(m))
			if forwarded {
				return
			}
		}
		if e.Gateway.Traces() {
			adoptTrace(r, m)
		}
		if isModern(m) || hasModernHeader(r, m) {
			e.postModern(w, r, caller, m, room)
			room = nil
			return
		}
	}
	if r.URL.RawQuery != "" && r.URL.Query().Has(paramSession) {
		e.postSSE(w, r, caller, body, room)
		room = nil
		return
	}
	s, err := e.sessionOf(w, r, caller, m)
	if err != nil {
		refuse(w, wire.Get(body, "id"), err)
		return
	}
	if m != nil && !m.IsRequest() {
		s.handleNonRequest(m)
		w.WriteHeader(http.StatusAccepted)
		return
	}
	out := e.newResponse(w, acceptsStream(r), nil)
	if m == nil {
		if b, refusal := s.startBatch(body, out); refusal != nil {
			out.answer(http.StatusOK, &wire.Message{Error: refusal})
		} else {
			out.answerBatch(b)
		}
		return
	}
	// A legacy client that loses its connection has not cancelled anything.
	x := s.beginExchange(m, out)
	defer x.end()
	out.answer(http.StatusOK, x.answer())
}

// hasModernHeader reports whether a request's version header claims a revision
// after the legacy era. An unknown revision on initialize is negotiated instead.
func hasModernHeader(r *http.Request, m *wire.Message) bool {
	version := r.Header.Get(wire.HeaderVersion)
	if m.Method == wire.Initialize {
		return version == wire.Modern
	}
	return version != "" && !wire.IsLegacy(version)
}

func acceptsStream(r *http.Request) bool {
	accept := r.Header.Get("Accept")
	return strings.Contains(accept, eventStream) || strings.Contains(accept, "*/*")
}

// sessionOf returns the session of a legacy request. A request without one is
// served as a conversation of its own.
func (e *Endpoint) sessionOf(w http.ResponseWriter, r *http.Request, caller gateway.Caller, m *wire.Message) (*session, error) {
	if m != nil && m.Method == wire.Initialize && m.IsRequest() {
		s, err := e.openSession(caller)
		if err == nil {
			w.Header().Set(wire.HeaderSession, s.ID)
		}
		return s, err
	}
	if id := r.Header.Get(wire.HeaderSession); id != "" {
		return e.sessions.find(id, caller)
	}
	return e.oneRequestSession(r.Context(), caller), nil
}

// postModern answers a modern request, which has no session. Some of its errors
// have an HTTP status of their own. It takes over room, which the request holds.
func (e *Endpoint) postModern(w http.ResponseWriter, r *http.Request, caller gateway.Caller, m *wire.Message, room *share.Lease) {
	if !m.IsRequest() {
		room.Release()
		w.WriteHeader(http.StatusAccepted)
		return
	}
	if refusal := cmp.Or(checkEnvelope(m), checkHeaders(r.Header, m), checkVersion(m)); refusal != nil {
		room.Release()
		refuse(w, m.ID, refusal)
		return
	}
	out := e.newResponse(w, acceptsStream(r), nil)
	x := e.oneRequestSession(r.Context(), caller).beginExchange(m, out)
	defer x.end()
	x.requestRoom = room
	x.header = http.Header{}
	for name, values := range r.Header {
		if strings.HasPrefix(name, wire.HeaderParam) {
			x.header[name] = values
		}
	}
	answer, status := x.answer(), http.StatusOK
	if answer != nil && answer.Error != nil {
		switch answer.Error.Code {
		case wire.CodeMethodNotFound:
			status = http.StatusNotFound
		case wire.CodeHeaderMismatch, wire.CodeMissingCapability, wire.CodeUnsupportedVersion:
			status = http.StatusBadRequest
		}
	}
	out.answer(status, answer)
}

func checkHeaders(h http.Header, m *wire.Message) *wire.Error {
	err := cmp.Or(wire.CheckHeader(h, wire.HeaderVersion, versionOf(m)), wire.CheckHeader(h, wire.HeaderMethod, m.Method))
	if name, named := wire.RoutingName(m.Method, m.Params); err == nil && named {
		return wire.CheckHeader(h, wire.HeaderName, name)
	}
	return err
}

// serveStream holds the GET stream on which a legacy session is sent what
// belongs to no request.
func (e *Endpoint) serveStream(w http.ResponseWriter, r *http.Request, caller gateway.Caller) {
	s, err := e.sessions.find(r.Header.Get(wire.HeaderSession), caller)
	if err != nil {
		refuse(w, nil, err)
		return
	}
	ctx, out := e.openStream(w, r)
	defer out.close()
	out.write([]byte(": open\n\n"))
	s.stream(ctx, out)
}

// openStream returns a response, and a context that ends with its reader.
func (e *Endpoint) openStream(w http.ResponseWriter, r *http.Request) (context.Context, *response) {
	ctx, cancel := context.WithCancel(r.Context())
	return ctx, e.newResponse(w, true, cancel)
}

func (e *Endpoint) endSession(w http.ResponseWriter, r *http.Request, caller gateway.Caller) {
	s, err := e.sessions.find(r.Header.Get(wire.HeaderSession), caller)
	if err != nil {
		refuse(w, nil, err)
		return
	}
	s.end(errCancelled)
	w.WriteHeader(http.StatusNoContent)
}
