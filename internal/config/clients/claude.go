package clients

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/base/wildcard"
	"github.com/patchbay/patchbay/internal/config"
)

var claudeDesktop = Client{
	Name:       "claude-desktop",
	unreadable: "its extensions and connectors, and the tools that were blocked or allowed in its window",
	serversKey: "mcpServers",
	userFiles: []string{
		"${LOCALAPPDATA}/Packages/Claude_*/LocalCache/Roaming/Claude/claude_desktop_config.json", // It is from the Windows store.
		"${app}/Claude/claude_desktop_config.json",
	},
}

const claudeFolder = "${CLAUDE_CONFIG_DIR:-~/.claude}"

var claudeCode = Client{
	Name:         "claude-code",
	defersTools:  true,
	serversKey:   "mcpServers",
	userFiles:    []string{"${CLAUDE_CONFIG_DIR:-~}/.claude.json"},
	projectFiles: []string{"${project}/.mcp.json"},
	entryMembers: entryMembers{Type: "stdio"},
	settingsFiles: []string{
		"${CLAUDE_CONFIG_DIR:-~}/.claude.json",
		claudeFolder + "/settings.json",
		"${project}/.claude/settings.json",
		"${project}/.claude/settings.local.json",
		"${system}/managed-settings.json",
		"${system}/managed-settings.d/*.json",
		"${system}/managed-mcp.json",
	},
	systemFolder: systemFolder{
		linux:   "/etc/claude-code",
		darwin:  "/Library/Application Support/ClaudeCode",
		windows: `C:\Program Files\ClaudeCode`,
	},
	readSettings:  readClaudeSettings,
	knownProjects: claudeProjects,
	scriptedFiles: []string{
		claudeFolder + "/agents/*.md", claudeFolder + "/commands/*.md", claudeFolder + "/skills/*/SKILL.md",
		"${project}/.claude/agents/*.md", "${project}/.claude/commands/*.md", "${project}/.claude/skills/*/SKILL.md",
	},
	toolPrefix:      claudeToolPrefix,
	startsInProject: true,
	variables:       bracedVariables,
	callTimeout:     timeoutSetting{key: "timeout", unit: time.Millisecond},
}

func claudeToolPrefix(server string) string { return "mcp__" + config.ModelSafeName(server) + "__" }

func claudeProjects(root object) []string {
	var projects []string
	for _, dir := range slices.Sorted(maps.Keys(asObject(root["projects"]))) {
		projects = append(projects, filepath.Clean(dir))
	}
	return projects
}

// claudeProjectSettings returns the parts of ~/.claude.json that are for one project each.
func claudeProjectSettings(s settingsFile) []settingsFile {
	if isTOML(s.path) {
		return nil
	}
	var parts []settingsFile
	for dir, content := range inOrder(valueAt(s.content, "projects")) {
		parts = append(parts, settingsFile{path: s.path, at: []string{"projects", dir}, content: content, project: filepath.Clean(dir)})
	}
	return parts
}

// ruleLists are permissions as Claude Code, Devin and Cursor's CLI write them.
// A refusal in them comes before a question, and a question before an allowance.
type ruleLists struct {
	Allow config.NameList `json:"allow"`
	Ask   config.NameList `json:"ask"`
	Deny  config.NameList `json:"deny"`
}

// each calls add with every list, the key that it has and what it decides.
func (l ruleLists) each(add func(key string, v verdict, rules config.NameList)) {
	add("allow", allow, l.Allow)
	add("ask", ask, l.Ask)
	add("deny", deny, l.Deny)
}

type claudeSettings struct {
	Permissions  ruleLists       `json:"permissions"`
	AllowedTools config.NameList `json:"allowedTools"`

	Disabled        config.NameList `json:"disabledMcpServers"`
	DisabledProject config.NameList `json:"disabledMcpjsonServers"`
	AllowedServers  []claudeMatcher `json:"allowedMcpServers"`
	DeniedServers   []claudeMatcher `json:"deniedMcpServers"`

	Env   map[string]config.Text      `json:"env"`
	Hooks map[string][]jsontext.Value `json:"hooks"`
}

func readClaudeSettings(e *Entry, s settingsFile) error {
	var in claudeSettings
	err := decode(s.content, &in)
	if err != nil {
		return err
	}
	isFromProjectFile := e.File.Project != ""
	switch {
	case s.isFile("managed-mcp.json"), // An administrator's servers take the place of all others.
		slices.Contains(in.Disabled, e.Name),
		slices.Contains(in.DisabledProject, e.Name) && isFromProjectFile,
		slices.ContainsFunc(in.DeniedServers, e.isMatchedBy),
		in.AllowedServers != nil && !e.isOnAllowList(in.AllowedServers):
		e.switchOff(s)
	}
	in.Permissions.each(func(key string, v verdict, rules config.NameList) {
		e.addClaudeRules(s, []string{"permissions", key}, v, rules)
	})
	e.addClaudeRules(s, []string{"allowedTools"}, allow, in.AllowedTools)
	for _, event := range slices.Sorted(maps.Keys(in.Hooks)) {
		for _, hook := range in.Hooks[event] {
			e.addClaudeHook(s, event, hook)
		}
	}
	return e.applyClaudeEnv(s, in.Env)
}

// addClaudeRules reads a list of rules such as mcp__db, mcp__db__get_* and
// mcp__db__run(mode:drop).
func (e *Entry) addClaudeRules(s settingsFile, list []string, v verdict, rules config.NameList) {
	for _, text := range rules {
		pattern, condition, hasCondition := strings.Cut(strings.TrimSpace(text), "(")
		if pattern+"__" == claudeToolPrefix(e.Name) {
			pattern += "__*"
		}
		if v == allow && !strings.HasPrefix(pattern, claudeToolPrefix(e.Name)) {
			continue // An allowance counts only if it names its server.
		}
		rule := permission{verdict: v, source: s, conditional: hasCondition && condition != ")" && condition != "*)"}
		// Devin shares the syntax, but documents no wildcard within a tool's name.
		exact := e.dialect.Name != "claude-code"
		e.addNamedRule(rule, pattern, exact, func(name string) addition {
			if hasCondition {
				name += "(" + condition
			}
			return s.newItem(list, encode(name), encode(text))
		})
	}
}

// addClaudeHook has a hook that matches the server's tools repeated for their new names.
func (e *Entry) addClaudeHook(s settingsFile, event string, hook jsontext.Value) {
	matcher, prefix := asString(valueAt(hook, "matcher")), claudeToolPrefix(e.Name)
	var alternatives []string
	for alternative := range strings.SplitSeq(matcher, "|") {
		if strings.Contains(alternative, prefix) {
			alternatives = append(alternatives, alternative)
		}
	}
	if alternatives == nil {
		return
	}
	if strings.Contains(matcher, "(") {
		alternatives = []string{matcher} // Its bars may stand within a group.
	}
	rule := permission{verdict: allow, tools: "*", source: s, conditional: true}
	if event == "PreToolUse" || event == "PermissionRequest" {
		rule.verdict = ask // These hooks may refuse a call.
	}
	rule.restate = func(to destination) []addition {
		repeated := asObject(hook)
		newPrefix := claudeToolPrefix(to.entryName()) + to.namesFor("*", false)[0]
		repeated["matcher"] = encode(strings.ReplaceAll(strings.Join(alternatives, "|"), prefix, strings.TrimSuffix(newPrefix, "*")))
		return []addition{s.newItem([]string{"hooks", event}, encode(repeated), hook)}
	}
	e.permissions = append(e.permissions, rule)
	e.note("a hook in %s will be given its tools' new names; check that its script allows for them", s.path)
}

// applyClaudeEnv applies the variables that the settings put into the
// environment of Claude Code, and so into that of its servers.
func (e *Entry) applyClaudeEnv(s settingsFile, env map[string]config.Text) error {
	server := &e.Server
	used, _ := EnvironmentVariables(e.Name, *server)
	isEverywhere := s.project == "" || s.project == e.project
	connectTimeout, connectErr := duration(env["MCP_TIMEOUT"], time.Millisecond)
	callTimeout, callErr := duration(env["MCP_TOOL_TIMEOUT"], time.Millisecond)
	server.ConnectTimeout = max(server.ConnectTimeout, connectTimeout)
	server.Timeout = cmp.Or(server.Timeout, callTimeout)

	var inherited []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		_, isOwn := server.Env[name]
		switch {
		case slices.Contains(used, name) && isEverywhere:
			e.fillIn(name, env[name])
		case slices.Contains(used, name):
			e.noteNeeded("the value that %s gives %s", s.path, name)
		case server.Command != "" && !isOwn && !claudesOwnVariable().MatchString(name):
			inherited = append(inherited, name)
		}
	}
	if inherited != nil {
		e.noteDropped(`the variables of %s, which it inherited; if it needs %s, add that to its "env"`, s.path, strings.Join(inherited, " or "))
	}
	return cmp.Or(connectErr, callErr)
}

var claudesOwnVariable = lazyRegexp(`^(ANTHROPIC|CLAUDE|OTEL|DISABLE|ENABLE|MAX|MCP|BASH|API_TIMEOUT)_`)

// fillIn replaces a variable with its value. The entry's env gets it too, where
// its name tells that it is a key.
func (e *Entry) fillIn(name string, value config.Text) {
	rewrite(&e.Server, func(text string) string {
		return reference().ReplaceAllStringFunc(text, func(match string) string {
			if match == "${"+name+"}" || strings.HasPrefix(match, "${"+name+":-") {
				return string(value)
			}
			return match
		})
	})
	if e.Server.Command != "" || secretName().MatchString(name) {
		e.Server.Env[name] = cmp.Or(e.Server.Env[name], value)
	}
}

// A claudeMatcher is an item of allowedMcpServers or deniedMcpServers.
type claudeMatcher struct {
	Name    string   `json:"serverName"`
	URL     string   `json:"serverUrl"`
	Command []string `json:"serverCommand"`
}

func (e *Entry) isMatchedBy(m claudeMatcher) bool {
	var written struct {
		Command config.Text   `json:"command"`
		Args    []config.Text `json:"args"`
		URL     string        `json:"url"`
	}
	_ = decode(e.raw, &written) // What cannot be read matches nothing.
	switch {
	case m.URL != "":
		return written.URL != "" && wildcard.Match(strings.ToLower(m.URL), strings.ToLower(written.URL))
	case m.Command != nil:
		return slices.Equal(m.Command, append([]string{string(written.Command)}, plainStrings(written.Args)...))
	}
	return m.Name == e.Name
}

// isOnAllowList lets a name count only if the list names no server of the
// entry's kind by its address or command.
func (e *Entry) isOnAllowList(list []claudeMatcher) bool {
	isOfItsKind := func(m claudeMatcher) bool {
		return m.URL != "" && e.Server.URL != "" || m.Command != nil && e.Server.Command != ""
	}
	namesCount := !slices.ContainsFunc(list, isOfItsKind)
	return slices.ContainsFunc(list, func(m claudeMatcher) bool { return (namesCount || isOfItsKind(m)) && e.isMatchedBy(m) })
}
