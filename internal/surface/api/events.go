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

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/operation"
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
	// read returns the state as JSON.
	read func(context.Context, operation.Caller) ([]byte, error)
}

// publish shows an operation as an event, which is read again after each of the
// signals. A caller whom the operation refuses is not sent it.
func publish[In, Out, Body any](a *API, name string, op operation.Op[In, Out], in In, render func(Out) Body, changed ...*wake.Signal) {
	a.events = append(a.events, event{
		name:    name,
		changed: changed,
		read: func(ctx context.Context, c operation.Caller) ([]byte, error) {
			out, err := op.Read(ctx, c, in)
			if err != nil {
				return nil, err
			}
			return json.Marshal(render(out))
		},
	})
}

func (a *API) eventRoutes() {
	// The stream is open to all who may ask about the daemon. Each event is authorized as it is read.
	register(a, endpoint{pattern: "GET /events", summary: "Follow changes as server-sent events"}, a.ops.Daemon.Status.Declaration,
		func(_ context.Context, c operation.Caller, _ *none) (*huma.StreamResponse, error) {
			return a.stream(func(ctx context.Context, send sender) { a.sendEvents(ctx, c, send) }), nil
		})
}

// sendEvents follows every event until ctx ends. It starts each only after the
// one before has been read once, so that the opening events come in a fixed order.
func (a *API) sendEvents(ctx context.Context, c operation.Caller, send sender) {
	var followers sync.WaitGroup
	defer followers.Wait()
	for _, e := range a.events {
		readOnce := make(chan struct{})
		followers.Go(func() { e.follow(ctx, c, send, sync.OnceFunc(func() { close(readOnce) })) })
		<-readOnce
	}
}

func (e event) follow(ctx context.Context, c operation.Caller, send sender, afterRead func()) {
	var lastSent []byte
	for range wake.Any(ctx, eventGap, e.changed...) {
		state, err := e.read(ctx, c)
		if err == nil && !bytes.Equal(state, lastSent) {
			send(e.name, json.RawMessage(state))
			lastSent = state
		}
		afterRead()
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
			_, err := w.Write(data)
			if err == nil {
				err = control.Flush()
			}
			if err != nil {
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
