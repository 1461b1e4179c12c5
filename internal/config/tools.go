package config

import (
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/wildcard"
)

// OffersTool reports whether OnlyTools and HiddenTools leave a tool, named as
// the server names it, to be listed and called.
func (s *Server) OffersTool(name string) bool {
	if s.OnlyTools != nil && !MatchesTool(s.OnlyTools, name) {
		return false
	}
	return !MatchesTool(s.HiddenTools, name)
}

// ConfirmsTool reports whether a tool is one that a client asks its user about.
// A client knows a tool only by the name in the call, so such a tool must be in
// every list, and must not be callable through another tool.
func (s *Server) ConfirmsTool(name string) bool { return MatchesTool(s.ConfirmTools, name) }

// AlwaysLists reports whether the mode lean lists a tool even when there are too many to list them all.
func (s *Server) AlwaysLists(name string) bool { return MatchesTool(s.AlwaysListed, name) }

// MatchesTool reports whether any pattern fits a tool's name, either as the
// server writes it or as clients write it in their permission rules.
func MatchesTool(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return wildcard.Match(pattern, name) || wildcard.Match(pattern, ModelSafeName(name))
	})
}

// ModelSafeName replaces each character that model APIs refuse in a tool's name
// with an underscore, as coding clients do.
func ModelSafeName(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || isLetter(r) || isDigit(r) {
			return r
		}
		return '_'
	}, name)
}

func isLetter(r rune) bool { return r >= 'A' && r <= 'Z' || r >= 'a' && r <= 'z' }

func isDigit(r rune) bool { return r >= '0' && r <= '9' }
