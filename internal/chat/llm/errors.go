package llm

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/base/wire"
)

// An Error is a failed request. Its text never holds the key.
type Error struct {
	// Status is zero if the connection or the stream failed.
	Status  int
	Message string
	// Param is the member of the request that the provider objects to, if it says.
	Param string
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

// mayBeAboutRequest reports whether the provider could be objecting to what it
// was sent. Ollama and llama.cpp answer some such requests with 500.
func (e *Error) mayBeAboutRequest() bool {
	statuses := []int{http.StatusBadRequest, http.StatusNotFound, http.StatusUnprocessableEntity, http.StatusInternalServerError}
	return !e.TooLong && (slices.Contains(statuses, e.Status) || e.Status == 0 && !e.Temporary)
}

// imageWords are how servers say that they refuse an image. The word must stand
// alone or begin the name of a member, so that a model's or a tool's name does not count.
var imageWords = regexp.MustCompile(`(?i)(^|[^\w/-])(images?|image_url|input_image|multi-?modal|vision)($|[^\w-])`)

// IsAboutImages reports whether the provider refused the images in a request.
func (e *Error) IsAboutImages() bool {
	text := e.Message + " " + e.Param
	return e.mayBeAboutRequest() && imageWords.MatchString(text) && !toolPosition.MatchString(text) && !e.IsAboutReasoning()
}

// IsAboutReasoning reports whether the provider refused reasoning that was sent back to it.
func (e *Error) IsAboutReasoning() bool {
	return e.mayBeAboutRequest() && mentions(e.Message, "`signature`", "invalid signature", "thought signature", "encrypted content")
}

// toolPosition finds a tool's index as Anthropic, OpenAI and Gemini write it.
var toolPosition = regexp.MustCompile(`(?:.*function_declarations\[|\btools[.\[])(\d+)`)

// RefusedTools returns the names of those of a request's tools whose definitions
// the provider refused. If it does not say which, that is all the upstream ones.
func (e *Error) RefusedTools(tools []Tool) (names []string) {
	if !e.mayBeAboutRequest() {
		return nil
	}
	text := e.Message + " " + e.Param
	if match := toolPosition.FindStringSubmatch(text); match != nil {
		if i, err := strconv.Atoi(match[1]); err == nil && i < len(tools) {
			return []string{tools[i].Name}
		}
	}
	if !mentions(text, "schema", "grammar") {
		return nil
	}
	words := notInNames.Split(text, -1)
	for _, tool := range tools {
		if !strings.Contains(tool.Name, "__") {
			continue // Patchbay's own tools have no server's name in front, and plain schemas.
		}
		if slices.Contains(words, tool.Name) {
			return []string{tool.Name}
		}
		names = append(names, tool.Name)
	}
	return names
}

// parseError reads an error body or event. Status is zero for an event.
func parseError(status int, body []byte) *Error {
	type detail struct {
		Type    string         `json:"type"`
		Message string         `json:"message"`
		Code    jsontext.Value `json:"code"`
		Param   jsontext.Value `json:"param"`
		// Metadata is where OpenRouter puts the error of the provider behind it.
		Metadata struct {
			Raw jsontext.Value `json:"raw"`
		} `json:"metadata"`
	}
	var e struct {
		detail
		Error jsontext.Value `json:"error"`
	}
	// Compatible servers put the text in any of three places, or send no JSON.
	var d detail
	if json.Unmarshal(body, &e, lenient) == nil && json.Unmarshal(e.Error, &d, lenient) != nil {
		d = e.detail
		_ = json.Unmarshal(e.Error, &d.Message, lenient)
	}
	// vLLM and llama.cpp give an event the status that it would have had.
	if code, err := strconv.Atoi(string(d.Code)); status == 0 && err == nil && http.StatusText(code) != "" {
		status = code
	}
	failure := &Error{
		Status:  status,
		Message: cmp.Or(d.Message, e.Message, string(bytes.TrimSpace(body)), http.StatusText(status)),
		Param:   wire.String(d.Param),
	}
	if inner := wire.String(d.Metadata.Raw); inner != "" {
		failure.Message += ": " + inner
	}
	code := wire.String(d.Code)
	failure.TooLong = status == http.StatusRequestEntityTooLarge || code == "context_length_exceeded" ||
		status != http.StatusTooManyRequests &&
			mentions(failure.Message, "prompt is too long", "context length", "context window", "context size", "context limit", "maximum model length")
	// An event has no status, so only its type or code says that the same request would fail again.
	isInvalid := d.Type == "invalid_request_error" || mentions(code, "invalid_", "image", "policy", "data_residency")
	switch {
	case failure.TooLong, d.Type == "insufficient_quota", code == "insufficient_quota", status == 0 && isInvalid:
	case status == 0, status == http.StatusRequestTimeout, status == http.StatusTooManyRequests, status >= 500:
		failure.Temporary = true
	}
	return failure
}

func mentions(text string, phrases ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, 1e6) * float64(time.Second))
	}
	if at, err := http.ParseTime(value); err == nil {
		return max(0, time.Until(at))
	}
	return 0
}
