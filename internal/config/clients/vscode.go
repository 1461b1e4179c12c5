package clients

import (
	"strings"

	"github.com/patchbay/patchbay/internal/config"
)

var vscode = Client{
	Name:         "vscode",
	maxTools:     80, // A request may have 128, and the editor's own tools count too.
	unreadable:   "the servers and tools that were switched off or allowed in its window",
	serversKey:   "servers",
	userFiles:    []string{"${app}/Code/User/mcp.json", "${app}/Code - Insiders/User/mcp.json"},
	projectFiles: []string{"${project}/.vscode/mcp.json"},
	otherFiles:   []string{"${app}/Code/User/profiles/*/mcp.json", "${app}/Code - Insiders/User/profiles/*/mcp.json"},
	entryMembers: entryMembers{Type: "stdio"},
	settingsFiles: []string{
		"${app}/Code/User/settings.json", "${app}/Code - Insiders/User/settings.json", "${project}/.vscode/settings.json",
	},
	readSettings:    readVSCodeSettings,
	scriptedFiles:   []string{"${project}/.github/agents/*.md", "${app}/Code/User/prompts/*.toolsets.jsonc"},
	toolPrefix:      func(server string) string { return server + "/" },
	startsInProject: true,
	// It starts no entry that has ${workspaceFolder} in a window without a folder, so that is not added lightly.
	mustNameProject: (*config.Server).MentionsProject,
}

const vscodeApprovalKey = "chat.tools.eligibleForAutoApproval"

func readVSCodeSettings(e *Entry, s settingsFile) error {
	root := asObject(s.content)
	if asString(root["chat.mcp.access"]) == "none" || string(root["chat.mcp.enabled"]) == "false" {
		e.switchOff(s)
	}
	for label := range inOrder(root["chat.mcp.serverSampling"]) {
		if strings.HasSuffix(label, ": "+e.Name) {
			e.noteDropped("the models that %s lets it sample", s.path)
		}
	}
	for pattern, isEligible := range inOrder(root[vscodeApprovalKey]) {
		if isEligible.Kind() == 'f' {
			e.addNamedRule(permission{verdict: ask, source: s}, pattern, true, func(name string) addition {
				return s.newMember([]string{vscodeApprovalKey, name}, isEligible, pattern)
			})
		}
	}
	return nil
}
