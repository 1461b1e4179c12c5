package review

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

// A Reason says why an item is held. It is empty for one that is not.
type Reason string

// The reasons.
const (
	Changed   Reason = "changed"
	New       Reason = "new"
	Flagged   Reason = "flagged"
	Unchecked Reason = "unchecked" // the pins could not be read
)

// Everyone is the viewer of a list that all users share.
const Everyone = ""

// A List is what one server shows one viewer: a user's id, or [Everyone].
type List struct {
	ServerID string
	Viewer   string
	Trust    config.Trust
	Items    []Item
	// Shadows reports whether a tool's name shadows another server's. It may be nil.
	Shadows func(tool string) bool
}

// A Ledger checks lists against the stored pins.
//
// A pin admits one version of an item to one viewer, or to everyone if a person
// approved it. Pins are only ever added, so a tool that comes and goes, or that
// alternates between admitted versions, is never held.
//
// A viewer's first list is their baseline, but only as far as nobody knows
// better: what a person approved, and what is held for another viewer, binds them too.
type Ledger struct {
	db *store.DB
	// locks has a *sync.Mutex for each server's id. It makes sure that only one
	// list is a viewer's first, and a slow write under it holds up no other server.
	locks sync.Map
}

// NewLedger returns the ledger of the pins in db.
func NewLedger(db *store.DB) *Ledger { return &Ledger{db: db} }

// Check returns, for each item, why it is held. It pins those that the trust
// mode admits for the first time. Under config.TrustAuto there is nothing to check.
func (l *Ledger) Check(ctx context.Context, list List) ([]Reason, error) {
	held := make([]Reason, len(list.Items))
	stored, _ := l.locks.LoadOrStore(list.ServerID, new(sync.Mutex))
	lock := stored.(*sync.Mutex)
	lock.Lock()
	defer lock.Unlock()
	pins, err := l.db.Pins(ctx, list.ServerID)
	if err != nil {
		return nil, err
	}
	holds, err := l.db.Holds(ctx, list.ServerID)
	if err != nil {
		return nil, err
	}
	known := newRecord(list, pins, holds)

	var newPins []store.Pin
	var newHolds []store.Hold
	if known.isViewersFirst {
		newPins = append(newPins, store.Pin{Viewer: list.Viewer})
	}
	for i, it := range list.Items {
		held[i] = known.judge(list, it)
		switch {
		case held[i] == "" && !known.admitted[it.Hash]:
			newPins = append(newPins, it.pin(list.Viewer))
		case held[i] != "" && known.held[it.Hash] == "" && list.Viewer != Everyone:
			newHolds = append(newHolds, store.Hold{Kind: string(it.Kind), Name: it.Name, Hash: it.Hash, Reason: string(held[i])})
		}
	}
	return held, errors.Join(l.db.AddHolds(ctx, list.ServerID, newHolds), l.db.AddPins(ctx, list.ServerID, newPins))
}

type itemName struct{ kind, name string }

// A record is what a server's pins and holds say, for one viewer.
type record struct {
	isViewersFirst, isServersFirst bool
	// admitted and admittedToAny have the hashes that are pinned for this viewer, and for any.
	admitted, admittedToAny map[string]bool
	// held has, by hash, why a version is held for some viewer.
	held map[string]Reason
	// pinnedNames have a version that is pinned for this viewer, and heldNames one that is held for any.
	pinnedNames, heldNames map[itemName]bool
}

func newRecord(list List, pins []store.Pin, holds []store.Hold) record {
	r := record{
		isViewersFirst: true,
		isServersFirst: len(pins) == 0,
		admitted:       map[string]bool{},
		admittedToAny:  map[string]bool{},
		held:           map[string]Reason{},
		pinnedNames:    map[itemName]bool{},
		heldNames:      map[itemName]bool{},
	}
	for _, p := range pins {
		// A viewer's pin without a hash records that it has had its first list.
		r.isViewersFirst = r.isViewersFirst && (p.Viewer != list.Viewer || p.Hash != "")
		r.admittedToAny[p.Hash] = true
		if p.Viewer == list.Viewer || p.Viewer == Everyone {
			r.admitted[p.Hash] = true
			r.pinnedNames[itemName{kind: p.Kind, name: p.Name}] = true
		}
	}
	if list.Trust == config.TrustStrict {
		r.admitted = r.admittedToAny // The baseline is one user's, and holds for the rest.
	}
	for _, h := range holds {
		r.held[h.Hash] = Reason(h.Reason)
		r.heldNames[itemName{kind: h.Kind, name: h.Name}] = true
	}
	return r
}

// judge returns why an item is held, or "" if it is admitted.
func (r record) judge(list List, it Item) Reason {
	name := itemName{kind: string(it.Kind), name: it.Name}
	isStrict := list.Trust == config.TrustStrict
	// A hold that only strictness made ends with it.
	if reason := r.held[it.Hash]; reason != "" && (reason != New || isStrict) {
		return reason
	}
	switch {
	case r.admitted[it.Hash]:
		return ""
	case r.pinnedNames[name], r.heldNames[name] && !r.admittedToAny[it.Hash] && r.held[it.Hash] == "":
		return Changed
	case Scan(it) != nil, !r.isViewersFirst && it.Kind == Tool && list.Shadows != nil && list.Shadows(it.Name):
		return Flagged
	case isStrict && !r.isServersFirst:
		return New
	}
	return ""
}

// Approve admits these versions of items to everyone. What a person has seen is
// the baseline, so a later list does not count as the first.
func (l *Ledger) Approve(ctx context.Context, serverID string, items []Item) error {
	if len(items) == 0 {
		return nil
	}
	pins := []store.Pin{{Viewer: Everyone}}
	for _, it := range items {
		pins = append(pins, it.pin(Everyone))
	}
	return l.db.AddPins(ctx, serverID, pins)
}

// Diff compares an item with the version that one of the viewers had before it, if any had another.
func (l *Ledger) Diff(ctx context.Context, serverID string, viewers []string, it Item) (string, error) {
	for _, viewer := range slices.Sorted(slices.Values(viewers)) {
		before, err := l.db.PinnedDefinition(ctx, serverID, it.pin(viewer))
		if err != nil || before != "" && before != it.Definition {
			return Diff(before, it.Definition), err
		}
	}
	return Diff("", it.Definition), nil
}

func (it Item) pin(viewer string) store.Pin {
	return store.Pin{Viewer: viewer, Kind: string(it.Kind), Name: it.Name, Hash: it.Hash, Definition: it.Definition}
}
