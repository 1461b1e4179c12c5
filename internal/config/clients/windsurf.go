package clients

import "github.com/patchbay/patchbay/internal/config"

// windsurf is also known as Devin Desktop, which has moved its files.
var windsurf = Client{
	Name:            "windsurf",
	maxTools:        100,
	serversKey:      "mcpServers",
	userFiles:       []string{"~/.codeium/windsurf/mcp_config.json", "${config}/devin/mcp_config.json"},
	prefersLastFile: true,
	otherFiles: []string{
		"${xdg}/devin/mcp_config.json", "${config}/devin/config.json",
		"${project}/.devin/mcp_config.json", "${project}/.devin/mcp_config.local.json",
		"${project}/.devin/config.json", "${project}/.devin/config.local.json",
	},
	settingsFiles:   []string{"${config}/devin/config.json", "${project}/.devin/config.json", "${project}/.devin/config.local.json"},
	readSettings:    readDevinSettings,
	toolPrefix:      claudeToolPrefix,
	startsInProject: true,
}

func readDevinSettings(e *Entry, s settingsFile) error {
	var in struct {
		Permissions ruleLists `json:"permissions"`
	}
	err := decode(s.content, &in)
	in.Permissions.each(func(key string, v verdict, rules config.NameList) {
		e.addClaudeRules(s, []string{"permissions", key}, v, rules)
	})
	return err
}
