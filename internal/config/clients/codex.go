package clients

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

const codexFolder = "${CODEX_HOME:-~/.codex}"

var codex = Client{
	Name:                 "codex",
	serversKey:           "mcp_servers",
	userFiles:            []string{codexFolder + "/config.toml"},
	projectFiles:         []string{"${project}/.codex/config.toml"},
	settingsFiles:        []string{codexFolder + "/config.toml", "${project}/.codex/config.toml", "${system}/requirements.toml"},
	systemFolder:         systemFolder{linux: "/etc/codex", darwin: "/etc/codex", windows: `C:\ProgramData\OpenAI\Codex`},
	readSettings:         readCodexSettings,
	knownProjects:        codexProjects,
	scriptedFiles:        []string{codexFolder + "/hooks.json", "${project}/.codex/hooks.json"},
	toolPrefix:           claudeToolPrefix,
	layersEntries:        true,
	startsInProject:      true,
	withholdsEnvironment: true,
	callTimeout:          timeoutSetting{key: "tool_timeout_sec", unit: time.Second, standard: time.Minute},
}

// codexProjects returns the trusted projects, since Codex reads no other's files.
func codexProjects(root object) []string {
	var projects []string
	for dir, settings := range inOrder(root["projects"]) {
		if asString(valueAt(settings, "trust_level")) == "trusted" {
			projects = append(projects, filepath.Clean(dir))
		}
	}
	return projects
}

func readCodexSettings(e *Entry, s settingsFile) error {
	root := asObject(s.content)
	permitted := asObject(root["mcp_servers"])
	if s.managed && permitted != nil && !e.hasCodexIdentity(valueAt(permitted[e.Name], "identity")) {
		e.switchOff(s)
	}
	for _, key := range []string{"mcp_oauth_callback_port", "mcp_oauth_callback_url"} {
		if root[key] != nil && e.Server.URL != "" {
			e.noteDropped("%q in %s", key, s.path)
		}
	}
	e.findScriptedUse(s.path, root["hooks"])
	return nil
}

// hasCodexIdentity reports whether the entry is the server that an administrator permits under its name.
func (e *Entry) hasCodexIdentity(identity jsontext.Value) bool {
	command, url := asString(valueAt(identity, "command")), asString(valueAt(identity, "url"))
	return identity != nil && command == e.Server.Command && url == e.Server.URL
}

type codexTool struct {
	ApprovalMode string `json:"approval_mode"`
}

// readCodexApprovals reads when Codex asks about all of a server's tools, and
// about single ones.
func (e *Entry) readCodexApprovals(defaultMode string, tools jsontext.Value) error {
	err := e.addCodexApproval("*", defaultMode)
	settings := asObject(tools)
	for _, tool := range slices.Sorted(maps.Keys(settings)) {
		err = cmp.Or(err, e.addCodexApproval(tool, asString(valueAt(settings[tool], "approval_mode"))))
		for _, name := range unreadMembers(settings[tool], reflect.TypeFor[codexTool]()) {
			e.noteDropped("its %q", "tools."+tool+"."+name)
		}
	}
	return err
}

// codexVerdicts has "auto" and "writes" as allowances, since they go by a tool's
// annotations, which call_tool_* keep.
var codexVerdicts = map[string]verdict{"approve": allow, "auto": allow, "writes": allow, "prompt": ask}

func (e *Entry) addCodexApproval(tools, mode string) error {
	if mode == "" {
		return nil
	}
	v, err := verdictOf(mode, codexVerdicts)
	if err != nil {
		return fmt.Errorf("its approval mode %w", err)
	}
	rule := permission{verdict: v, tools: tools}
	rule.restate = func(to destination) (additions []addition) {
		for _, name := range to.namesFor(tools, true) {
			additions = append(additions, to.newEntryMember([]string{"tools", name, "approval_mode"}, encode(mode)))
		}
		return additions
	}
	e.permissions = append(e.permissions, rule)
	return nil
}
