package web

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/a-h/templ"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
)

const (
	eventStream  = "text/event-stream"
	writeTimeout = 30 * time.Second

	// A stream rests for restFactor times as long as it took to render, within
	// these bounds, so that an open page never takes much from calls.
	restFactor = 10
	minRest    = 80 * time.Millisecond
	maxRest    = 3 * time.Second

	// A page is also rendered this often, since it says how long ago things were.
	idleRefresh = 20 * time.Second
	pollRefresh = 2 * time.Second
)

func isStream(r *http.Request) bool { return r.Header.Get("Accept") == eventStream }

// regions are the HTML of a page's live parts, by element id.
type regions map[string]string

type regionsKey struct{}

// live marks its children as a region that follows the daemon's state. It must
// be rendered whatever that state is.
func live(id string) templ.Component {
	return templ.ComponentFunc(func(ctx context.Context, w io.Writer) error {
		children := templ.GetChildren(ctx)
		ctx = templ.ClearChildren(ctx)
		collected, ok := ctx.Value(regionsKey{}).(regions)
		if !ok {
			return region(id, children).Render(ctx, w)
		}
		var html strings.Builder
		err := children.Render(ctx, &html)
		collected[id] = html.String()
		return err
	})
}

// stream sends a page's regions, and then those that change, until the browser
// leaves, its session ends, or the daemon shuts down.
func (d *dashboard) stream(w http.ResponseWriter, r request, load loader) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(d.closing, cancel)()
	r.Request = r.WithContext(ctx)

	began := time.Now()
	p, err := load(r)
	if err != nil {
		return err
	}
	stale := wake.NewFlag()
	signals := slices.Concat(d.ops.Changes.Reviews, []*wake.Signal{d.ops.Changes.Approvals}, p.watch)
	wg.Go(func() {
		for range wake.Any(ctx, minRest, signals...) {
			stale.Raise()
		}
	})
	w.Header().Set("Content-Type", eventStream)
	w.Header().Set("X-Accel-Buffering", "no")
	sent := regions{}
	// An error ends the stream. The browser comes back, and is then told of it.
	if err := sendEvent(w, "version", assetVersion()); err != nil {
		return nil // The browser has gone.
	}
	for d.sendChanges(w, r, p, sent) == nil {
		rest := min(max(restFactor*time.Since(began), minRest), maxRest)
		if !wake.Sleep(ctx, rest) {
			break
		}
		select {
		case <-stale:
		case <-time.After(pick(p.polls, pollRefresh, idleRefresh)):
		case <-ctx.Done():
			return nil
		}
		began = time.Now()
		p, err = load(r)
		if err != nil {
			break
		}
	}
	return nil
}

// sendChanges sends an event even if it is empty, to keep the connection alive.
func (d *dashboard) sendChanges(w http.ResponseWriter, r request, p page, sent regions) error {
	changed := regions{}
	if err := d.frame(r, p).Render(context.WithValue(r.Context(), regionsKey{}, changed), io.Discard); err != nil {
		return err
	}
	for id, html := range changed {
		if last, ok := sent[id]; ok && last == html {
			delete(changed, id)
		}
		sent[id] = html
	}
	return sendEvent(w, "regions", changed)
}

func sendEvent(w http.ResponseWriter, name string, data any) error {
	line, err := json.Marshal(data)
	if err != nil {
		return err
	}
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // Every real writer has one.
	if _, err := w.Write(wire.AppendEvent(nil, name, line)); err != nil {
		return err
	}
	return control.Flush()
}
