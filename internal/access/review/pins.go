package review

import (
	"context"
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
	type named struct{ kind, name string }
	admitted, known := map[string]bool{}, map[named]bool{}
	isViewersFirst := true
	isServersFirst := len(pins) == 0
	for _, p := range pins {
		// A viewer's pin without a hash records that it has had its first list.
		isViewersFirst = isViewersFirst && (p.Viewer != list.Viewer || p.Hash != "")
		if p.Viewer == list.Viewer || p.Viewer == Everyone {
			admitted[p.Hash] = true
			known[named{kind: p.Kind, name: p.Name}] = true
		}
	}
	if list.Trust == config.TrustStrict && !isServersFirst {
		for _, p := range pins {
			admitted[p.Hash] = true // The baseline is one user's, and holds for the rest.
		}
	}

	var added []store.Pin
	if isViewersFirst {
		added = append(added, store.Pin{Viewer: list.Viewer})
	}
	for i, it := range list.Items {
		switch {
		case admitted[it.Hash]:
		case !isViewersFirst && known[named{kind: string(it.Kind), name: it.Name}]:
			held[i] = Changed
		case Scan(it) != nil, !isViewersFirst && it.Kind == Tool && list.Shadows != nil && list.Shadows(it.Name):
			held[i] = Flagged
		case list.Trust == config.TrustStrict && !isServersFirst:
			held[i] = New
		default:
			added = append(added, it.pin(list.Viewer))
		}
	}
	return held, l.db.AddPins(ctx, list.ServerID, added)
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

// Diff compares an item with the version that the viewer last had.
func (l *Ledger) Diff(ctx context.Context, serverID, viewer string, it Item) (string, error) {
	before, err := l.db.PinnedDefinition(ctx, serverID, it.pin(viewer))
	return Diff(before, it.Definition), err
}

func (it Item) pin(viewer string) store.Pin {
	return store.Pin{Viewer: viewer, Kind: string(it.Kind), Name: it.Name, Hash: it.Hash, Definition: it.Definition}
}
