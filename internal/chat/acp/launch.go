package acp

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/config"
)

// Services say how an agent reaches Patchbay from inside its workspace.
type Services struct {
	// URL is the address of the model proxy and of the gateway's tools, without a path. Token opens both.
	URL, Token string
	// Patchbay is the absolute path of the program there, which serves those tools on stdio.
	Patchbay string
}

// A Setup is what an agent is told when it starts.
type Setup struct {
	Model config.Model
	// Provider gives the type and the API. Its address and key are not used.
	Provider llm.Provider
	Services
	// MustAsk says that the agent must ask before it edits a file or runs a command.
	MustAsk bool
}

// A Program is how to start an agent in a workspace.
type Program struct {
	Argv []string
	Env  map[string]string
	// Mode is the session's mode to choose, if the agent needs one chosen.
	Mode string
}

// A knownAgent is one of config.Harnesses.
type knownAgent struct {
	title      string
	argv       []string
	npmPackage string
	mode       string
	env        func(Setup) map[string]string
}

var knownAgents = map[string]knownAgent{
	config.ClaudeCode: {
		title:      "Claude Code",
		argv:       []string{"claude-agent-acp"},
		npmPackage: "@agentclientprotocol/claude-agent-acp",
		// In its first mode, "auto", a model decides what to ask. In this one Patchbay answers, or a person.
		mode: "default",
		env:  claudeCodeEnv,
	},
	config.Codex:    {title: "Codex", argv: []string{"codex-acp"}, npmPackage: "@agentclientprotocol/codex-acp", env: codexEnv},
	config.OpenCode: {title: "OpenCode", argv: []string{"opencode", "acp"}, npmPackage: "opencode-ai", env: openCodeEnv},
}

// Title returns a harness's name for people.
func Title(h config.Harness) string { return cmp.Or(knownAgents[h.Name].title, h.Command) }

// Argv returns the command that starts a harness.
func Argv(h config.Harness) []string {
	if known, ok := knownAgents[h.Name]; ok {
		return slices.Clone(known.argv)
	}
	return append([]string{h.Command}, h.Args...)
}

// InstallCommand returns the command that installs a harness, or "" if that is not known.
func InstallCommand(h config.Harness) string {
	if known, ok := knownAgents[h.Name]; ok {
		return "npm install -g " + known.npmPackage
	}
	return ""
}

// RequestedModel returns the name that a model's harness puts into its requests. Claude
// Code takes the ending "[1m]" as a wish for the long context, and leaves it out of them.
func RequestedModel(m config.Model) string {
	if m.Harness != nil && m.Harness.Name == config.ClaudeCode {
		return strings.TrimSuffix(m.Model, "[1m]")
	}
	return m.Model
}

// The variables that every agent gets.
const (
	urlVariable   = "PATCHBAY_MODEL_URL"
	tokenVariable = "PATCHBAY_MODEL_TOKEN"
	modelVariable = "PATCHBAY_MODEL"
)

// Launch returns the program for a model's harness.
func Launch(s Setup) Program {
	h := *s.Model.Harness
	program := Program{Argv: Argv(h), Env: map[string]string{urlVariable: s.URL, tokenVariable: s.Token, modelVariable: s.Model.Model}}
	if known, ok := knownAgents[h.Name]; ok {
		maps.Copy(program.Env, known.env(s))
		program.Mode = known.mode
		return program
	}
	// These are what the vendors' own SDKs read.
	if s.Provider.Type == llm.Anthropic {
		maps.Copy(program.Env, map[string]string{
			"ANTHROPIC_BASE_URL": s.URL, "ANTHROPIC_API_KEY": s.Token, "ANTHROPIC_AUTH_TOKEN": s.Token, "ANTHROPIC_MODEL": s.Model.Model,
		})
	} else {
		maps.Copy(program.Env, map[string]string{"OPENAI_BASE_URL": s.URL + "/v1", "OPENAI_API_KEY": s.Token, "OPENAI_MODEL": s.Model.Model})
	}
	// The daemon's own variables are not expanded, since they could hold a key.
	expand := strings.NewReplacer("${"+urlVariable+"}", s.URL, "${"+tokenVariable+"}", s.Token, "${"+modelVariable+"}", s.Model.Model).Replace
	for i, arg := range program.Argv {
		program.Argv[i] = expand(arg)
	}
	for name, value := range h.Env {
		program.Env[name] = expand(string(value))
	}
	return program
}

func claudeCodeEnv(s Setup) map[string]string {
	env := map[string]string{
		"ANTHROPIC_BASE_URL":   s.URL,
		"ANTHROPIC_AUTH_TOKEN": s.Token,
		"ANTHROPIC_API_KEY":    "",

		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
	}
	// It would ask other models for titles, summaries and subagents, and the proxy allows only this one.
	for _, name := range []string{
		"ANTHROPIC_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL", "ANTHROPIC_DEFAULT_HAIKU_MODEL",
		"ANTHROPIC_DEFAULT_SONNET_MODEL", "ANTHROPIC_DEFAULT_OPUS_MODEL", "ANTHROPIC_DEFAULT_FABLE_MODEL",
	} {
		env[name] = s.Model.Model
	}
	if s.Model.Effort != "" {
		env["CLAUDE_CODE_EFFORT_LEVEL"] = s.Model.Effort
	}
	if s.Model.MaxOutputTokens > 0 {
		env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = strconv.Itoa(s.Model.MaxOutputTokens)
	}
	if s.Model.ContextWindow > 0 {
		env["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = strconv.Itoa(s.Model.ContextWindow)
	}
	return env
}

// providerName is what the agents' configurations call the model proxy.
const providerName = "patchbay"

func codexEnv(s Setup) map[string]string {
	type provider struct {
		Name    string `json:"name"`
		BaseURL string `json:"base_url"`
		EnvKey  string `json:"env_key"`
		WireAPI string `json:"wire_api"`
	}
	settings := struct {
		Model     string              `json:"model"`
		Effort    string              `json:"model_reasoning_effort,omitempty"`
		Window    int                 `json:"model_context_window,omitzero"`
		Provider  string              `json:"model_provider"`
		Providers map[string]provider `json:"model_providers"`
		Analytics bool                `json:"analytics.enabled"`
	}{
		Model:     s.Model.Model,
		Effort:    s.Model.Effort,
		Window:    s.Model.ContextWindow,
		Provider:  providerName,
		Providers: map[string]provider{providerName: {Name: "Patchbay", BaseURL: s.URL + "/v1", EnvKey: tokenVariable, WireAPI: "responses"}},
	}
	// Codex's own sandbox cannot start inside another, and is not needed there.
	mode := "agent-full-access"
	if s.MustAsk {
		mode = "read-only"
	}
	return map[string]string{"CODEX_CONFIG": string(wire.Marshal(settings)), "MODEL_PROVIDER": providerName, "INITIAL_AGENT_MODE": mode}
}

// openCodeAsks has OpenCode ask for all but reading. Of its rules that match, the last one wins.
const openCodeAsks = `{"*":"ask","read":"allow","glob":"allow","grep":"allow","list":"allow","skill":"allow","todowrite":"allow","question":"deny"}`

func openCodeEnv(s Setup) map[string]string {
	type limit struct {
		Context int `json:"context"`
		Output  int `json:"output"`
	}
	type model struct {
		Limit     limit             `json:"limit"`
		Reasoning bool              `json:"reasoning,omitzero"`
		Options   map[string]string `json:"options,omitempty"`
	}
	type provider struct {
		Package string            `json:"npm"`
		Options map[string]string `json:"options"`
		Models  map[string]model  `json:"models"`
	}
	sdk, effortOption := "@ai-sdk/openai-compatible", "reasoningEffort"
	if s.Provider.Type == llm.Anthropic {
		sdk, effortOption = "@ai-sdk/anthropic", "effort"
	} else if s.Provider.UsesResponses() {
		sdk = "@ai-sdk/openai"
	}
	window := s.Model.Window()
	m := model{Limit: limit{Context: window, Output: cmp.Or(s.Model.MaxOutputTokens, window/4)}}
	if s.Model.Effort != "" {
		m.Reasoning = true
		m.Options = map[string]string{effortOption: s.Model.Effort}
	}
	permission := `{"*":"allow","question":"deny"}`
	if s.MustAsk {
		permission = openCodeAsks
	}
	settings := struct {
		Model      string              `json:"model"`
		SmallModel string              `json:"small_model"`
		Enabled    []string            `json:"enabled_providers"`
		Providers  map[string]provider `json:"provider"`
		Permission wire.Raw            `json:"permission"`
		Share      string              `json:"share"`
	}{
		Model:      providerName + "/" + s.Model.Model,
		SmallModel: providerName + "/" + s.Model.Model,
		Enabled:    []string{providerName},
		Providers: map[string]provider{providerName: {
			Package: sdk,
			Options: map[string]string{"baseURL": s.URL + "/v1", "apiKey": s.Token},
			Models:  map[string]model{s.Model.Model: m},
		}},
		Permission: wire.Raw(permission),
		Share:      "disabled",
	}
	return map[string]string{
		"OPENCODE_CONFIG_CONTENT":       string(wire.Marshal(settings)),
		"OPENCODE_DISABLE_AUTOUPDATE":   "1",
		"OPENCODE_DISABLE_MODELS_FETCH": "1",
	}
}
