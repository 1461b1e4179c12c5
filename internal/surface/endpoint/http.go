package endpoint

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
)

// maxBatch bounds the messages of one batch, which revision 2025-03-26 allows.
const maxBatch = 256

// post answers a POST of either era: one message, or a legacy batch.
func (e *Endpoint) post(w http.ResponseWriter, r *http.Request, caller gateway.Caller) {
	limits := &e.Gateway.Config().Limits
	body, err := readBody(r, int(limits.MessageSize))
	if tooLarge, ok := errors.AsType[*wire.TooLargeError](err); ok {
		refuse(w, tooLarge.ID, err)
		return
	} else if err != nil {
		refuse(w, nil, fault.Invalid.Errorf("the request's body was cut short"))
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
			e.postModern(w, r, caller, m)
			return
		}
	}
	if r.URL.RawQuery != "" && r.URL.Query().Has(paramSession) {
		e.postSSE(w, r, caller, body)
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
	out := e.keepAlives.newResponse(w, acceptsStream(r), nil)
	if m == nil {
		out.finish(http.StatusOK, s.batch(body, out))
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

func encode(m *wire.Message) []byte {
	if m == nil {
		return nil
	}
	return m.Encode()
}

func acceptsStream(r *http.Request) bool {
	accept := r.Header.Get("Accept")
	return strings.Contains(accept, eventStream) || strings.Contains(accept, "*/*")
}

// readBody reads a request's body, or returns a *wire.TooLargeError if it is
// over the limit. It trusts Content-Length for an allocation only up to a few
// megabytes.
func readBody(r *http.Request, limit int) (wire.Raw, error) {
	if n := r.ContentLength; n >= 0 && n <= int64(min(limit, 4<<20)) {
		body := make([]byte, n)
		_, err := io.ReadFull(r.Body, body)
		return bytes.TrimPrefix(body, []byte("\uFEFF")), err
	}
	keep := limit + 1
	if r.ContentLength > int64(limit) {
		keep = 512 // enough to find the id
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, int64(keep)))
	if err == nil && (len(body) > limit || r.ContentLength > int64(limit)) {
		// Most clients read no answer until they have sent everything.
		_, _ = io.CopyN(io.Discard, r.Body, 4*int64(limit))
		err = wire.TooLarge(limit, body, nil)
	}
	return body, err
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

// batch answers the messages of a batch together.
func (s *session) batch(body wire.Raw, out messageSink) []byte {
	messages := slices.Collect(wire.Batch(body))
	if len(messages) == 0 || len(messages) > maxBatch {
		return encode(&wire.Message{Error: wire.Errorf(wire.CodeInvalidRequest, "a batch must have 1 to %d messages", maxBatch)})
	}
	answers := make([]wire.Raw, len(messages))
	var wg sync.WaitGroup
	for i, raw := range messages {
		switch m, refusal := wire.Parse(raw, s.endpoint.Gateway.Config().Limits.JSONDepth); {
		case refusal != nil:
			answers[i] = bytes.TrimSpace(encode(&wire.Message{ID: m.ID, Error: refusal}))
		case m.IsRequest():
			x := s.beginExchange(m, out)
			wg.Go(func() {
				defer x.end()
				answers[i] = bytes.TrimSpace(encode(x.answer()))
			})
		default:
			s.handleNonRequest(m)
		}
	}
	wg.Wait()
	answers = slices.DeleteFunc(answers, func(a wire.Raw) bool { return len(a) == 0 })
	if len(answers) == 0 {
		return nil
	}
	return append(wire.Array(answers...), '\n')
}

// postModern answers a modern request, which has no session. Some of its errors
// have an HTTP status of their own.
func (e *Endpoint) postModern(w http.ResponseWriter, r *http.Request, caller gateway.Caller, m *wire.Message) {
	if !m.IsRequest() {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	if refusal := cmp.Or(checkEnvelope(m), checkHeaders(r.Header, m), checkVersion(m)); refusal != nil {
		refuse(w, m.ID, refusal)
		return
	}
	out := e.keepAlives.newResponse(w, acceptsStream(r), nil)
	x := e.oneRequestSession(r.Context(), caller).beginExchange(m, out)
	defer x.end()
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
	return ctx, e.keepAlives.newResponse(w, true, cancel)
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
