package catalog

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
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

// Match reports whether name fits a pattern in which * stands for any text.
func Match(pattern, name string) bool {
	first, rest, starred := strings.Cut(pattern, "*")
	name, ok := strings.CutPrefix(name, first)
	if !ok || !starred {
		return ok && name == ""
	}
	for {
		var part string
		if part, rest, starred = strings.Cut(rest, "*"); !starred {
			return strings.HasSuffix(name, part)
		}
		if _, name, ok = strings.Cut(name, part); !ok {
			return false
		}
	}
}

// Matches reports whether a pattern names the entry, as it is exposed or as
// server/name.
func (e *Entry) Matches(pattern string) bool {
	return Match(pattern, e.Exposed) || Match(pattern, e.Path)
}
