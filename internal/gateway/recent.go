package gateway

import (
	"maps"
	"sync"
)

// generationSize is how many of the latest entries a recentMap is sure to keep.
const generationSize = 16_384

// A recentMap forgets what has not been used for a long while. It has two
// generations: when the young one is full, it becomes the old one, and the
// former old one is dropped. Its zero value is ready to use.
type recentMap[K comparable, V any] struct {
	mu         sync.Mutex
	young, old map[K]V
}

// An ownedName is a name that means something only to one owner.
type ownedName struct{ owner, name string }

func (m *recentMap[K, V]) get(key K) (V, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if value, found := m.young[key]; found {
		return value, true
	}
	value, found := m.old[key]
	if found {
		m.putYoung(key, value)
	}
	return value, found
}

func (m *recentMap[K, V]) put(key K, value V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.putYoung(key, value)
}

// putYoung stores a value. The caller holds m.mu.
func (m *recentMap[K, V]) putYoung(key K, value V) {
	if m.young == nil || len(m.young) >= generationSize {
		m.old = m.young
		m.young = map[K]V{}
	}
	m.young[key] = value
}

// all returns a copy of the entries.
func (m *recentMap[K, V]) all() map[K]V {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := map[K]V{}
	maps.Copy(all, m.old)
	maps.Copy(all, m.young)
	return all
}
