package clients

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/config"
)

// opencodeFiles are in OpenCode's own order, in which later ones win.
var opencodeFiles = []string{
	"${xdg}/opencode/config.json", "${xdg}/opencode/opencode.json", "${xdg}/opencode/opencode.jsonc",
	"${OPENCODE_CONFIG}",
	"${project}/opencode.json", "${project}/opencode.jsonc",
	"${project}/.opencode/opencode.json", "${project}/.opencode/opencode.jsonc",
	"~/.opencode/opencode.json", "~/.opencode/opencode.jsonc",
	"${OPENCODE_CONFIG_DIR}/opencode.json", "${OPENCODE_CONFIG_DIR}/opencode.jsonc",
}

var opencode = Client{
	Name:       "opencode",
	serversKey: "mcp",
	userFiles:  []string{"${xdg}/opencode/opencode.json", "${xdg}/opencode/opencode.jsonc", "${xdg}/opencode/config.json"},
	projectFiles: []string{
		"${project}/opencode.json", "${project}/opencode.jsonc", "${project}/.opencode/opencode.json", "${project}/.opencode/opencode.jsonc",
	},
	otherFiles:      opencodeFiles,
	settingsFiles:   slices.Concat(opencodeFiles, []string{"${system}/opencode.json", "${system}/opencode.jsonc"}),
	systemFolder:    systemFolder{linux: "/etc/opencode", darwin: "/Library/Application Support/opencode", windows: `C:\ProgramData\opencode`},
	readSettings:    readOpenCodeSettings,
	scriptedFiles:   []string{"${xdg}/opencode/agent*/*.md", "${project}/.opencode/agent*/*.md"},
	toolPrefix:      func(server string) string { return config.ModelSafeName(server) + "_" },
	layersEntries:   true,
	startsInProject: true,
	callTimeout:     timeoutSetting{key: "timeout", unit: time.Millisecond, standard: time.Minute},
}

var opencodeVerdicts = map[string]verdict{"allow": allow, "ask": ask, "deny": deny}

func readOpenCodeSettings(e *Entry, s settingsFile) error {
	root := asObject(s.content)
	err := e.addOpenCodeRules(s, nil, root)
	for _, key := range []string{"agent", "agents", "mode"} {
		for name, agent := range inOrder(root[key]) {
			err = cmp.Or(err, e.addOpenCodeRules(s, []string{key, name}, asObject(agent)))
		}
	}
	if s.managed && string(valueAt(root["mcp"], e.Name, "enabled")) == "false" {
		e.switchOff(s)
	}
	// The member "timeout" beside "servers" is for all of them, as the experimental one is for all calls.
	var common jsontext.Value
	if valueAt(root["mcp"], "servers") != nil {
		common = valueAt(root["mcp"], "timeout")
	}
	calls := valueAt(root["experimental"], "mcp_timeout")
	if calls != nil {
		calls = encode(object{"request": calls})
	}
	return cmp.Or(err, e.readOpenCodeTimeout(common), e.readOpenCodeTimeout(calls))
}

// addOpenCodeRules reads the rules at the top of a file, or those of the agent
// at a path. The last rule that fits a tool decides.
func (e *Entry) addOpenCodeRules(s settingsFile, agent []string, settings object) error {
	var failure error
	add := func(word, pattern string, write func(name string) addition) {
		v, err := verdictOf(word, opencodeVerdicts)
		failure = cmp.Or(failure, err)
		e.addNamedRule(permission{verdict: v, source: s, overrides: true, conditional: agent != nil}, pattern, false, write)
	}
	addMember := func(word, key, pattern string, value jsontext.Value) {
		add(word, pattern, func(name string) addition {
			return s.newMember(slices.Concat(agent, []string{key, name}), value, pattern)
		})
	}
	for pattern, isOn := range inOrder(settings["tools"]) {
		word := "deny"
		if isOn.Kind() == 't' {
			word = "allow"
		}
		addMember(word, "tools", pattern, isOn)
	}
	if settings["permission"].Kind() == '"' {
		addMember(asString(settings["permission"]), "permission", "*", settings["permission"])
	}
	for pattern, action := range inOrder(settings["permission"]) {
		// An object has actions for patterns of a tool's input. An MCP tool's input counts as "*".
		word := cmp.Or(asString(action), asString(valueAt(action, "*")))
		if word != "" {
			addMember(word, "permission", pattern, action)
		}
	}
	var list []jsontext.Value
	_ = decode(settings["permissions"], &list) // Only OpenCode 2 has this list.
	for _, item := range list {
		members := asObject(item)
		if asString(members["resource"]) != "*" {
			continue
		}
		add(asString(members["effect"]), asString(members["action"]), func(name string) addition {
			members["action"] = encode(name)
			return s.newItem(slices.Concat(agent, []string{"permissions"}), encode(members), item)
		})
	}
	return failure
}

// readOpenCodeTimeout fills in the timeouts that the entry lacks, from a number
// for both connecting and calling, or from an object that tells them apart.
func (e *Entry) readOpenCodeTimeout(raw jsontext.Value) error {
	var in struct {
		Startup   float64 `json:"startup"`
		Catalog   float64 `json:"catalog"`
		Request   float64 `json:"request"`
		Execution float64 `json:"execution"`
	}
	var err error
	if raw.Kind() == '{' {
		err = decode(raw, &in)
	} else {
		err = decode(raw, &in.Startup)
		in.Request = in.Startup
	}
	if err != nil || min(in.Startup, in.Catalog, in.Request, in.Execution) < 0 {
		return errors.New(`"timeout" must be a number of milliseconds, or an object of such numbers`)
	}
	s := &e.Server
	s.ConnectTimeout = cmp.Or(s.ConnectTimeout, inUnits(in.Startup+in.Catalog, time.Millisecond))
	s.Timeout = cmp.Or(s.Timeout, inUnits(cmp.Or(in.Execution, in.Request), time.Millisecond))
	return nil
}
