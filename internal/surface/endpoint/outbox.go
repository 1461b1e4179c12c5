package endpoint

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

const (
	// What may wait for a client that is slow, or has no stream open.
	maxWaiting      = 1024
	maxWaitingBytes = 1 << 20
	// settleTime merges the changes of servers that start together.
	settleTime = 20 * time.Millisecond
)

// An outbox holds messages for a long-lived stream, so that whoever sends them
// never waits for the client.
type outbox struct {
	filled wake.Flag

	mu       sync.Mutex
	messages []*wire.Message
	size     int
}

func newOutbox() *outbox { return &outbox{filled: wake.NewFlag()} }

func (o *outbox) send(m *wire.Message) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if m.Method == wire.NotifyResourceUpdated && slices.ContainsFunc(o.messages, func(waiting *wire.Message) bool {
		return waiting.Method == m.Method && bytes.Equal(waiting.Params.Get("uri"), m.Params.Get("uri"))
	}) {
		return true
	}
	if len(o.messages) >= maxWaiting || o.size >= maxWaitingBytes {
		return false
	}
	o.messages, o.size = append(o.messages, m), o.size+m.Params.Len()
	o.filled.Raise()
	return true
}

// deliver sends the messages as they come, and after each change to the catalog
// the notifications that changes names, until ctx ends or out fails.
func (o *outbox) deliver(ctx context.Context, catalog *wake.Signal, out messageSink, changes func() []string) {
	for ctx.Err() == nil {
		changed := catalog.Wait()
		o.mu.Lock()
		messages := o.messages
		o.messages, o.size = nil, 0
		o.mu.Unlock()
		for _, method := range changes() {
			messages = append(messages, &wire.Message{Method: method})
		}
		for _, m := range messages {
			sent := out.send(m)
			if !sent {
				return
			}
		}
		select {
		case <-o.filled:
		case <-changed:
			wake.Sleep(ctx, settleTime)
		case <-ctx.Done():
		}
	}
}

// lists are the three that announce changes, by their capability.
var lists = [...]struct {
	name, notification string
	kinds              []catalog.Kind
}{
	{name: "tools", notification: wire.NotifyToolsChanged, kinds: []catalog.Kind{catalog.Tool}},
	{name: "prompts", notification: wire.NotifyPromptsChanged, kinds: []catalog.Kind{catalog.Prompt}},
	{name: "resources", notification: wire.NotifyResourcesChanged, kinds: []catalog.Kind{catalog.Resource, catalog.Template}},
}

// A listWatch tells which of a caller's lists have changed. A nil one has none.
type listWatch struct {
	view   func() *gateway.View
	wanted [len(lists)]bool

	mu      sync.Mutex
	digests [len(lists)]uint64
	pending [len(lists)]bool
	unread  [len(lists)]bool // announced, and not asked for since
}

// watchLists starts from view. With stale, each list is reported once anyway.
func watchLists(g *gateway.Gateway, caller gateway.Caller, view *gateway.View, stale bool, wanted func(list string) bool) *listWatch {
	w := &listWatch{view: func() *gateway.View { return g.View(&caller) }}
	for i, list := range lists {
		w.wanted[i] = wanted(list.name)
		if w.wanted[i] {
			w.digests[i], w.pending[i] = view.Digest(list.kinds...), stale
		}
	}
	return w
}

// compareWith marks as changed each list that differs in view from what the
// client last had. It also runs when a list is served, so that a change is
// announced even if it is undone at once.
func (w *listWatch) compareWith(view *gateway.View) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, list := range lists {
		if !w.wanted[i] {
			continue
		}
		if digest := view.Digest(list.kinds...); digest != w.digests[i] {
			w.digests[i], w.pending[i] = digest, true
		}
	}
}

// served notes a view from which the client is being given a list.
func (w *listWatch) served(view *gateway.View, kind catalog.Kind) {
	if w == nil {
		return
	}
	w.compareWith(view)
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, list := range lists {
		w.unread[i] = w.unread[i] && !slices.Contains(list.kinds, kind)
	}
}

// requeueUnread announces again each change after which the client has not
// listed. The stream that carried the first announcement may have been broken
// already.
func (w *listWatch) requeueUnread() {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range lists {
		w.pending[i] = w.pending[i] || w.unread[i]
	}
}

// changes returns the notifications that are due.
func (w *listWatch) changes() (methods []string) {
	if w == nil {
		return nil
	}
	w.compareWith(w.view())
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, list := range lists {
		if w.pending[i] {
			methods, w.pending[i], w.unread[i] = append(methods, list.notification), false, true
		}
	}
	return methods
}
