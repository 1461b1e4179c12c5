package endpoint

import (
	"context"
	"net/http"
	"slices"
	"strconv"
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

// A sendLine is a messageSink that takes an encoded line, in parts.
type sendLine func(parts ...[]byte) bool

func (f sendLine) send(m *wire.Message) bool {
	head, large, tail := m.EncodeParts()
	return f(head, large, tail)
}

// A response is the body of one HTTP response. It stays plain JSON, which is
// cheapest for both ends, unless something has to be sent before the answer.
type response struct {
	endpoint  *Endpoint
	w         http.ResponseWriter
	mayStream bool   // the client takes an event stream
	broken    func() // called when the client stops reading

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
func (e *Endpoint) newResponse(w http.ResponseWriter, mayStream bool, broken func()) *response {
	r := &response{endpoint: e, w: w, mayStream: mayStream, broken: broken}
	if mayStream {
		k := &e.keepAlives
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

func (r *response) send(m *wire.Message) bool { return sendLine(r.sendEvent).send(m) }

// sendEvent sends a line as an event.
func (r *response) sendEvent(line ...[]byte) bool {
	return r.write(slices.Concat([][]byte{[]byte("event: message\ndata: ")}, line, [][]byte{[]byte("\n")})...)
}

// write adds to the event stream, and opens it if need be.
func (r *response) write(parts ...[]byte) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || !r.mayStream {
		return false
	}
	if !r.streaming {
		r.streaming = true
		r.w.Header().Set("Content-Type", eventStream)
		r.w.Header().Set("Cache-Control", "no-cache")
		r.w.Header().Set("X-Accel-Buffering", "no")
	}
	if err := r.endpoint.writeHTTP(r.w, parts); err != nil {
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
	r.finish(status, [][]byte{head, large, tail})
}

// answerBatch finishes the response with the answers to a batch.
func (r *response) answerBatch(b *batch) {
	// Where there can be no stream, answers that go early begin the one array.
	isArrayOpen := false
	b.deliver(func(elements [][]byte, isLast bool) {
		switch {
		case isLast && !isArrayOpen && len(elements) == 0:
			r.finish(http.StatusOK, nil)
		case isLast && !isArrayOpen:
			r.finish(http.StatusOK, asArrayLine(elements))
		case len(elements) == 0:
		case r.mayStream:
			r.sendEvent(asArrayLine(elements)...)
		case isArrayOpen:
			r.writePlain(slices.Insert(elements, 0, []byte(",")))
		default:
			isArrayOpen = true
			r.w.Header()["Content-Type"] = jsonType
			r.writePlain(slices.Insert(elements, 0, []byte("[")))
		}
	})
	if isArrayOpen {
		r.writePlain([][]byte{[]byte("]\n")})
	}
}

// writePlain adds to a body that is not a stream, unless its client has been cut off.
func (r *response) writePlain(parts [][]byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = r.closed || r.endpoint.writeHTTP(r.w, parts) != nil
}

// finish sends the answer, which is a line in parts or else nil, and closes the response.
func (r *response) finish(status int, line [][]byte) {
	answered := line != nil
	r.mu.Lock()
	plain := !r.streaming && (answered || !r.mayStream)
	r.closed = r.closed || plain
	r.mu.Unlock()
	switch {
	case plain && answered:
		r.writeJSON(status, line)
	case plain:
		r.w.WriteHeader(http.StatusAccepted)
	case answered:
		r.sendEvent(line...)
	default:
		r.write()
	}
	r.close()
}

// writeJSON sends the whole of a plain response. If the client has gone, nobody else needs to know.
func (r *response) writeJSON(status int, parts [][]byte) {
	r.w.Header()["Content-Type"] = jsonType
	size := sizeOf(parts)
	if size <= 1024 { // net/http measures a short one itself, for less, and it cannot fill a socket.
		r.w.WriteHeader(status)
		_, _ = r.w.Write(join(parts))
		return
	}
	r.w.Header().Set("Content-Length", strconv.Itoa(size))
	r.w.WriteHeader(status)
	_ = r.endpoint.writeHTTP(r.w, parts)
}

func (r *response) close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	if r.mayStream {
		k := &r.endpoint.keepAlives
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.open, r)
	}
}
