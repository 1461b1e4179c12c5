package upstream

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/patchbay/patchbay/internal/base/wire"
)

const (
	// relistEvery is how often a server that gives no ttlMs is listed unasked: if
	// a part of its listing is missing, or over HTTP, where it can be replaced
	// without a sign.
	relistEvery = 5 * time.Minute
	// minTTL keeps a server that gives a tiny ttlMs from being listed without pause.
	minTTL = time.Second
	// zeroTTL stands in for a ttlMs of zero from a server that announces no changes.
	zeroTTL = 30 * time.Second
	// never is the lifetime of a list that is read again only when its server says so.
	never = 100 * 365 * 24 * time.Hour

	// emptyCursor is a cursor like any other by the specification, but some
	// servers write it on their last page to say that there is none.
	emptyCursor = `""`
)

// A pageReader reads every page of one list.
type pageReader struct {
	conn *Conn
	kind listKind

	items    []Item
	names    map[string]bool
	warnings []string
	// freshFor is the shortest lifetime of the pages that were read.
	freshFor time.Duration
}

func (c *Conn) newPageReader(kind listKind) *pageReader {
	return &pageReader{conn: c, kind: kind, names: map[string]bool{}, freshFor: never}
}

// isOffered reports whether the server has the list. One that declares nothing
// at all is asked for its tools, since some forget to declare them.
func (r *pageReader) isOffered() bool {
	declared := wire.Split(r.conn.hello.Load().Capabilities)
	return declared.Get(r.kind.capability) != nil || r.kind == toolList && len(declared) == 0
}

// readAll follows cursors until there is none, or until the server goes in a
// circle: it repeats a cursor on a page that has nothing new.
func (r *pageReader) readAll(ctx context.Context) error {
	if !r.isOffered() {
		return nil
	}
	var params wire.Object
	cursors, size := map[string]bool{}, 0
	for {
		page, err := r.conn.request(ctx, r.kind.method, params)
		if err != nil {
			return r.handleFailure(err, params.Get("cursor"))
		}
		r.freshFor = min(r.freshFor, r.lifetime(page))
		itemsBefore, warningsBefore := len(r.items), len(r.warnings)
		isFull := r.addItems(page)
		cursor := page.Get("nextCursor")
		if cursors[string(cursor)] && len(r.items) == itemsBefore && !isFull {
			r.warnings = r.warnings[:warningsBefore] // They would only say that the page came twice.
			return nil
		}
		size += page.Len()
		if limit := int(r.conn.spec.Limits.MessageSize); size > limit {
			return &wire.TooLargeError{Limit: limit}
		}
		if isFull || !wire.Present(cursor) {
			return nil
		}
		cursors[string(cursor)] = true
		params = wire.Object{wire.Field("cursor", cursor)}
	}
}

// handleFailure returns nil if the refusal of a page only means that the list has ended.
func (r *pageReader) handleFailure(err error, cursor wire.Raw) error {
	refusal, isRefusal := errors.AsType[*wire.Error](err)
	switch {
	case isRefusal && refusal.Code == wire.CodeMethodNotFound:
		return nil
	case string(cursor) != emptyCursor:
		return err
	case isRefusal && refusal.Code == wire.CodeInvalidParams:
		return nil
	case isRefusal || errors.As(err, new(*statusError)) && !errors.Is(err, ErrNotSent):
		r.warn("%s may have more pages, but the server refused its own empty cursor: %v", r.kind.method, err)
		return nil
	}
	return err
}

// addItems takes in a page's items, and reports whether the list is at its limit.
func (r *pageReader) addItems(page wire.Object) (isFull bool) {
	limit := r.conn.spec.Limits.ToolsPerServer
	for raw := range wire.Elements(page.Get(r.kind.member)) {
		item, err := r.conn.checkItem(r.kind, raw)
		switch {
		case err != nil:
			r.warn("left out %.80q of %s: %v", item.Name, r.kind.method, err)
		case r.names[item.Name]:
			r.warn("left out a second %.80q of %s", item.Name, r.kind.method)
		case len(r.items) == limit:
			r.warnings = append(r.warnings, fmt.Sprintf("left out all %s after the first %d (limits.toolsPerServer)", r.kind.member, limit))
			return true
		default:
			r.names[item.Name] = true
			r.items = append(r.items, item)
		}
	}
	return false
}

func (r *pageReader) warn(format string, args ...any) {
	if len(r.warnings) < maxWarnings {
		r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
	}
}

// lifetime returns how long a page may be used without asking for it again.
//
// A ttlMs of zero is what SDKs send by default, so it leads to polling only if
// the server has no other way to make a change known.
func (r *pageReader) lifetime(page wire.Object) time.Duration {
	ms, hasTTL := wire.ParseInt(page.Get("ttlMs"))
	announcesChanges := wire.IsTrue(wire.Get(r.conn.hello.Load().Capabilities, r.kind.capability, "listChanged"))
	switch {
	case hasTTL && ms > 0:
		ttl := max(time.Duration(min(ms, never.Milliseconds()))*time.Millisecond, minTTL)
		return ttl - rand.N(ttl/10) // The jitter keeps many instances from listing at the same moment.
	case hasTTL && !announcesChanges:
		return zeroTTL
	case r.conn.spec.Entry.URL != "":
		return relistEvery
	}
	return never
}
