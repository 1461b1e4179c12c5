// Package activity keeps the log of calls. Entries are written in batches off
// the call path, and none is sampled or dropped.
package activity

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/redact"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

const (
	// batchDelay is how long entries gather, and so the most that a crash loses.
	batchDelay = 50 * time.Millisecond
	// maxBacklog is how many entries may wait before new calls have to.
	maxBacklog = 20_000
	// Retention is applied every pruneEvery, and as soon as the size is passed.
	pruneEvery = time.Hour
)

// A Log records calls and reads them back.
type Log struct {
	// Secrets are taken out of entries as they are written. Set it before Run.
	Secrets *redact.Set
	// OnWritten, if set, is shown each batch once it is stored. Set it before Run.
	OnWritten func([]store.Call)

	db       *store.DB
	settings atomic.Pointer[config.Activity]
	pending  wake.Flag
	oversize wake.Flag
	size     atomic.Int64 // of the stored entries
	full     atomic.Bool

	// flushing lets one Flush run at a time, and guards spare.
	flushing sync.Mutex
	spare    []store.Call // the last batch's memory

	mu        sync.Mutex
	queue     []store.Call
	modelUses []store.Use
}

// New returns a log. Run must be running for it to be written.
func New(db *store.DB, settings config.Activity) *Log {
	l := &Log{db: db, pending: wake.NewFlag(), oversize: wake.NewFlag()}
	l.settings.Store(&settings)
	return l
}

// Configure changes what the log keeps.
func (l *Log) Configure(settings config.Activity) {
	before := l.settings.Swap(&settings)
	if *before != settings {
		l.oversize.Raise()
	}
}

// ExcerptSize is how much of a call's arguments, and of its result, is kept.
func (l *Log) ExcerptSize() int { return int(l.settings.Load().ExcerptSize) }

// WaitForRoom returns once there is room for another entry. It fails if there
// is none and the log cannot be written, and then the call must not be made.
func (l *Log) WaitForRoom(ctx context.Context) error {
	if !l.full.Load() {
		return nil
	}
	if err := l.Flush(ctx); err != nil {
		return fault.Unavailable.Errorf("calls are paused because the activity log cannot be written: %w", err)
	}
	return nil
}

// Record adds an entry without waiting.
func (l *Log) Record(c store.Call) {
	l.mu.Lock()
	l.queue = append(l.queue, c)
	n := len(l.queue)
	if n >= maxBacklog {
		l.full.Store(true)
	}
	l.mu.Unlock()
	if n == 1 {
		l.pending.Raise()
	}
}

// Flush writes the entries that are waiting. On failure they stay waiting.
func (l *Log) Flush(ctx context.Context) error {
	l.flushing.Lock()
	defer l.flushing.Unlock()
	if err := l.flushModelUses(ctx); err != nil {
		return err
	}
	l.mu.Lock()
	batch := l.queue
	l.queue, l.spare = l.spare, nil
	l.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}
	var size int64
	for i := range batch {
		c := &batch[i]
		c.Server, c.Tool, c.Method = sanitize(c.Server), sanitize(l.Secrets.Text(c.Tool)), sanitize(c.Method)
		c.Arguments, c.Result = l.excerpt(c.Arguments), l.excerpt(c.Result)
		c.Client, c.Project = sanitize(c.Client), sanitize(c.Project)
		size += c.Size()
	}
	err := l.db.AppendCalls(context.WithoutCancel(ctx), batch)
	if err == nil && l.OnWritten != nil {
		l.OnWritten(batch)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.queue = append(batch, l.queue...)
		l.full.Store(len(l.queue) >= maxBacklog)
		l.pending.Raise()
		return err
	}
	l.full.Store(len(l.queue) >= maxBacklog)
	clear(batch)
	if cap(batch) <= maxBacklog/4 {
		l.spare = batch[:0]
	}
	stored := l.size.Add(size)
	if stored > int64(l.settings.Load().MaxSize) {
		l.oversize.Raise()
	}
	return nil
}

// excerpt hides the secrets in s, and the start of one that its end has cut.
func (l *Log) excerpt(s string) string {
	if len(s) > l.ExcerptSize()-utf8.UTFMax {
		return sanitize(l.Secrets.TruncatedText(s))
	}
	return sanitize(l.Secrets.Text(s))
}

// sanitize replaces invalid UTF-8 and NUL, which PostgreSQL refuses.
func sanitize(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}

// Run writes and prunes the log until ctx ends, and then writes what is left.
func (l *Log) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { l.enforceRetention(ctx) })
	for {
		select {
		case <-l.pending:
			wake.Sleep(ctx, batchDelay)
		case <-ctx.Done():
		}
		last := ctx.Err() != nil
		switch err := l.Flush(ctx); {
		case last && err != nil:
			slog.Error("the last entries of the activity log were not written", "error", err)
			return
		case last:
			return
		case err != nil:
			slog.Error("cannot write the activity log; will try again", "error", err)
			wake.Sleep(ctx, time.Second)
		}
	}
}

// enforceRetention prunes the log every pruneEvery, and whenever it outgrows
// its size, until ctx ends.
func (l *Log) enforceRetention(ctx context.Context) {
	ticker := time.NewTicker(pruneEvery)
	defer ticker.Stop()
	for recount := true; ; {
		if err := l.prune(ctx, recount); err != nil && ctx.Err() == nil {
			slog.Error("cannot prune the activity log", "error", err)
		}
		select {
		case <-ticker.C:
			recount = true
		case <-l.oversize:
			recount = false
		case <-ctx.Done():
			return
		}
	}
}

// prune deletes the entries that are too old or too many. With recount it first
// measures the stored entries, which other replicas add to as well.
func (l *Log) prune(ctx context.Context, recount bool) error {
	if recount {
		counted := l.size.Load()
		size, err := l.db.ActivitySize(ctx)
		if err != nil {
			return err
		}
		l.size.Add(size - counted)
	}
	settings := l.settings.Load()
	excess := l.size.Load() - int64(settings.MaxSize)
	if excess > 0 {
		excess += int64(settings.MaxSize) / 20 // The next batch has to fit too.
	}
	freed, err := l.db.PruneCalls(ctx, time.Now().Add(-time.Duration(settings.MaxAge)), excess)
	l.size.Add(-freed)
	return err
}

// Calls reads the log, up to the last call that has returned. Only admins and
// auditors see other people's calls.
func (l *Log) Calls(ctx context.Context, by *auth.Identity, f store.CallFilter) ([]store.Call, error) {
	if !access.Can(by, access.Audit, access.Installation{}) {
		if f.User != "" && f.User != by.UserName {
			return []store.Call{}, nil
		}
		f.User = by.UserName
	}
	_ = l.Flush(ctx) // Run reports a failure, and what is stored can still be read.
	return l.db.Calls(ctx, f)
}

// MostUsed returns "server/tool" for the tools that a user has lately called with success, the most used first.
func (l *Log) MostUsed(ctx context.Context, userName string) ([]string, error) {
	const latestCalls = 5000
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_ = l.Flush(ctx) // Then only the last moment's calls are missing.
	return l.db.MostUsedTools(ctx, userName, latestCalls)
}

// Changed wakes readers after entries were written.
func (l *Log) Changed() *wake.Signal { return l.db.Signal(store.TopicActivity) }

// Traffic sums up, step by step, the calls that Calls would show.
func (l *Log) Traffic(ctx context.Context, by *auth.Identity, since time.Time, step time.Duration) ([]store.Traffic, error) {
	if access.Can(by, access.Audit, access.Installation{}) {
		return l.db.Traffic(ctx, "", since, step)
	}
	return l.db.Traffic(ctx, by.UserName, since, step)
}
