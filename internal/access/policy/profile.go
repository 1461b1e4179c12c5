// Package policy decides who may call what: profiles choose tools, rules allow
// or deny a call by its arguments, and approvals park one for a person.
//
// Everything here names a tool as "server/tool", by the server's own name for
// it, so that a decision is the same on every route.
package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/wildcard"
	"github.com/patchbay/patchbay/internal/config"
)

// CheckProfiles refuses a profile with a mode or a pattern that means nothing.
func CheckProfiles(profiles map[string]config.Profile) error {
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		p := profiles[name]
		if p.Mode != "" && p.Mode != "all" && p.Mode != "search" && p.Mode != "lean" {
			return fmt.Errorf(`profile %q: "mode" is %q; use "all", "lean" or "search"`, name, p.Mode)
		}
		for _, pattern := range p.Tools {
			if err := checkPattern(pattern); err != nil {
				return fmt.Errorf("profile %q: %w", name, err)
			}
		}
	}
	return nil
}

// HasServer reports whether the profile includes anything of server. A list
// that is absent sets no limit; one that is empty includes nothing.
func HasServer(p config.Profile, server string) bool {
	if p.Servers != nil && !slices.ContainsFunc(p.Servers, func(s string) bool {
		slug, _ := config.Slug(s)
		return wildcard.Match(s, server) || slug == server && !strings.Contains(s, "*")
	}) {
		return false
	}
	return p.Tools == nil || slices.ContainsFunc(p.Tools, func(pattern string) bool {
		servers, _, _ := strings.Cut(pattern, "/")
		return wildcard.Match(servers, server)
	})
}

// HasTool reports whether a tool passes both of the profile's lists.
func HasTool(p config.Profile, server, tool string) bool {
	return HasServer(p, server) &&
		(p.Tools == nil || slices.ContainsFunc(p.Tools, func(pattern string) bool { return matchTool(pattern, server, tool) }))
}

// matchTool matches each half of "server/tool" on its own, so that a slash in
// a tool's name cannot pass for the separator. "*" alone matches every tool.
func matchTool(pattern, server, tool string) bool {
	servers, tools, _ := strings.Cut(pattern, "/")
	return pattern == "*" || wildcard.Match(servers, server) && wildcard.Match(tools, tool)
}
