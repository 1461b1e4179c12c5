package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/patchbay/patchbay/internal/base/share"
	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/base/version"
	"github.com/patchbay/patchbay/internal/base/wire"
)

// NewTransport returns an HTTP transport fit for many calls at once.
func NewTransport() *http.Transport {
	t := http.DefaultTransport.(*http.Transport).Clone()
	t.MaxIdleConns, t.MaxIdleConnsPerHost = 1024, 256
	return t
}

const (
	// maxUnawaited bounds the answers and notifications on their way to a server.
	maxUnawaited = 2048
	// closeWait is how long a server gets to end a stream that it has answered
	// on. One that does so keeps its connection for the next call.
	closeWait = time.Second
)

// An httpTransport is what Streamable HTTP and HTTP+SSE share.
type httpTransport struct {
	conn   *Conn
	client *http.Client
	ctx    context.Context // ends when the transport closes
	cancel context.CancelFunc

	unawaited atomic.Int64

	mu sync.Mutex // orders wg.Go before wg.Wait
	wg sync.WaitGroup
}

// init prepares the transport of one connection. Each has a cookie jar of its
// own, since a load balancer may tie a session to one replica with a cookie.
func (w *httpTransport) init(c *Conn) {
	jar, _ := cookiejar.New(nil) // It never fails. Requests go to one origin, so it needs no list of public suffixes.
	w.conn = c
	w.client = &http.Client{Transport: c.spec.roundTripper(), CheckRedirect: sameOrigin, Jar: jar}
	w.ctx, w.cancel = context.WithCancel(context.Background())
}

// sameOrigin keeps credentials, which can be in any header, from following a
// redirect elsewhere.
func sameOrigin(next *http.Request, via []*http.Request) error {
	switch first := via[0]; {
	case next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host:
		return fmt.Errorf("the server redirects to %s://%s; if you trust that address, put it in the entry", next.URL.Scheme, next.URL.Host)
	case next.Method != first.Method || len(via) > 5:
		return http.ErrUseLastResponse
	}
	return nil
}

// goUnlessClosed runs f on a goroutine that stop waits for. It fails once the
// transport is closed.
func (w *httpTransport) goUnlessClosed(f func()) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ctx.Err() != nil {
		return notSent{error: ErrStopped}
	}
	w.wg.Go(f)
	return nil
}

func (w *httpTransport) stop() {
	w.mu.Lock()
	w.cancel()
	w.mu.Unlock()
	w.wg.Wait()
}

// dispatch runs post, which delivers one message. A request goes on its own
// goroutine, and its failure ends its call.
func (w *httpTransport) dispatch(m *wire.Message, owner *call, post func(context.Context) error) error {
	if owner != nil {
		ctx, cancel := context.WithCancel(w.ctx)
		owner.abort = cancel
		return w.goUnlessClosed(func() {
			defer cancel()
			if err := post(ctx); err != nil && w.ctx.Err() == nil {
				w.conn.finish(owner, nil, err)
			}
		})
	}
	bounded := func() error {
		ctx, cancel := context.WithTimeout(w.ctx, w.conn.spec.connectTimeout())
		defer cancel()
		return post(ctx)
	}
	if m.Method == wire.NotifyInitialized { // What follows must not overtake it.
		return bounded()
	}
	unawaited := w.unawaited.Add(1)
	if unawaited > maxUnawaited {
		w.unawaited.Add(-1)
		return &RefusedError{Reason: "it does not take what is sent to it"}
	}
	return w.goUnlessClosed(func() {
		defer w.unawaited.Add(-1)
		_ = bounded() // Nobody waits for an answer or a notification to arrive.
	})
}

func (*httpTransport) neverRead(*call) bool { return false }

// do makes a request with the entry's headers. Any status but 2xx is an error.
// Errors never quote the URL, which may hold a key.
func (w *httpTransport) do(ctx context.Context, method, address string, header http.Header, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the URL is not valid")
	}
	req.Header.Set("User-Agent", "patchbay/"+version.String())
	for name, value := range w.conn.spec.Entry.Headers {
		req.Header.Set(name, string(value))
	}
	maps.Copy(req.Header, header)
	req.Header.Set("Accept", "text/event-stream")
	if body != nil {
		req.Header.Set("Accept", "application/json, text/event-stream")
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := w.client.Do(req)
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	if e, ok := errors.AsType[*net.OpError](err); ok && e.Op == "dial" && ctx.Err() == nil {
		w.conn.disconnect(err)
		return nil, notSent{error: err}
	} else if err != nil {
		return nil, err
	}
	if resp.StatusCode/100 == 2 {
		return resp, nil
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10))
	return nil, &statusError{code: resp.StatusCode, body: bytes.TrimSpace([]byte(w.conn.spec.Log.Secrets.Text(string(text))))}
}

// A statusError is an HTTP response that is not a success.
type statusError struct {
	code int
	body []byte
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("the server answered HTTP %d %s", e.code, http.StatusText(e.code))
	detail := string(e.body)
	if refusal := e.refusal(); refusal != nil {
		detail = refusal.Message
	}
	if detail == "" || detail[0] == '<' {
		return text
	}
	return text + ": " + textfile.Clip(strings.Join(strings.Fields(detail), " "), 200)
}

func (e *statusError) Is(target error) bool {
	return target == ErrUnauthorized && e.code == http.StatusUnauthorized
}

// refusal returns the JSON-RPC error in the body, if there is one.
func (e *statusError) refusal() *wire.Error {
	if m, err := wire.Parse(e.body, 100); err == nil && wire.Get(e.body, "error", "code") != nil {
		return m.Error
	}
	return nil
}

func isEventStream(resp *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), "text/event-stream")
}

// readEvents hands the messages of an event stream to the connection until the
// stream ends. origin is the call whose response the stream is, or nil.
func (w *httpTransport) readEvents(events eventStream, origin *call) {
	for answered := false; ; {
		if !answered && origin != nil && w.conn.finished(origin) {
			answered = true
			defer time.AfterFunc(closeWait, origin.abort).Stop()
		}
		event, err := events.Next()
		room := events.meter.EndMessage()
		if err == nil && (event.Name == "" || event.Name == "message") {
			w.conn.receive(event.Data, origin, room)
			continue
		}
		room.Release()
		if tooLarge, ok := errors.AsType[*wire.TooLargeError](err); ok {
			w.conn.rejectMessage(tooLarge.ID, tooLarge.Method, tooLarge, origin)
		} else if err != nil {
			return
		}
	}
}

// An eventStream reads a server's events, with the meter of the room that they take.
type eventStream struct {
	*wire.EventReader
	meter *share.Meter
}

func (w *httpTransport) eventReader(ctx context.Context, body io.Reader) eventStream {
	meter := w.conn.spec.Sender.Meter(ctx, body)
	return eventStream{EventReader: wire.NewEventReader(meter, int(w.conn.spec.Limits.MessageSize)), meter: meter}
}
