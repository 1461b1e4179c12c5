package clients

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/config"
)

const copilotFolder = "${COPILOT_HOME:-~/.copilot}"

var copilot = Client{
	Name:         "copilot",
	serversKey:   "mcpServers",
	userFiles:    []string{copilotFolder + "/mcp-config.json"},
	projectFiles: []string{"${project}/.github/mcp.json"},
	entryMembers: entryMembers{Type: "local", Tools: []string{"*"}},
	settingsFiles: []string{
		copilotFolder + "/config.json", copilotFolder + "/settings.json", copilotFolder + "/permissions-config.json",
		"${project}/.github/copilot/settings.json", "${project}/.github/copilot/settings.local.json",
	},
	readSettings:    readCopilotSettings,
	scriptedFiles:   []string{copilotFolder + "/agents/*.md", "${project}/.github/agents/*.md"},
	toolPrefix:      func(server string) string { return server + "/" },
	startsInProject: true,
	variables:       bareVariables,
	callTimeout:     timeoutSetting{key: "timeout", unit: time.Millisecond, standard: 30 * time.Second},
}

type copilotSettings struct {
	Disabled config.NameList `json:"disabledMcpServers"`
	// Locations have the approvals that were given for good in each directory.
	Locations map[string]struct {
		Approvals []jsontext.Value `json:"tool_approvals"`
	} `json:"locations"`
}

type copilotApproval struct {
	Kind   string `json:"kind"`
	Server string `json:"serverName"`
	Tool   string `json:"toolName"` // It is null for all of the server's tools.
}

func readCopilotSettings(e *Entry, s settingsFile) error {
	var in copilotSettings
	err := decode(s.content, &in)
	if slices.Contains(in.Disabled, e.Name) {
		e.switchOff(s)
	}
	for _, dir := range slices.Sorted(maps.Keys(in.Locations)) {
		for _, raw := range in.Locations[dir].Approvals {
			var approval copilotApproval
			_ = decode(raw, &approval) // What cannot be read approves nothing.
			if approval.Kind != "mcp" || approval.Server != e.Name {
				continue
			}
			rule := permission{verdict: allow, tools: cmp.Or(approval.Tool, "*"), source: s}
			rule.restate = func(to destination) (additions []addition) {
				for _, name := range to.namesFor(rule.tools, true) {
					repeated := copilotApproval{Kind: "mcp", Server: to.entryName(), Tool: name}
					additions = append(additions, s.newItem([]string{"locations", dir, "tool_approvals"}, encode(repeated), raw))
				}
				return additions
			}
			e.permissions = append(e.permissions, rule)
		}
	}
	return err
}
