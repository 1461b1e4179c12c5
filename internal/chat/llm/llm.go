// Package llm streams one reply from a language model, through Anthropic's
// Messages API or OpenAI's Responses or Chat Completions. It says which failures
// are worth another try; retrying is up to the caller. It also has the proxy
// through which a coding agent uses a model.
package llm

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Role says who wrote a message.
type Role string

// The roles.
const (
	User       Role = "user"
	Assistant  Role = "assistant"
	ToolResult Role = "tool"
)

// A Message is one entry in a conversation.
type Message struct {
	Role Role
	Text string

	// These belong to a message of an assistant.
	Calls  []Call
	Native *Native

	// These belong to a message of a tool result.
	CallID  string
	IsError bool
	Images  []Image
}

// textWithErrorMark returns a result's text for OpenAI's APIs, which have no flag for an error.
func (m Message) textWithErrorMark() string {
	if m.IsError {
		return "Error: " + m.Text
	}
	return m.Text
}

// An Image is a picture in base64.
type Image struct {
	MediaType string `json:"media_type"`
	Data      string `json:"data"`
}

func (i Image) dataURL() string { return "data:" + i.MediaType + ";base64," + i.Data }

// Portable reports whether every API takes an image of this type and size.
func (i Image) Portable() bool {
	return i.Data != "" && len(i.Data) <= 5<<20 && slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, i.MediaType)
}

// Native is a reply's reasoning, which must go back to the provider as it came,
// and only while what it depends on, which Prefix identifies, is unchanged.
type Native struct {
	Prefix  string         `json:"prefix"`
	Content jsontext.Value `json:"content"`
}

func newNative(prefix string, content any) *Native {
	encoded, err := json.Marshal(content, lenient)
	if err != nil {
		return nil // The conversation goes on without the reasoning.
	}
	return &Native{Prefix: prefix, Content: encoded}
}

// A Call is a model's request to run a tool.
type Call struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Arguments is what the model wrote, which is not always JSON.
	Arguments string `json:"arguments"`
}

// Object returns the arguments if they are a JSON object, and otherwise an
// empty one, since providers refuse a history that holds anything else.
func (c Call) Object() (args jsontext.Value, ok bool) {
	args = jsontext.Value(c.Arguments)
	if args.Kind() == '{' && args.IsValid() {
		return args, true
	}
	return jsontext.Value("{}"), strings.TrimSpace(c.Arguments) == "" || c.Arguments == "null"
}

// validName is the name for a history, which providers refuse for good once it
// holds a name that a model made up from other characters.
func (c Call) validName() string {
	return fmt.Sprintf("%.64s", cmp.Or(notInNames.ReplaceAllString(c.Name, "_"), "unnamed"))
}

var notInNames = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// A Request asks for the next message of a conversation.
type Request struct {
	Model    string
	System   string
	Tools    []Tool
	Messages []Message
	// MaxTokens is zero for a default.
	MaxTokens int
	// Window is the size of the model's context in tokens, or zero if that is unknown.
	Window int
	// Effort is how much the model should reason, in the provider's words, or empty for its default.
	Effort string
	Limits ReplyLimits
	// TextOnly forbids calls, yet keeps the tools in the cached prefix.
	TextOnly bool
}

// Stop says why a reply ended.
type Stop int

// The reasons to stop.
const (
	// Finished means that the reply is whole, with or without calls.
	Finished Stop = iota
	// Truncated means that the reply reached the limit on output.
	Truncated
	Refused
	// TooLarge and TooSlow mean that the reply was cut at one of the request's Limits.
	TooLarge
	TooSlow
)

// StopDetails are what Anthropic says about a refusal.
type StopDetails struct {
	Type        string `json:"type"`
	Category    string `json:"category,omitempty"`
	Explanation string `json:"explanation,omitempty"`
}

// A Reply is a model's answer.
type Reply struct {
	Message
	// Thinking is the reasoning, or a summary of it, for people to read.
	Thinking    string
	Stop        Stop
	StopDetails *StopDetails
	Usage       Usage
}
