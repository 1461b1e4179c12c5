package llm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/base/wire"
)

const (
	// silence is how long a stream may send nothing. A local model can take
	// minutes to load, or to read a long prompt.
	silence = 5 * time.Minute
	// maxStreamBytes is far more than any model's longest reply.
	maxStreamBytes = 64 << 20
)

// lenient keeps one stray byte in a tool's output from failing a request.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

var httpClient = sync.OnceValue(func() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 256, 256
	return &http.Client{
		Transport: transport,
		// A redirect would carry the key to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
})

// errDone is how a handler says that it has seen the stream's final event.
var errDone = errors.New("done")

// post sends body and passes the data of each server-sent event to handle.
// A stream that ends before handle returns errDone is a temporary failure.
func (p Provider) post(ctx context.Context, endpoint string, header http.Header, body any, handle func(data []byte) error) error {
	streamCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(silence, func() { cancel(fmt.Errorf("nothing arrived for %v", silence)) })
	defer watchdog.Stop()

	data, err := json.Marshal(body, lenient)
	if err != nil {
		return &Error{Message: "encoding the request: " + err.Error()}
	}
	req, err := http.NewRequestWithContext(streamCtx, http.MethodPost, endpoint, bytes.NewReader(data))
	if err != nil {
		return &Error{Message: "the provider's base URL is not a URL"}
	}
	req.Header = header
	header.Set("Content-Type", "application/json")
	header.Set("Accept", "text/event-stream")

	resp, err := httpClient().Do(req)
	if err == nil {
		defer resp.Body.Close()
		err = readEvents(resp, func() { watchdog.Reset(silence) }, handle)
	}
	if errors.Is(err, errDone) {
		// Reading on to the end frees the connection for the next request.
		watchdog.Reset(100 * time.Millisecond)
		_, _ = io.Copy(io.Discard, resp.Body)
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	failure, ok := errors.AsType[*Error](err)
	if !ok {
		if inner, ok := errors.AsType[*url.Error](err); ok {
			err = inner.Err // The URL may hold a secret.
		}
		failure = &Error{Message: "the connection failed: " + err.Error(), Temporary: true}
	}
	if p.Key != "" {
		failure.Message = strings.ReplaceAll(failure.Message, p.Key, "[key]")
	}
	failure.Message = fmt.Sprintf("%.500s", strings.ToValidUTF8(failure.Message, "\uFFFD"))
	return failure
}

func readEvents(resp *http.Response, alive func(), handle func([]byte) error) error {
	if resp.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10))
		failure := parseError(resp.StatusCode, body)
		failure.RetryAfter = retryAfter(resp.Header)
		if resp.StatusCode == http.StatusNotFound && !strings.Contains(resp.Request.URL.Path, "/v1/") {
			failure.Message += " (a provider's base URL usually ends in /v1)"
		}
		return failure
	}
	if kind := resp.Header.Get("Content-Type"); strings.HasPrefix(kind, "text/html") || strings.HasPrefix(kind, "application/json") {
		return &Error{Message: "the answer is " + kind + ", not an event stream; check the provider's base URL"}
	}
	// Some servers leave out the empty line that ends their last event.
	body := io.MultiReader(io.TeeReader(io.LimitReader(resp.Body, maxStreamBytes), heartbeat(alive)), strings.NewReader("\n\n"))
	for events := wire.NewEventReader(body, maxStreamBytes); ; {
		event, err := events.Next()
		if errors.Is(err, io.EOF) {
			return errors.New("the stream ended before its final event")
		}
		if data := bytes.TrimSpace(event.Data); err == nil && len(data) > 0 {
			err = handle(data)
		}
		if err != nil {
			return err
		}
	}
}

// A heartbeat is a writer that only notes that something was written.
type heartbeat func()

func (beat heartbeat) Write(p []byte) (int, error) {
	beat()
	return len(p), nil
}

// parseError reads an error body or event. Status is zero for an event.
func parseError(status int, body []byte) *Error {
	type detail struct {
		Type    string         `json:"type"`
		Message string         `json:"message"`
		Code    jsontext.Value `json:"code"`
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
	failure := &Error{Status: status, Message: cmp.Or(d.Message, e.Message, string(bytes.TrimSpace(body)), http.StatusText(status))}
	failure.TooLong = status == http.StatusRequestEntityTooLarge || string(d.Code) == `"context_length_exceeded"` ||
		status != http.StatusTooManyRequests &&
			mentions(failure.Message, "prompt is too long", "context length", "context window", "context size", "context limit", "maximum model length")
	switch {
	case failure.TooLong, d.Type == "insufficient_quota", status == 0 && d.Type == "invalid_request_error":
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
