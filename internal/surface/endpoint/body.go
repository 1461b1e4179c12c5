package endpoint

import (
	"bytes"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/share"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
)

var errCutShort = fault.Invalid.Errorf("the request's body was cut short")

// readBody reads a request's body once there is room for it. The caller
// releases the lease, even after an error. A body over the limit gives a *wire.TooLargeError.
func (e *Endpoint) readBody(w http.ResponseWriter, r *http.Request, caller *gateway.Caller) (body wire.Raw, room *share.Lease, err error) {
	limit := int(e.Gateway.Config().Limits.MessageSize)
	var from io.Reader = r.Body
	if r.ContentLength < 0 || r.ContentLength > share.SmallMessage {
		steady := &steadyReader{from: r.Body, control: http.NewResponseController(w), patience: e.writeTimeout()}
		defer steady.stop()
		from = steady
	}
	switch sender := e.Gateway.Fleet.UserAsSender(caller.UserID); {
	case r.ContentLength > int64(limit):
		start, _ := io.ReadAll(io.LimitReader(from, 512)) // This is enough to find the id.
		// Most clients read no answer until they have sent everything.
		_, _ = io.CopyN(io.Discard, from, 4*int64(limit))
		return nil, nil, wire.TooLarge(limit, start, nil)
	case r.ContentLength < 0:
		meter := sender.Meter(r.Context(), from)
		body, err = io.ReadAll(io.LimitReader(meter, int64(limit)+1))
		room = meter.EndMessage()
		if len(body) > limit {
			_, _ = io.CopyN(io.Discard, from, 4*int64(limit))
			return nil, room, wire.TooLarge(limit, body, nil)
		}
	default:
		if room, err = sender.Reserve(r.Context(), int(r.ContentLength)); err != nil {
			return nil, nil, err
		}
		body = make([]byte, r.ContentLength)
		_, err = io.ReadFull(from, body)
	}
	if err != nil && fault.KindOf(err) == fault.Internal {
		err = errCutShort
	}
	return bytes.TrimPrefix(body, []byte("\uFEFF")), room, err
}

// A steadyReader fails once a client has stopped sending, so that half a
// message does not keep its room for ever.
type steadyReader struct {
	from     io.Reader
	control  *http.ResponseController
	patience time.Duration
	hasEnded bool
}

func (s *steadyReader) Read(p []byte) (int, error) {
	_ = s.control.SetReadDeadline(time.Now().Add(s.patience)) // Every real writer has one.
	n, err := s.from.Read(p)
	s.hasEnded = err == nil || err == io.EOF
	return n, err
}

// stop lifts the deadline. After a failure it stays, or net/http would wait for the rest of the body.
func (s *steadyReader) stop() {
	if s.hasEnded {
		_ = s.control.SetReadDeadline(time.Time{})
	}
}

// A heldRoom keeps the room that a server's answer takes until it has been written.
type heldRoom struct {
	mu       sync.Mutex
	lease    *share.Lease
	released bool
}

// Keep takes over a lease, in place of any earlier one.
func (h *heldRoom) Keep(lease *share.Lease) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.released {
		h.lease, lease = lease, h.lease
	}
	lease.Release()
}

func (h *heldRoom) isHeld() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lease != nil
}

func (h *heldRoom) release() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.released = true
	h.lease.Release()
}
