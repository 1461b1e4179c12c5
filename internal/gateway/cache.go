package gateway

import (
	"sync"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
)

// Bounds on what one epoch's cache keeps. A map that is full starts afresh.
const (
	maxSnapshots = 1024
	maxLists     = 16
)

// An epochCache keeps what has been computed from the servers' states during
// one [fleet.Epoch]. The next epoch gets a new cache, so a value that was
// computed from older states lands in a cache that nobody reads any more.
type epochCache struct {
	epoch     *fleet.Epoch
	builtins  *builtinSource
	snapshots boundedMap[snapshotKey, *catalog.Snapshot]
	lists     boundedMap[listKey, wire.Raw]
	digests   boundedMap[listKey, uint64]
}

// currentCache returns the cache of the fleet's current epoch.
func (g *Gateway) currentCache() *epochCache {
	last, epoch := g.cache.Load(), g.Fleet.Epoch()
	if last != nil && last.epoch == epoch {
		return last
	}
	cache := &epochCache{epoch: epoch}
	if cfg := epoch.Roster.Config; last != nil && last.epoch.Roster.Config == cfg {
		cache.builtins = last.builtins
	} else {
		cache.builtins = g.builtins.chosenBy(cfg)
	}
	g.cache.CompareAndSwap(last, cache) // If another request was first, this cache serves only the one.
	return cache
}

// snapshot returns the catalog for a caller's scope, with every organization's servers.
func (c *epochCache) snapshot(caller fleet.Scope) *catalog.Snapshot {
	roster := c.epoch.Roster
	scope := roster.Relevant(caller)
	if known := c.snapshots.get(snapshotKey{scope: scope}); known != nil { // This spares every call the closure below.
		return known()
	}
	return c.snapshots.getOrCompute(snapshotKey{scope: scope}, maxSnapshots, func() *catalog.Snapshot {
		return catalog.New(c.builtins.offer, roster.Describe(scope))
	})
}

// A boundedMap remembers computed values. Its zero value is ready to use.
type boundedMap[K comparable, V any] struct {
	mu     sync.RWMutex
	values map[K]func() V
}

// getOrCompute returns the value for a key. compute runs outside the lock, and
// requests that arrive together wait for one run of it.
func (m *boundedMap[K, V]) getOrCompute(key K, limit int, compute func() V) V {
	if value := m.get(key); value != nil {
		return value()
	}
	m.mu.Lock()
	value := m.values[key]
	if value == nil {
		if m.values == nil || len(m.values) >= limit {
			m.values = map[K]func() V{}
		}
		value = sync.OnceValue(compute)
		m.values[key] = value
	}
	m.mu.Unlock()
	return value()
}

// get returns what gives the value for a key, or nil.
func (m *boundedMap[K, V]) get(key K) func() V {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.values[key]
}
