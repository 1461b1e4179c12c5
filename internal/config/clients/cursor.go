package clients

import (
	"strings"

	"github.com/patchbay/patchbay/internal/config"
)

var cursor = Client{
	Name:         "cursor",
	unreadable:   "the servers and tools that were switched off or allowed in its window",
	serversKey:   "mcpServers",
	userFiles:    []string{"~/.cursor/mcp.json"},
	projectFiles: []string{"${project}/.cursor/mcp.json"},
	settingsFiles: []string{
		"~/.cursor/permissions.json", "${CURSOR_CONFIG_DIR:-~/.cursor}/cli-config.json",
		"${project}/.cursor/permissions.json", "${project}/.cursor/cli.json",
	},
	readSettings:    readCursorSettings,
	toolPrefix:      func(server string) string { return strings.ToLower(server) + ":" },
	startsInProject: true,
	mustNameProject: func(s *config.Server) bool { return s.FollowsProject() || s.LimitsProjects() },
}

// cursorSettings are the editor's list of SERVER:TOOL, and the rules of its
// CLI, which have the form Mcp(SERVER:TOOL).
type cursorSettings struct {
	Allowlist   config.NameList `json:"mcpAllowlist"`
	Permissions ruleLists       `json:"permissions"`
}

func readCursorSettings(e *Entry, s settingsFile) error {
	var in cursorSettings
	err := decode(s.content, &in)
	add := func(list []string, v verdict, text, opening, closing string) {
		pattern, isForMCP := strings.CutPrefix(strings.TrimSuffix(text, closing), opening)
		server, tools, hasTools := strings.Cut(pattern, ":")
		if !isForMCP || !hasTools {
			return
		}
		pattern = strings.ToLower(strings.TrimSpace(server)) + ":" + strings.TrimSpace(tools)
		e.addNamedRule(permission{verdict: v, source: s}, pattern, true, func(name string) addition {
			return s.newItem(list, encode(opening+name+closing), encode(text))
		})
	}
	for _, text := range in.Allowlist {
		add([]string{"mcpAllowlist"}, allow, text, "", "")
	}
	in.Permissions.each(func(key string, v verdict, rules config.NameList) {
		for _, text := range rules {
			add([]string{"permissions", key}, v, text, "Mcp(", ")")
		}
	})
	return err
}
