package endpoint

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
)

const (
	eventStream = "text/event-stream"
	// A response is never silent for longer than two of these. Node's fetch and
	// most proxies give up on one that stays silent for a minute or more.
	keepAlive = 10 * time.Second
)

// A messageSink takes messages to a client.
type messageSink interface {
	// send may block on a slow client, and reports whether the message went.
	send(*wire.Message) bool
}

// A response is the body of one HTTP response. It stays plain JSON, which is
// cheapest for both ends, unless something has to be sent before the answer.
type response struct {
	w          http.ResponseWriter
	keepAlives *keepAliveSender // nil if the client does not take a stream
	broken     func()           // called when the client stops reading

	mu        sync.Mutex
	streaming bool
	closed    bool
}

// A keepAliveSender keeps open responses from falling silent. It serves them
// all with one timer, because a timer for each would cost a quick call a tenth
// more.
type keepAliveSender struct {
	mu   sync.Mutex
	open map[*response]bool // whether it was open at the last round already
}

// newResponse begins a response, which must be finished or closed.
func (k *keepAliveSender) newResponse(w http.ResponseWriter, streams bool, broken func()) *response {
	r := &response{w: w, broken: broken}
	if streams {
		r.keepAlives = k
		k.mu.Lock()
		defer k.mu.Unlock()
		put(&k.open, r, false)
	}
	return r
}

func (k *keepAliveSender) run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for wake.Sleep(ctx, keepAlive) {
		k.mu.Lock()
		for r, old := range k.open {
			k.open[r] = true
			if old {
				wg.Go(func() { r.write([]byte(": keep-alive\n\n")) })
			}
		}
		k.mu.Unlock()
	}
}

func (r *response) send(m *wire.Message) bool {
	return r.write(wire.AppendEvent(nil, "message", m.Encode()))
}

// write adds to the event stream, and opens it if need be.
func (r *response) write(data []byte) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || r.keepAlives == nil {
		return false
	}
	if !r.streaming {
		r.streaming = true
		r.w.Header().Set("Content-Type", eventStream)
		r.w.Header().Set("Cache-Control", "no-cache")
		r.w.Header().Set("X-Accel-Buffering", "no")
	}
	control := http.NewResponseController(r.w)
	_ = control.SetWriteDeadline(writeDeadline(len(data))) // Every real writer has one.
	_, err := r.w.Write(data)
	if err == nil {
		err = control.Flush()
	}
	if err != nil {
		r.closed = true
		if r.broken != nil {
			r.broken()
		}
	}
	return !r.closed
}

// answer finishes the response with a message, or with none if m is nil.
func (r *response) answer(status int, m *wire.Message) {
	if m == nil {
		r.finish(status, nil)
		return
	}
	head, large, tail := m.EncodeParts()
	r.finish(status, head, large, tail)
}

// finish sends the answer, which is in parts or else nil, and closes the response.
func (r *response) finish(status int, parts ...[]byte) {
	answered := parts[0] != nil
	r.mu.Lock()
	plain := !r.streaming && (answered || r.keepAlives == nil)
	r.closed = r.closed || plain
	r.mu.Unlock()
	switch {
	case plain && answered:
		writeJSON(r.w, status, parts...)
	case plain:
		r.w.WriteHeader(http.StatusAccepted)
	case answered:
		r.write(wire.AppendEvent(nil, "message", slices.Concat(parts...)))
	default:
		r.write(nil)
	}
	r.close()
}

func (r *response) close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	if k := r.keepAlives; k != nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.open, r)
	}
}
