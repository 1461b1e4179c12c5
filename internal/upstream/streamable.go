package upstream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
)

var (
	errSessionEnded = errors.New("the server ended the session")
	errNoAnswer     = errors.New("the server closed the response without an answer")
)

// A streamableTransport is the Streamable HTTP transport, of either era.
type streamableTransport struct {
	httpTransport
	session atomic.Pointer[string]
}

func newStreamable(c *Conn) *streamableTransport {
	t := &streamableTransport{}
	t.init(c)
	return t
}

func (t *streamableTransport) send(m *wire.Message, owner *call) error {
	header := t.header()
	if owner != nil && owner.modern {
		maps.Copy(header, owner.header)
		header.Set(wire.HeaderVersion, wire.Modern)
		header.Set(wire.HeaderMethod, m.Method)
		if name, ok := wire.RoutingName(m.Method, m.Params); ok {
			header.Set(wire.HeaderName, wire.EncodeHeader(name))
		}
	}
	return t.dispatch(m, owner, func(ctx context.Context) error { return t.post(ctx, m, header, owner) })
}

func (t *streamableTransport) header() http.Header {
	header := http.Header{}
	if session := t.session.Load(); session != nil {
		header.Set(wire.HeaderSession, *session)
	}
	if hello := t.conn.hello.Load(); hello != nil {
		header.Set(wire.HeaderVersion, hello.Version)
	}
	return header
}

// post sends one message and reads its response. owner is the call that the
// message opens, or nil.
func (t *streamableTransport) post(ctx context.Context, m *wire.Message, header http.Header, owner *call) error {
	resp, err := t.do(ctx, http.MethodPost, t.conn.spec.Entry.URL, header, m.Encode())
	if err != nil {
		return t.handleRefusal(err)
	}
	defer resp.Body.Close()
	if session := resp.Header.Get(wire.HeaderSession); session != "" && m.Method == wire.Initialize {
		t.session.Store(&session)
	}
	if owner == nil {
		return nil
	}
	if resp.StatusCode == http.StatusAccepted && !isEventStream(resp) && m.Method != wire.Discover {
		return nil // Some servers answer on the GET stream.
	}
	body, format, err := sniffBody(resp)
	switch {
	case err != nil:
		return err
	case format == eventBody:
		return t.readCallStream(ctx, body, owner)
	case format == jsonBody && isEventStream(resp):
		return t.readJSONStream(ctx, body, owner)
	case format == jsonBody:
		return t.readJSON(ctx, body, resp.ContentLength, owner)
	}
	return errors.New("the server's answer is not MCP; check the URL")
}

// handleRefusal acts on what a refusal says about the session. Only 404 promises
// that the request did not run, so only that allows a retry.
func (t *streamableTransport) handleRefusal(err error) error {
	status, ok := errors.AsType[*statusError](err)
	if !ok {
		return err
	}
	inSession := t.session.Load() != nil
	switch refusal := status.refusal(); {
	case status.code == http.StatusUnauthorized:
		t.conn.disconnect(err)
		return notSent{error: err}
	case inSession && status.code == http.StatusNotFound && (refusal == nil || refusal.Code != wire.CodeMethodNotFound):
		t.conn.disconnect(errSessionEnded)
		return notSent{error: errSessionEnded}
	case inSession && bytes.Contains(bytes.ToLower(status.body), []byte("session")):
		t.conn.disconnect(errSessionEnded)
	case refusal != nil:
		return refusal
	}
	return err
}

// readCallStream reads a call's stream. If a legacy server closes that early, having
// numbered its events, the rest is fetched by GET; nothing is sent twice.
func (t *streamableTransport) readCallStream(ctx context.Context, body io.Reader, owner *call) error {
	events := t.eventReader(ctx, body)
	t.readEvents(events, owner)
	for !t.conn.finished(owner) {
		if events.LastID == "" || owner.modern || !wake.Sleep(ctx, cmp.Or(events.Retry, time.Second)) {
			return errNoAnswer
		}
		var err error
		events, err = t.readGETStream(ctx, events, owner, func() {})
		if err != nil {
			return errNoAnswer
		}
	}
	return nil
}

// readGETStream reads a GET stream to its end, carrying on from an earlier reader.
func (t *streamableTransport) readGETStream(ctx context.Context, earlier eventStream, origin *call, opened func()) (eventStream, error) {
	header := t.header()
	if earlier.LastID != "" {
		header.Set("Last-Event-Id", earlier.LastID)
	}
	resp, err := t.do(ctx, http.MethodGet, t.conn.spec.Entry.URL, header, nil)
	if err != nil {
		return earlier, err
	}
	defer resp.Body.Close()
	if !isEventStream(resp) {
		return earlier, &statusError{code: http.StatusMethodNotAllowed}
	}
	opened()
	events := t.eventReader(ctx, resp.Body)
	events.LastID, events.Retry = earlier.LastID, earlier.Retry
	t.readEvents(events, origin)
	return events, nil
}

// keepGETStreamOpen holds the GET stream on which a legacy server sends
// messages outside any call, and opens it again whenever it ends. It returns if
// the server offers none. tried is called each time that the stream has opened
// or has failed to.
func (t *streamableTransport) keepGETStreamOpen(tried func()) {
	events, offered := eventStream{EventReader: &wire.EventReader{}}, false
	for failures := 0; ; failures++ {
		began := time.Now()
		var err error
		events, err = t.readGETStream(t.ctx, events, nil, func() {
			offered = true
			t.conn.listChanged.Raise() // A change may have been announced to nobody.
			tried()
		})
		tried()
		if status, ok := errors.AsType[*statusError](err); ok && status.code/100 == 4 && status.code != http.StatusConflict {
			if offered {
				t.conn.disconnect(errSessionEnded)
			}
			return
		}
		if time.Since(began) > stableAfter {
			failures = 0
		}
		if !wake.Sleep(t.ctx, max(events.Retry, backoff(failures+1))) {
			return
		}
	}
}

func (t *streamableTransport) close(cause error) error {
	t.stop()
	if t.session.Load() != nil && errors.Is(cause, ErrStopped) {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if resp, err := t.do(ctx, http.MethodDelete, t.conn.spec.Entry.URL, t.header(), nil); err == nil {
			resp.Body.Close()
		}
	}
	return cause
}
