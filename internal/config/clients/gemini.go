package clients

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/config"
)

const geminiFolder = "${GEMINI_CLI_HOME:-~}/.gemini"

var gemini = Client{
	Name:         "gemini",
	serversKey:   "mcpServers",
	userFiles:    []string{geminiFolder + "/settings.json"},
	projectFiles: []string{"${project}/.gemini/settings.json"},
	settingsFiles: []string{
		"${system}/system-defaults.json",
		geminiFolder + "/settings.json",
		geminiFolder + "/mcp-server-enablement.json",
		geminiFolder + "/policies/*.toml",
		"${project}/.gemini/settings.json",
		"${system}/settings.json",
		"${system}/policies/*.toml",
	},
	systemFolder:    systemFolder{linux: "/etc/gemini-cli", darwin: "/Library/Application Support/GeminiCli", windows: `C:\ProgramData\gemini-cli`},
	readSettings:    readGeminiSettings,
	scriptedFiles:   []string{geminiFolder + "/agents/*.md", "${project}/.gemini/agents/*.md"},
	toolPrefix:      func(server string) string { return "mcp_" + geminiUnsafe().ReplaceAllString(server, "_") + "_" },
	startsInProject: true,
	variables:       bareVariables,
	callTimeout:     timeoutSetting{key: "timeout", unit: time.Millisecond, standard: 10 * time.Minute},
}

var geminiUnsafe = lazyRegexp(`[^\w.:-]`)

// Gemini ranks its settings among the priorities, from 0 to 999, of a user's
// policies. An administrator's policies come after all of them.
const (
	geminiServerRank   = 100
	geminiTrustRank    = 200
	geminiCoreRank     = 250
	geminiAllowedRank  = 300
	geminiConfirmRank  = 350
	geminiExcludedRank = 400
	geminiAdminRank    = 1000
)

type geminiSettings struct {
	MCP struct {
		Allowed  config.NameList `json:"allowed"`
		Excluded config.NameList `json:"excluded"`
	} `json:"mcp"`
	Tools struct {
		Core    config.NameList `json:"core"`
		Allowed config.NameList `json:"allowed"`
		Confirm config.NameList `json:"confirmationRequired"`
		Exclude config.NameList `json:"exclude"`
	} `json:"tools"`
	Hooks jsontext.Value `json:"hooks"`
	// Rules are those of a file of policies.
	Rules []jsontext.Value `json:"rule"`
}

func readGeminiSettings(e *Entry, s settingsFile) error {
	if s.isFile("mcp-server-enablement.json") {
		if string(valueAt(s.content, strings.ToLower(strings.TrimSpace(e.Name)), "enabled")) == "false" {
			e.switchOff(s)
		}
		return nil
	}
	var in geminiSettings
	err := decode(s.content, &in)
	if err != nil {
		return err
	}
	isNamed := func(name string) bool { return name == "*" || strings.EqualFold(name, e.Name) }
	isAllowed := slices.ContainsFunc(in.MCP.Allowed, isNamed)
	if len(in.MCP.Allowed) > 0 && !isAllowed || slices.ContainsFunc(in.MCP.Excluded, isNamed) {
		e.switchOff(s)
	}
	if isAllowed {
		e.addGeminiTrust(s, geminiServerRank)
	}
	if s.path == e.File.Path && string(valueAt(e.raw, "trust")) == "true" {
		e.addGeminiTrust(s, geminiTrustRank)
	}
	if in.Tools.Core != nil {
		e.addGeminiList(s, "core", deny, geminiCoreRank, config.NameList{"*"})
	}
	e.addGeminiList(s, "core", allow, geminiCoreRank, in.Tools.Core)
	e.addGeminiList(s, "allowed", allow, geminiAllowedRank, in.Tools.Allowed)
	e.addGeminiList(s, "confirmationRequired", ask, geminiConfirmRank, in.Tools.Confirm)
	e.addGeminiList(s, "exclude", deny, geminiExcludedRank, in.Tools.Exclude)
	e.findScriptedUse(s.path, in.Hooks)
	for _, rule := range in.Rules {
		err = cmp.Or(err, e.addGeminiPolicy(s, rule))
	}
	return err
}

// addGeminiTrust records that Gemini calls the server's tools without asking.
// Trusting all of Patchbay would trust every server, so the tools are listed.
func (e *Entry) addGeminiTrust(s settingsFile, rank int) {
	prefix := e.dialect.toolPrefix
	restate := func(to destination) (additions []addition) {
		for _, tool := range to.Tools {
			if !to.Entry.Server.ConfirmsTool(tool) {
				name := prefix(to.entryName()) + to.Expose(tool)
				additions = append(additions, s.newItem([]string{"tools", "allowed"}, encode(name), nil))
			}
		}
		return additions
	}
	e.permissions = append(e.permissions, permission{verdict: allow, tools: "*", source: s, rank: rank, restate: restate})
}

func (e *Entry) addGeminiList(s settingsFile, key string, v verdict, rank int, names config.NameList) {
	for _, name := range names {
		pattern := name
		// A tool may be excluded by the server's own name for it, or as older versions wrote it.
		if v == deny && name != "*" && !strings.HasPrefix(name, "mcp_") && !strings.Contains(name, "(") {
			pattern = e.dialect.toolPrefix(e.Name) + strings.TrimPrefix(name, e.Name+"__")
		}
		rule := permission{verdict: v, source: s, rank: rank, overrides: true}
		e.addNamedRule(rule, pattern, true, func(newName string) addition {
			return s.newItem([]string{"tools", key}, encode(newName), encode(name))
		})
	}
}

// A geminiPolicy is a rule in a file of policies. Any other member of it is a condition.
type geminiPolicy struct {
	Server   string          `json:"mcpName"`
	Tools    config.NameList `json:"toolName"`
	Decision string          `json:"decision"`
	Priority int             `json:"priority"`
	Message  jsontext.Value  `json:"denyMessage"`
}

var geminiVerdicts = map[string]verdict{"allow": allow, "ask_user": ask, "deny": deny}

func (e *Entry) addGeminiPolicy(s settingsFile, raw jsontext.Value) error {
	var in geminiPolicy
	err := decode(raw, &in)
	if err != nil || in.Server != "" && in.Server != "*" && in.Server != e.Name {
		return err
	}
	v, err := verdictOf(in.Decision, geminiVerdicts)
	if err != nil {
		return fmt.Errorf("the decision %w", err)
	}
	rule := permission{verdict: v, source: s, rank: in.Priority, overrides: true}
	if s.managed {
		rule.rank += geminiAdminRank
	}
	conditions := unreadMembers(raw, reflect.TypeFor[geminiPolicy]())
	rule.conditional = len(conditions) > 0 || valueAt(raw, "interactive") != nil
	if in.Tools == nil {
		in.Tools = config.NameList{"*"}
	}
	for _, tool := range in.Tools {
		pattern := tool
		if in.Server == "*" && tool == "*" {
			pattern = "mcp_*"
		} else if in.Server != "" {
			pattern = e.dialect.toolPrefix(e.Name) + tool
		}
		e.addNamedRule(rule, pattern, true, func(name string) addition {
			repeated := asObject(raw)
			delete(repeated, "mcpName")
			repeated["toolName"] = encode(name)
			return s.newTable("rule", repeated)
		})
	}
	return nil
}
