package api

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
)

const (
	eventGap     = 20 * time.Millisecond
	keepAlive    = 15 * time.Second
	writeTimeout = 30 * time.Second
)

// An event is a piece of state that GET /events sends on connecting, and again
// whenever it reads differently. A slow client skips states; it never lags.
type event struct {
	name    string
	changed []*wake.Signal
	read    func(context.Context, *auth.Identity) (any, error)
}

// publish adds an event. A caller for whom read fails is not sent it.
func publish[T any](a *API, name string, changed *wake.Signal, read func(context.Context, *auth.Identity) (T, error)) {
	publishAfter(a, name, []*wake.Signal{changed}, read)
}

// publishAfter is publish for a state that has several sources.
func publishAfter[T any](a *API, name string, changed []*wake.Signal, read func(context.Context, *auth.Identity) (T, error)) {
	a.events = append(a.events, event{name, changed, func(ctx context.Context, by *auth.Identity) (any, error) { return read(ctx, by) }})
}

func (a *API) eventRoutes() {
	register(a, op{pattern: "GET /events", right: auth.Read, summary: "Follow changes as server-sent events"},
		func(_ context.Context, by *auth.Identity, _ *none) (*huma.StreamResponse, error) {
			return a.stream(func(ctx context.Context, send sender) {
				var wg sync.WaitGroup
				defer wg.Wait()
				for _, e := range a.events {
					first := make(chan struct{})
					wg.Go(func() { e.follow(ctx, by, send, sync.OnceFunc(func() { close(first) })) })
					<-first // so that the opening events come in a fixed order
				}
			}), nil
		})
}

func (e event) follow(ctx context.Context, by *auth.Identity, send sender, tried func()) {
	var last []byte
	for range wake.Any(ctx, eventGap, e.changed...) {
		if state, err := e.read(ctx, by); err == nil {
			if data, err := json.Marshal(state); err == nil && !bytes.Equal(data, last) {
				send(e.name, json.RawMessage(data))
				last = data
			}
		}
		tried()
	}
}

// A sender sends one event, with data as JSON. Several goroutines may use it.
type sender func(name string, data any)

// stream answers with the events that run sends. Its context ends when the
// client stops reading, its token is revoked, or the daemon shuts down.
func (a *API) stream(run func(context.Context, sender)) *huma.StreamResponse {
	return &huma.StreamResponse{Body: func(hc huma.Context) {
		ctx, cancel := context.WithCancel(hc.Context())
		defer context.AfterFunc(a.closing, cancel)()
		_, w := humago.Unwrap(hc)
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Cache-Control", "no-cache")
		w.Header().Set("X-Accel-Buffering", "no")
		var mu sync.Mutex
		write := func(data []byte) {
			mu.Lock()
			defer mu.Unlock()
			control := http.NewResponseController(w)
			_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // Every real writer has one.
			if _, err := w.Write(data); err != nil || control.Flush() != nil {
				cancel()
			}
		}
		write(nil)
		var wg sync.WaitGroup
		wg.Go(func() {
			for wake.Sleep(ctx, keepAlive) {
				write([]byte(": keep-alive\n\n"))
			}
		})
		run(ctx, func(name string, data any) {
			if line, err := json.Marshal(data); err == nil {
				write(wire.AppendEvent(nil, name, line))
			}
		})
		cancel()
		wg.Wait()
	}}
}
