package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	// silence is how long a stream may send nothing. A local model can take
	// minutes to load, or to read a long prompt.
	silence = 5 * time.Minute
	// maxEventBytes bounds one event of a stream, or an answer that is not streamed.
	maxEventBytes = 32 << 20
	// streamOverhead is how many bytes of a stream one byte of a reply may take.
	// Each token comes in an event of a few hundred bytes.
	streamOverhead = 128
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

// ReplyLimits end a reply that does not end by itself. Zero is no limit.
type ReplyLimits struct {
	// Bytes bounds the text, the reasoning and the arguments of calls together.
	Bytes int
	Time  time.Duration
}

var (
	errReplyTooLarge = errors.New("the reply is too large")
	errReplyTooSlow  = errors.New("the reply takes too long")
	errUnfinished    = errors.New("the stream ended before its final event")
)

// An exchange is one request to a provider, and its answer. Every API's request
// goes through one, which adds the key and applies the limits.
type exchange struct {
	provider Provider
	limits   ReplyLimits
	onText   func(string)
	// refused are the optional members that the provider has refused, and offered those in this request.
	refused, offered []string

	cancel   context.CancelCauseFunc
	watchdog *time.Timer
	body     io.ReadCloser
	// streamed counts the bytes of the body, and written those of the reply in it.
	streamed, written int
}

// begin returns the context for the request, which ends when a limit is reached.
// The caller must call end.
func (x *exchange) begin(ctx context.Context) (_ context.Context, end func()) {
	ctx, x.cancel = context.WithCancelCause(ctx)
	x.watchdog = time.AfterFunc(silence, func() { x.cancel(fmt.Errorf("nothing arrived for %v", silence)) })
	deadline := time.AfterFunc(cmp.Or(x.limits.Time, math.MaxInt64), func() { x.cancel(errReplyTooSlow) })
	return ctx, func() {
		x.watchdog.Stop()
		deadline.Stop()
		x.cancel(nil)
		if x.body != nil {
			x.body.Close()
		}
	}
}

// stopAt returns the limit that ended an exchange's context, or Finished if none did.
func stopAt(ctx context.Context) Stop {
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errReplyTooLarge):
		return TooLarge
	case errors.Is(cause, errReplyTooSlow):
		return TooSlow
	}
	return Finished
}

// send adds the key to a request and sends it. The answer's body is read through the exchange.
func (x *exchange) send(req *http.Request) (*http.Response, error) {
	x.provider.authorize(req.Header)
	resp, err := httpClient().Do(req)
	if inner, ok := errors.AsType[*url.Error](err); ok {
		return nil, inner.Err // The URL may hold a secret.
	} else if err != nil {
		return nil, err
	}
	x.body = resp.Body
	resp.Body = io.NopCloser(x)
	return resp, nil
}

// Do is send for a request whose answer must be an event stream. The vendors'
// SDKs use it as their HTTP client.
func (x *exchange) Do(req *http.Request) (*http.Response, error) {
	resp, err := x.send(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10))
		failure := parseError(resp.StatusCode, body)
		failure.RetryAfter = retryAfter(resp.Header)
		if resp.StatusCode == http.StatusNotFound && !strings.Contains(req.URL.Path, "/v1/") {
			failure.Message += " (a provider's base URL usually ends in /v1)"
		}
		return nil, failure
	}
	if kind := resp.Header.Get("Content-Type"); strings.HasPrefix(kind, "text/html") || strings.HasPrefix(kind, "application/json") {
		return nil, &Error{Message: "the answer is " + kind + ", not an event stream; check the provider's base URL"}
	}
	// Some servers leave out the empty line that ends their last event.
	resp.Body = io.NopCloser(io.MultiReader(resp.Body, strings.NewReader("\n\n")))
	return resp, nil
}

// Read reads the answer's body.
func (x *exchange) Read(p []byte) (int, error) {
	if x.limits.Bytes > 0 && x.streamed > maxEventBytes+streamOverhead*x.limits.Bytes {
		x.cancel(errReplyTooLarge)
	}
	n, err := x.body.Read(p)
	x.streamed += n
	x.watchdog.Reset(silence)
	return n, err
}

// drain reads what follows a stream's final event, which frees the connection for the next request.
func (x *exchange) drain() {
	x.watchdog.Reset(100 * time.Millisecond)
	_, _ = io.Copy(io.Discard, x.body)
}

// count adds to the size of the reply, and returns an error once that is over the limit.
func (x *exchange) count(bytes int) error {
	x.written += bytes
	if x.limits.Bytes > 0 && x.written > x.limits.Bytes {
		x.cancel(errReplyTooLarge)
		return errReplyTooLarge
	}
	return nil
}

// mayOffer reports whether to send an optional member, which not every server or
// model takes. If the provider's refusal names it, the request is made again without it.
func (x *exchange) mayOffer(member string) bool {
	if slices.Contains(x.refused, member) {
		return false
	}
	x.offered = append(x.offered, member)
	return true
}

// refusedMember returns the optional member that an error objects to, or "".
func (x *exchange) refusedMember(failure *Error) string {
	for _, member := range x.offered {
		if failure.mayBeAboutRequest() && mentions(failure.Message+" "+failure.Param, member) {
			return member
		}
	}
	return ""
}

// failure describes why the exchange with this context failed.
func (x *exchange) failure(ctx context.Context, err error) *Error {
	failure, ok := errors.AsType[*Error](err)
	if !ok {
		failure = &Error{Message: "the connection failed: " + cmp.Or(context.Cause(ctx), err).Error(), Temporary: true}
	}
	failure.Message = fmt.Sprintf("%.500s", strings.ToValidUTF8(x.provider.withoutKey(failure.Message), "\uFFFD"))
	return failure
}
