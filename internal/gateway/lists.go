package gateway

import (
	"hash/maphash"
	"sync"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// maxKeptLists bounds the encoded lists that are kept between two changes.
const maxKeptLists = 16

// A listKey is all that a list depends on, for a caller without limits.
type listKey struct {
	snapshot          *catalog.Snapshot
	route             Route
	kind              catalog.Kind
	modern, anonymous bool
}

// A memo keeps what has been computed from the snapshots of one cache.
type memo[V any] struct {
	mu     sync.Mutex
	values map[listKey]V
}

// of returns what compute gives for a list, computing it only once if every
// caller like this one gets the same. At most limit values are kept.
func (m *memo[V]) of(v *View, kind catalog.Kind, limit int, compute func() V) V {
	if c := v.caller; len(c.Scope.Tools) > 0 || len(c.Scope.Profiles) > 0 || v.roster.rules != nil {
		return compute()
	}
	key := listKey{v.snapshot, v.caller.Route, kind, v.caller.Client.Modern, v.caller.IsAnonymous()}
	m.mu.Lock()
	value, kept := m.values[key]
	m.mu.Unlock()
	if kept {
		return value
	}
	value = compute()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil || len(m.values) >= limit {
		m.values = map[listKey]V{}
	}
	m.values[key] = value
	return value
}

// List returns the array of definitions that the caller's route lists. It is
// shared, and must not be changed.
func (v *View) List(kind catalog.Kind) wire.Raw {
	return v.cache.lists.of(v, kind, maxKeptLists, func() wire.Raw {
		size, listed := 2, v.listed(kind)
		for s, e := range listed {
			size += len(e.Raw) + len(s.Name) + 16
		}
		list := append(make(wire.Raw, 0, size), '[')
		for s, e := range listed {
			if len(list) > 1 {
				list = append(list, ',')
			}
			list = e.Append(list, v.Name(kind, s, e), v.caller.Client.Modern)
		}
		return append(list, ']')
	})
}

// Digest changes when the caller's lists of these kinds do.
func (v *View) Digest(kinds ...catalog.Kind) (sum uint64) {
	for _, kind := range kinds {
		sum += v.cache.digests.of(v, kind, maxSnapshots, func() (digest uint64) {
			for s, e := range v.listed(kind) {
				digest = digest*1099511628211 + e.Digest ^ maphash.String(digestSeed, s.Name)
			}
			return digest
		})
	}
	return sum
}

var digestSeed = maphash.MakeSeed()
