package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The harnesses that Patchbay knows how to set up.
const (
	ClaudeCode = "claude-code"
	Codex      = "codex"
	OpenCode   = "opencode"
)

// Harnesses are the names that a model's harness may have.
var Harnesses = []string{ClaudeCode, Codex, OpenCode}

// A Harness is a coding agent that speaks the Agent Client Protocol. In JSON it
// is one of the Harnesses, or an object with the command of any other agent.
type Harness struct {
	// Name is empty for an agent that is given by its command.
	Name string
	HarnessCommand
}

// A HarnessCommand starts an agent inside a workspace.
type HarnessCommand struct {
	Command string          `json:"command,omitempty"`
	Args    []string        `json:"args,omitempty"`
	Env     map[string]Text `json:"env,omitempty"`
}

// UnmarshalJSON reads a name or an object.
func (h *Harness) UnmarshalJSON(data []byte) error {
	*h = Harness{}
	if jsontext.Value(data).Kind() == '"' {
		return json.Unmarshal(data, &h.Name)
	}
	if err := json.Unmarshal(data, &h.HarnessCommand, json.RejectUnknownMembers(true)); err != nil {
		return fmt.Errorf(`a harness must be a name, or an object with "command", "args" and "env": %w`, err)
	}
	return nil
}

// MarshalJSON writes a name or an object.
func (h Harness) MarshalJSON() ([]byte, error) {
	if h.Name != "" {
		return json.Marshal(h.Name)
	}
	return json.Marshal(h.HarnessCommand, json.Deterministic(true))
}

// String returns the harness's name or its command.
func (h Harness) String() string { return h.Name + h.Command }

func (h Harness) check() error {
	switch {
	case h.Name != "" && !slices.Contains(Harnesses, h.Name):
		return fmt.Errorf(`the harness %q must be one of %s, or {"command": …} for another agent`, h.Name, strings.Join(Harnesses, ", "))
	case h.Name == "" && strings.TrimSpace(h.Command) == "":
		return errors.New(`a harness needs a name or a "command"`)
	}
	for name := range h.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return fmt.Errorf("the harness's variable %q has no valid name", name)
		}
	}
	return nil
}

// CheckProvider reports whether the harness speaks a provider's API.
func (h Harness) CheckProvider(p Provider) error {
	switch {
	case h.Name == ClaudeCode && p.Type != "anthropic":
		return errors.New(`claude-code needs a provider of the type "anthropic"`)
	case h.Name == Codex && (p.Type != "openai" || p.API == "chat"):
		return errors.New(`codex needs a provider of the type "openai" that has the Responses API`)
	}
	return nil
}
