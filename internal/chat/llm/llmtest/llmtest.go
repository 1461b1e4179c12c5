// Package llmtest is a scripted model behind a local server that speaks the
// streaming formats of Anthropic and OpenAI, and refuses the requests that they
// refuse. It shares no code with package llm, so that each checks the other.
package llmtest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

// Key is the only API key that the server accepts.
const Key = "sk-test-4f9a1c"

// A Request is a valid request in any format.
type Request struct {
	Context  context.Context // ends when the client hangs up
	Header   http.Header
	Body     string
	Model    string
	System   string
	Tools    []string
	TextOnly bool
	Messages []Message
	Tokens   int // a quarter of the body's bytes
}

// A Message is a user's or an assistant's text, or one tool result.
type Message struct {
	Role   string // user, assistant or tool
	Text   string
	Calls  []Call
	Signed bool     // it came with its reasoning
	Images []string // as "TYPE DATA"
}

// Last returns the newest message.
func (r Request) Last() Message { return r.Messages[len(r.Messages)-1] }

// Step counts the model's replies so far.
func (r Request) Step() (n int) {
	for _, m := range r.Messages {
		if m.Role == "assistant" {
			n++
		}
	}
	return n
}

// A Call is a tool call with its arguments as JSON.
type Call struct{ Name, Arguments string }

// A Reply is what the script has the server do.
type Reply struct {
	Text      string
	Calls     []Call
	Thinking  bool   // precede them with signed or encrypted reasoning, except in Chat Completions
	Refusal   string // decline in Anthropic's format, with this explanation
	Truncated bool   // stop at the limit on output

	Status     int    // fail with this status, and Text as the message
	RetryAfter string // the header to send with Status
	Cut        bool   // end the stream after the text
	Overloaded bool   // send an error event after the text
	Endless    bool   // repeat the text until the client hangs up
	Hang       bool   // wait after the text until the client hangs up
}

// Use is a reply that calls one tool.
func Use(name, arguments string) Reply { return Reply{Calls: []Call{{name, arguments}}} }

// A Server serves a script.
type Server struct {
	// URL is the base URL for either type of provider.
	URL string

	tb     testing.TB
	script func(Request) Reply
	ids    atomic.Int64
}

// A format is one provider's side of the wire.
type format interface {
	key(http.Header) string
	parse(header http.Header, body []byte) (Request, error)
	errorBody(status int, message string) string
	// begin streams a reply up to the end of its text, and finish the rest.
	begin(s *stream, req Request, reply Reply)
	finish(s *stream, req Request, reply Reply)
	// more adds to the text that begin has streamed.
	more(s *stream, req Request, text string)
}

// New starts a server that stops with the test. The script may be called from
// many goroutines. A request that a real provider would refuse fails the test.
func New(tb testing.TB, script func(Request) Reply) *Server {
	s := &Server{tb: tb, script: script}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/messages", func(w http.ResponseWriter, r *http.Request) { s.serve(&anthropic{}, w, r) })
	mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) { s.serve(&completions{}, w, r) })
	mux.HandleFunc("POST /v1/responses", func(w http.ResponseWriter, r *http.Request) { s.serve(&responses{}, w, r) })
	server := httptest.NewServer(mux)
	tb.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL + "/v1"
	return s
}

func (s *Server) serve(f format, w http.ResponseWriter, r *http.Request) {
	fail := func(status int, message string) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprint(w, f.errorBody(status, message))
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	if key := f.key(r.Header); key != Key {
		fail(http.StatusUnauthorized, "Incorrect API key provided: "+key)
		return
	}
	req, err := f.parse(r.Header, body)
	if err != nil {
		s.tb.Errorf("the provider refuses this request: %v\n%s", err, body)
		fail(http.StatusBadRequest, err.Error())
		return
	}
	req.Header, req.Body = r.Header, string(body)
	req.Context, req.Tokens = r.Context(), len(body)/4
	reply := s.script(req)
	if reply.Status != 0 {
		if reply.RetryAfter != "" {
			w.Header().Set("Retry-After", reply.RetryAfter)
		}
		fail(reply.Status, cmp.Or(reply.Text, http.StatusText(reply.Status)))
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	out := &stream{w: w, id: s.ids.Add(1)}
	f.begin(out, req, reply)
	switch {
	case reply.Endless:
		for r.Context().Err() == nil {
			f.more(out, req, reply.Text)
		}
	case reply.Hang:
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	case reply.Overloaded:
		out.event("error", "%s", f.errorBody(529, "Overloaded"))
	case !reply.Cut:
		f.finish(out, req, reply)
	}
}

type stream struct {
	w  http.ResponseWriter
	id int64
}

func (s *stream) event(name, format string, args ...any) {
	if name != "" {
		fmt.Fprintf(s.w, "event: %s\n", name)
	}
	fmt.Fprintf(s.w, "data: "+format+"\n\n", args...)
}

func quote(text string) []byte {
	data, _ := json.Marshal(text)
	return data
}

// fragments splits text as a stream does, into quoted pieces.
func fragments(text string) (pieces [][]byte) {
	for piece := range slices.Chunk([]rune(text), 16) {
		pieces = append(pieces, quote(string(piece)))
	}
	return pieces
}

func (r Reply) tokens() int { return 1 + len(fmt.Sprint(r.Text, r.Calls))/4 }

// decode refuses unknown members, as both providers do.
func decode(body []byte, into any) error {
	dec := json.NewDecoder(strings.NewReader(string(body)))
	dec.DisallowUnknownFields()
	return dec.Decode(into)
}

var (
	toolName     = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)
	argumentName = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)
)

// Thought is the text of the reasoning in a reply that has any.
const Thought = "Let me think."

func (r *Request) addTool(name string, schema json.RawMessage) error {
	var s struct {
		Type                string
		Properties          map[string]json.RawMessage
		AnyOf, OneOf, AllOf json.RawMessage
	}
	switch err := json.Unmarshal(schema, &s); {
	case !toolName.MatchString(name):
		return fmt.Errorf("tool name %q does not match %s", name, toolName)
	case slices.Contains(r.Tools, name):
		return errors.New("tool names must be unique")
	case err != nil || s.Type != "object" || s.Properties == nil || s.AnyOf != nil || s.OneOf != nil || s.AllOf != nil:
		return fmt.Errorf("the schema of %s must be an object with properties, and no oneOf, allOf or anyOf at the top level", name)
	}
	for property := range s.Properties {
		if !argumentName.MatchString(property) {
			return fmt.Errorf("tools.%d.custom.input_schema.properties: Property keys should match pattern '%s'", len(r.Tools), argumentName)
		}
	}
	r.Tools = append(r.Tools, name)
	return nil
}

// content is a string, or a list of parts.
type content[Part any] struct {
	text  string
	parts []Part
}

func (c *content[Part]) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return decode(data, &c.parts)
	}
	return decode(data, &c.text)
}

// pending holds the calls that await their results.
type pending []string

func (p *pending) answer(id string) error {
	i := slices.Index(*p, id)
	if i < 0 {
		return fmt.Errorf("the result for %q answers no call in the previous message", id)
	}
	*p = slices.Delete(*p, i, i+1)
	return nil
}

func (p pending) settled() error {
	if len(p) > 0 {
		return fmt.Errorf("calls were found without results immediately after: %v", p)
	}
	return nil
}
