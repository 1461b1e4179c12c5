// Package seeded runs property tests on the same inputs every time, so that a
// test which has passed once cannot fail by chance.
package seeded

import (
	"flag"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

// Check is rapid.Check with a fixed seed. RAPID_SEED or -rapid.seed chooses another.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if err := fixSeed(); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, property)
}

// fixSeed goes through rapid's flag, which is the only way to give it a seed.
var fixSeed = sync.OnceValue(func() error {
	seed := flag.Lookup("rapid.seed").Value
	if seed.String() != "0" {
		return nil
	}
	return seed.Set("1")
})
