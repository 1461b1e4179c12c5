package wire

import "slices"

// The revisions of MCP. Those before Modern are the legacy era, in which a
// session opens with initialize and a server may send requests of its own.
const (
	Modern       = "2026-07-28"
	LatestLegacy = "2025-11-25"
)

// Versions lists every revision that Patchbay speaks, newest first.
var Versions = []string{Modern, LatestLegacy, "2025-06-18", "2025-03-26", "2024-11-05"}

// IsLegacy reports whether version is a known revision of the legacy era.
func IsLegacy(version string) bool { return slices.Contains(Versions[1:], version) }

// The methods.
const (
	Initialize    = "initialize"
	Discover      = "server/discover"
	Ping          = "ping"
	SetLevel      = "logging/setLevel"
	ListTools     = "tools/list"
	CallTool      = "tools/call"
	ListPrompts   = "prompts/list"
	GetPrompt     = "prompts/get"
	ListResources = "resources/list"
	ListTemplates = "resources/templates/list"
	ReadResource  = "resources/read"
	Subscribe     = "resources/subscribe"
	Unsubscribe   = "resources/unsubscribe"
	Listen        = "subscriptions/listen"
	Complete      = "completion/complete"
	GetTask       = "tasks/get"
	TaskResult    = "tasks/result"
	UpdateTask    = "tasks/update"
	CancelTask    = "tasks/cancel"
	ListTasks     = "tasks/list"
	Elicit        = "elicitation/create"
	Sample        = "sampling/createMessage"
	ListRoots     = "roots/list"
)

// The notifications.
const (
	NotifyInitialized      = "notifications/initialized"
	NotifyCancelled        = "notifications/cancelled"
	NotifyProgress         = "notifications/progress"
	NotifyLog              = "notifications/message"
	NotifyToolsChanged     = "notifications/tools/list_changed"
	NotifyPromptsChanged   = "notifications/prompts/list_changed"
	NotifyResourcesChanged = "notifications/resources/list_changed"
	NotifyResourceUpdated  = "notifications/resources/updated"
	NotifyRootsChanged     = "notifications/roots/list_changed"
	NotifyListening        = "notifications/subscriptions/acknowledged"
	NotifyTaskStatus       = "notifications/tasks/status"
)

// The reserved keys of _meta, and the name of the tasks extension.
const (
	MetaVersion      = "io.modelcontextprotocol/protocolVersion"
	MetaCapabilities = "io.modelcontextprotocol/clientCapabilities"
	MetaClientInfo   = "io.modelcontextprotocol/clientInfo"
	MetaLogLevel     = "io.modelcontextprotocol/logLevel"
	MetaServerInfo   = "io.modelcontextprotocol/serverInfo"
	MetaSubscription = "io.modelcontextprotocol/subscriptionId"
	MetaRelatedTask  = "io.modelcontextprotocol/related-task"
	TasksExtension   = "io.modelcontextprotocol/tasks"
)

// The MCP Apps extension: its name, and the type of an app's resource.
const (
	AppsExtension = "io.modelcontextprotocol/ui"
	AppMIMEType   = "text/html;profile=mcp-app"
)

// The values of a modern result's resultType.
const (
	ResultComplete      = "complete"
	ResultInputRequired = "input_required"
	ResultTask          = "task"
)

// ResultType returns a result's type, which is complete if it names none.
func ResultType(result Object) string {
	if raw := result.Get("resultType"); raw != nil {
		return String(raw)
	}
	return ResultComplete
}

var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// Severity ranks a log level from 0 for debug, and gives -1 for an unknown one.
func Severity(level string) int { return slices.Index(logLevels, level) }

// CapabilityFor names the client capability that a server's request needs.
func CapabilityFor(method string) string {
	switch method {
	case Elicit:
		return "elicitation"
	case Sample:
		return "sampling"
	case ListRoots:
		return "roots"
	}
	return ""
}

// TakesInput reports whether a modern server may answer method by asking for
// input. These are also the methods that name a tool, prompt or resource.
func TakesInput(method string) bool {
	return method == CallTool || method == GetPrompt || method == ReadResource
}

// An InputRequest is a question that a modern server puts in its result.
type InputRequest struct {
	Method string `json:"method"`
	Params Raw    `json:"params,omitzero"`
}

// An Implementation names a client or a server.
type Implementation struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}
