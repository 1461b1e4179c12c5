package activity

import (
	"context"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/store"
)

const (
	// maxClientName is shorter than other names, since each one has rows of usage for ever.
	maxClientName = 64
	// ChatClient is the client of the calls and requests that a chat makes.
	ChatClient = "patchbay-chat"
)

// clientName returns the name by which a request's client is logged.
func (r *Request) clientName() string {
	name := wire.String(wire.Get(r.ClientInfo, "name"))
	switch {
	case name == "" && r.By.Scope.Chat != "":
		return ChatClient
	case len(name) > maxClientName:
		return strings.Clone(textfile.Clip(name, maxClientName))
	}
	return name
}

// RecordModelUse adds one request to a model to the totals, without waiting.
func (l *Log) RecordModelUse(user store.User, model string, used store.Totals) {
	labels := store.Labels{UserID: user.ID, Organizations: user.Memberships, Model: sanitize(ClipName(model)), Client: ChatClient}
	l.mu.Lock()
	l.modelUses = append(l.modelUses, store.Use{Labels: labels, At: time.Now(), Totals: used})
	l.mu.Unlock()
	l.pending.Raise()
}

// flushModelUses is the part of Flush that writes what RecordModelUse was given.
func (l *Log) flushModelUses(ctx context.Context) error {
	l.mu.Lock()
	uses := l.modelUses
	l.modelUses = nil
	l.mu.Unlock()
	if len(uses) == 0 {
		return nil
	}
	err := l.db.AddUsage(context.WithoutCancel(ctx), uses)
	if err != nil {
		l.mu.Lock()
		l.modelUses = append(uses, l.modelUses...)
		l.mu.Unlock()
		l.pending.Raise()
	}
	return err
}

// Usage reports on everything up to the last call that has returned. Only admins
// and auditors see other people's usage.
func (l *Log) Usage(ctx context.Context, by *auth.Identity, q store.UsageQuery) ([]store.UsageRow, error) {
	if !access.Can(by, access.Audit, access.Installation{}) {
		q.UserID = by.UserID
	}
	_ = l.Flush(ctx) // Run reports a failure, and what is stored can still be read.
	return l.db.Usage(ctx, q)
}
