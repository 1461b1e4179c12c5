// Package llm streams one reply from a language model. It owns the wire
// formats of Anthropic's Messages API and OpenAI's Chat Completions API, and
// says which failures are worth another try; retrying is up to the caller.
package llm

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// The types of provider.
const (
	Anthropic = "anthropic"
	// OpenAI also stands for any compatible server.
	OpenAI = "openai"
)

// A Provider is where requests go. Nothing is read from the environment.
type Provider struct {
	Type string
	// BaseURL is empty for the vendor's own service.
	BaseURL string
	// Key is empty for a server that needs none.
	Key string
}

// The vendors' own addresses.
const (
	anthropicURL = "https://api.anthropic.com"
	openaiURL    = "https://api.openai.com"
)

// Hosted reports whether requests go to a vendor, which is sure to want a key.
func (p Provider) Hosted() bool {
	return p.BaseURL == "" || strings.HasPrefix(p.BaseURL, anthropicURL) || strings.HasPrefix(p.BaseURL, openaiURL)
}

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

// An Image is a picture in base64.
type Image struct {
	MediaType string `json:"media_type"`
	Data      string `json:"data"`
}

// Portable reports whether both APIs take an image of this type and size.
func (i Image) Portable() bool {
	return i.Data != "" && len(i.Data) <= 5<<20 && slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, i.MediaType)
}

// Native is a reply's reasoning, which must go back to the provider as it came,
// and only while what it depends on, which Prefix identifies, is unchanged.
type Native struct {
	Prefix  string         `json:"prefix"`
	Content jsontext.Value `json:"content"`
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
)

// Usage counts tokens. Input leaves out the two cache counts.
type Usage struct {
	Input, Output, CacheRead, CacheWrite int64
}

// Total is the size of the conversation, including the reply.
func (u Usage) Total() int64 { return u.Input + u.Output + u.CacheRead + u.CacheWrite }

// A Reply is a model's answer.
type Reply struct {
	Message
	Stop  Stop
	Usage Usage
}

// An Error is a failed request. Its text never holds the key.
type Error struct {
	// Status is zero if the connection or the stream failed.
	Status  int
	Message string
	// Temporary says that the same request may yet succeed.
	Temporary bool
	// RetryAfter is how long the provider asked to wait.
	RetryAfter time.Duration
	// TooLong says that the conversation does not fit the model's window.
	TooLong bool
}

func (e *Error) Error() string {
	if e.Status == 0 {
		return e.Message
	}
	return fmt.Sprintf("HTTP %d: %s", e.Status, e.Message)
}

// MayBeImages reports whether a request with images could succeed without them.
// Servers have no common way to say that a model takes none.
func (e *Error) MayBeImages() bool {
	refused := e.Status == http.StatusBadRequest || e.Status == http.StatusUnprocessableEntity
	return !e.TooLong && (refused || mentions(e.Message, "image", "multimodal"))
}

// Stream asks for a reply, and passes its text to onText as it arrives. Along
// with an error, which is an [*Error] unless ctx ended, it returns the usage
// that was reported up to then.
func (p Provider) Stream(ctx context.Context, req Request, onText func(string)) (reply Reply, err error) {
	switch p.Type {
	case Anthropic:
		reply, err = p.streamAnthropic(ctx, req, onText)
	case OpenAI:
		reply, err = p.streamOpenAI(ctx, req, onText)
	default:
		err = &Error{Message: fmt.Sprintf("unknown provider type %q; use %q or %q", p.Type, Anthropic, OpenAI)}
	}
	if err != nil {
		return Reply{Usage: reply.Usage}, err
	}
	reply.Role = Assistant
	seen := map[string]bool{"": true}
	for i, call := range reply.Calls {
		if seen[call.ID] { // Some compatible servers give no ids, or one for all.
			reply.Calls[i].ID = "call_" + rand.Text()
		}
		seen[call.ID] = true
	}
	return reply, nil
}
