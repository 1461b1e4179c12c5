// Package config reads the configuration file, which is JSON with comments and
// of which any .mcp.json is a valid one, and watches it for changes.
package config

import (
	"cmp"
	"slices"
	"time"
)

// A Config is a checked configuration with its defaults filled in.
type Config struct {
	// Servers are keyed by slug.
	Servers   map[string]Server   `json:"mcpServers"`
	Profiles  map[string]Profile  `json:"profiles"`
	Rules     []Rule              `json:"rules"`
	Templates map[string]Template `json:"templates"`
	Budgets   []Budget            `json:"budgets"`
	// Builtins are the groups of built-in tools to offer; nil means all.
	Builtins []string `json:"builtins"`
	Limits   Limits   `json:"limits"`
	Activity Activity `json:"activity"`
	Search   Search   `json:"search"`

	Providers map[string]Provider `json:"providers"`
	Models    map[string]Model    `json:"models"`
	Chats     Chats               `json:"chats"`

	// Path is the file that this was read from.
	Path string `json:"-"`
	// Warnings say what was accepted but looks like a mistake.
	Warnings []string `json:"-"`
}

// BuiltinGroups are the values that Builtins may have.
var BuiltinGroups = []string{"gateway", "identity", "workspaces", "context", "chats"}

// HasBuiltins reports whether one of the BuiltinGroups is turned on.
func (c *Config) HasBuiltins(group string) bool {
	return c.Builtins == nil || slices.Contains(c.Builtins, group)
}

// A Profile is a named subset of the tools.
type Profile struct {
	Servers []string `json:"servers,omitempty"`
	Tools   []string `json:"tools,omitempty"`
	Mode    string   `json:"mode,omitempty"`
}

// A Rule allows, denies or asks about the calls that it matches.
type Rule struct {
	Tool   string `json:"tool"`
	When   string `json:"when,omitempty"`
	Action string `json:"action"`
	// Approver is "self" if the person for whom a call is made may answer the question.
	Approver string `json:"approver,omitempty"`
}

// Limits bound what one client or server can make the daemon hold or wait for.
type Limits struct {
	MessageSize        Size     `json:"messageSize"`
	JSONDepth          int      `json:"jsonDepth"`
	ToolsPerServer     int      `json:"toolsPerServer"`
	CallsPerServer     int      `json:"callsPerServer"`
	InstancesPerServer int      `json:"instancesPerServer"`
	Sessions           int      `json:"sessions"`
	CallTimeout        Duration `json:"callTimeout"`
	ConnectTimeout     Duration `json:"connectTimeout"`
	SessionTimeout     Duration `json:"sessionTimeout"`
	ConfigSize         Size     `json:"configSize"`
	ListedTools        int      `json:"listedTools"`
	ResultSize         Size     `json:"resultSize"`
	ScriptTimeout      Duration `json:"scriptTimeout"`
	ScriptMemory       Size     `json:"scriptMemory"`
	ScriptOutput       Size     `json:"scriptOutput"`
	ScriptCalls        int      `json:"scriptCalls"`
	ScriptCallsAtOnce  int      `json:"scriptCallsAtOnce"`
	ScriptsPerUser     int      `json:"scriptsPerUser"`
	ApprovalTimeout    Duration `json:"approvalTimeout"`
	InstructionsSize   Size     `json:"instructionsSize"`
	ReplySize          Size     `json:"replySize"`
	ReplyTimeout       Duration `json:"replyTimeout"`
	BufferedBytes      Size     `json:"bufferedBytes"`
	WriteTimeout       Duration `json:"writeTimeout"`
}

// Search has the settings of the search for tools.
type Search struct {
	Learn *bool `json:"learn,omitzero"`
}

// Learns reports whether search learns from use, as it does by default.
func (s Search) Learns() bool { return s.Learn == nil || *s.Learn }

// Activity says how much the activity log keeps.
type Activity struct {
	MaxAge      Duration `json:"maxAge"`
	MaxSize     Size     `json:"maxSize"`
	ExcerptSize Size     `json:"excerptSize"`
}

// Default returns the configuration of an empty file.
func Default() *Config {
	c := &Config{}
	c.fillDefaults()
	return c
}

func (c *Config) fillDefaults() {
	l, a := &c.Limits, &c.Activity
	orDefault(&l.MessageSize, 64<<20)
	orDefault(&l.BufferedBytes, 256<<20)
	orDefault(&l.WriteTimeout, Duration(30*time.Second))
	orDefault(&l.JSONDepth, 1000)
	orDefault(&l.ToolsPerServer, 20_000)
	orDefault(&l.CallsPerServer, 1024)
	orDefault(&l.InstancesPerServer, 256)
	orDefault(&l.Sessions, 10_000)
	orDefault(&l.CallTimeout, Duration(5*time.Minute))
	orDefault(&l.ConnectTimeout, Duration(30*time.Second))
	orDefault(&l.SessionTimeout, Duration(30*time.Minute))
	orDefault(&l.ConfigSize, 4<<20)
	orDefault(&l.ListedTools, 100)
	orDefault(&l.ResultSize, 32<<10)
	orDefault(&l.ScriptTimeout, Duration(10*time.Minute))
	orDefault(&l.ScriptMemory, 256<<20)
	orDefault(&l.ScriptOutput, 8<<20)
	orDefault(&l.ScriptCalls, 1000)
	orDefault(&l.ScriptCallsAtOnce, 8)
	orDefault(&l.ScriptsPerUser, 8)
	orDefault(&l.InstructionsSize, 4<<10)
	orDefault(&l.ApprovalTimeout, Duration(5*time.Minute))
	orDefault(&l.ReplySize, 1<<20)
	orDefault(&l.ReplyTimeout, Duration(time.Hour))
	orDefault(&a.MaxAge, Duration(30*24*time.Hour))
	orDefault(&a.MaxSize, 512<<20)
	orDefault(&a.ExcerptSize, 1<<10)
}

func orDefault[T comparable](v *T, fallback T) { *v = cmp.Or(*v, fallback) }
