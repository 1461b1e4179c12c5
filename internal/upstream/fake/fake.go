// Package fake is a scriptable MCP server for tests, which can behave as badly
// as real ones do. A Script says how it starts, and the arguments of each call,
// a Do, say what that call does. It shares no code with the gateway.
package fake

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
)

// A Script describes a server.
type Script struct {
	// Modern servers speak only 2026-07-28. Others speak only Version, which
	// defaults to 2025-11-25.
	Modern  bool   `json:"modern,omitempty"`
	Version string `json:"version,omitempty"`
	// OnUnknown is "ignore" or "exit" for a server that treats an unknown
	// method so.
	OnUnknown string `json:"onUnknown,omitempty"`

	// Tools are definitions; the default is one named "do". ToolsFile, if set,
	// is read for them at each tools/list.
	Tools     []json.RawMessage `json:"tools"`
	ToolsFile string            `json:"toolsFile,omitempty"`
	PageSize  int               `json:"pageSize,omitempty"`
	// AppTools are listed too, once a client has declared the MCP Apps extension.
	AppTools []json.RawMessage `json:"appTools,omitempty"`
	// Prompts are names, Resources URIs, and Templates URI templates.
	Prompts      []string `json:"prompts,omitempty"`
	Resources    []string `json:"resources,omitempty"`
	Templates    []string `json:"templates,omitempty"`
	Instructions string   `json:"instructions,omitempty"`
	// Name is in every Report.
	Name string `json:"name,omitempty"`

	// What a process does before it serves.
	Banner     string `json:"banner,omitempty"`     // is printed on stdout
	StartsFile string `json:"startsFile,omitempty"` // gets a line with its pid
	WaitFor    string `json:"waitFor,omitempty"`    // a file that must exist
}

// A Do is the arguments of a call to any tool. Its steps run in this order.
type Do struct {
	Mark     string            `json:"mark,omitempty"`   // a file to add a line to
	MarkAs   string            `json:"markAs,omitempty"` // that line
	Stderr   string            `json:"stderr,omitempty"`
	SetTools []json.RawMessage `json:"setTools,omitzero"`
	Announce int               `json:"announce,omitempty"` // how many tools/list_changed to send
	Update   string            `json:"update,omitempty"`   // a resource to report as updated
	Progress int               `json:"progress,omitempty"` // how many notifications to send
	Log      string            `json:"log,omitempty"`      // the level of a message to send
	WaitFor  string            `json:"waitFor,omitempty"`  // a file that must exist, unless the call is cancelled
	Ask      string            `json:"ask,omitempty"`      // a method to request of the client
	Exit     bool              `json:"exit,omitempty"`
	// Status refuses a call over HTTP, with Text as the body.
	Status int `json:"status,omitempty"`
	// Task makes the answer a task, if the request allows that.
	Task bool `json:"task,omitempty"`

	// The answer is the first of these that is set, and otherwise a Report.
	Line   string          `json:"line,omitempty"` // written as it is, with the request's id for $ID
	Result json.RawMessage `json:"result,omitempty"`
	Error  json.RawMessage `json:"error,omitempty"`
	Bytes  int             `json:"bytes,omitempty"` // of text
	Text   string          `json:"text,omitempty"`
}

// A Report is what the server knows of a request, as the text of its result.
type Report struct {
	Name      string            `json:"name"`
	PID       int               `json:"pid"`
	Cwd       string            `json:"cwd"`
	Args      []string          `json:"args"`
	Env       map[string]string `json:"env"`
	Header    http.Header       `json:"header"`
	URL       string            `json:"url"`
	Params    json.RawMessage   `json:"params"`
	Answer    json.RawMessage   `json:"answer"` // the client's, to Ask: a result or an error
	Requests  map[string]int    `json:"requests"`
	Cancelled int               `json:"cancelled"`
}

// Tools returns plain definitions of these names.
func Tools(names ...string) []json.RawMessage {
	tools := []json.RawMessage{}
	for _, name := range names {
		tools = append(tools, fmt.Appendf(nil, `{"name":%s,"description":"A tool for tests.","inputSchema":{"type":"object"}}`, encode(name)))
	}
	return tools
}

const marker = "fake-mcp-server"

// Command returns the program and arguments that run a script on stdio. It is
// the test binary, whose TestMain must call Main.
func (s Script) Command() []string {
	self, err := os.Executable()
	if err != nil {
		panic(err)
	}
	return []string{self, marker, string(encode(s))}
}

// Entry returns the configuration entry that runs a script on stdio, with any
// further members, such as `"lazy": true`.
func (s Script) Entry(members ...string) string {
	command := s.Command()
	entry := fmt.Sprintf(`{"command": %s, "args": %s`, encode(command[0]), encode(command[1:]))
	for _, member := range members {
		entry += ", " + member
	}
	return entry + "}"
}

// Main serves and exits if this process was started as a fake server.
func Main() {
	if len(os.Args) < 3 || os.Args[1] != marker {
		return
	}
	var script Script
	if err := json.Unmarshal([]byte(os.Args[2]), &script); err != nil {
		panic(err)
	}
	serveStdio(script)
	exit(0)
}

func encode(v any) json.RawMessage {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}
