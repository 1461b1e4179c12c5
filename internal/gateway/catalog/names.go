package catalog

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/patchbay/patchbay/internal/base/wildcard"
)

const (
	separator = "__"
	// Model APIs take names of 64 characters, and clients add up to 18.
	maxNameLen = 46
	// keptOfServer is the least of a server's name that shortening leaves.
	keptOfServer = 16
)

// ExposedName returns the name of a server's tool or prompt on the merged
// routes. It depends on nothing else, so other servers never change it.
func ExposedName(server, name string) string {
	safe := strings.Map(func(r rune) rune {
		if r == '-' || r >= '0' && r <= '9' || r >= 'A' && r <= 'Z' || r >= 'a' && r <= 'z' {
			return r
		}
		return '_'
	}, name)
	if safe == name && len(server)+len(separator)+len(name) <= maxNameLen {
		return server + separator + name
	}
	sum := sha256.Sum256([]byte(server + "/" + name))
	suffix := "_" + hex.EncodeToString(sum[:3])
	room := maxNameLen - len(separator) - len(suffix)
	if keep := max(keptOfServer, room-len(safe)); len(server) > keep {
		// No server's name ends in a hyphen, so none can claim this prefix.
		server = server[:keep-1] + "-"
	}
	return server + separator + safe[:min(len(safe), room-len(server))] + suffix
}

// Matches reports whether a pattern names the entry, as it is exposed or as
// server/name.
func (e *Entry) Matches(pattern string) bool {
	return wildcard.Match(pattern, e.Exposed) || wildcard.Match(pattern, e.Path)
}
