package llm_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/chat/llm/llmtest"
)

// A ledger is an account that keeps what it is told.
type ledger struct {
	target llm.Target
	over   error
	usage  chan llm.Usage
	stop   llm.Stop
	denied *llm.Error
}

func (l *ledger) Target(context.Context) (llm.Target, error) { return l.target, nil }
func (l *ledger) Admit(context.Context) error                { return l.over }
func (l *ledger) KeyRefused(failure *llm.Error)              { l.denied = failure }

func (l *ledger) Record(_ context.Context, usage llm.Usage, stop llm.Stop) {
	l.stop = stop
	l.usage <- usage
}

func newLedger(p llm.Provider) *ledger {
	return &ledger{target: llm.Target{Provider: p, Model: "m"}, usage: make(chan llm.Usage, 10)}
}

// throughProxy returns a provider that leads to another through a proxy.
func throughProxy(t *testing.T, l *ledger) llm.Provider {
	server := httptest.NewServer(llm.NewProxy(l))
	t.Cleanup(server.Close)
	p := l.target.Provider
	p.BaseURL, p.Key = server.URL+"/v1", "the-token-of-a-chat"
	return p
}

func TestProxyCountsWhatTheProviderReports(t *testing.T) {
	eachType(t, func(t *testing.T, kind string) {
		l := newLedger(provider(t, kind, func(llmtest.Request) llmtest.Reply { return llmtest.Reply{Text: "A whole reply.", Thinking: true} }))
		reply := mustStream(t, throughProxy(t, l), hello())
		if got := <-l.usage; got != reply.Usage || got.CacheRead == 0 || reply.Text != "A whole reply." {
			t.Errorf("recorded %+v for %+v", got, reply)
		}
	})
}

func TestProxyCutsAndCountsAReplyThatNeverEnds(t *testing.T) {
	eachType(t, func(t *testing.T, kind string) {
		l := newLedger(provider(t, kind, func(llmtest.Request) llmtest.Reply { return llmtest.Reply{Text: "and so on, ", Endless: true} }))
		l.target.Limits.Bytes = 3000
		_, err := throughProxy(t, l).Stream(t.Context(), hello(), discard)
		if got := <-l.usage; err == nil || got.Output < 1000 || got.Input == 0 || l.stop != llm.TooLarge {
			t.Errorf("recorded %+v and %d, got %v", got, l.stop, err)
		}
	})
}

func TestProxyPassesBytesAndOnlyTheNeededHeaders(t *testing.T) {
	const (
		request = `{ "model": "m",  "n": 9007199254740993 }`
		stream  = ": ping\r\n\r\nevent: x\r\ndata:  {\"not json\r\n\r\ndata: {\"type\":\"message_stop\"}"
		whole   = `{"usage":{"input_tokens":5,"output_tokens":7,"iterations":[
			{"type":"compaction","input_tokens":100,"output_tokens":20},{"type":"message","input_tokens":5,"output_tokens":7}]}}`
	)
	var got *http.Request
	var body []byte
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got = r
		body, _ = io.ReadAll(r.Body)
		w.Header().Set("Set-Cookie", "a=b")
		w.Header().Set("Request-Id", "req_1")
		switch r.UserAgent() {
		case "streamed":
			fmt.Fprint(w, stream)
		case "whole":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, whole)
		default:
			http.Error(w, "bad key "+r.Header.Get("X-Api-Key"), http.StatusUnauthorized)
		}
	}))
	defer upstream.Close()
	l := newLedger(llm.Provider{Type: llm.Anthropic, BaseURL: upstream.URL, Key: llmtest.Key})
	for agent, want := range map[string]string{"streamed": stream, "whole": whole, "refused": "bad key [key]\n"} {
		r, w := httptest.NewRequest(http.MethodPost, "/v1/messages?beta=true&other=1", strings.NewReader(request)), httptest.NewRecorder()
		r.Header = http.Header{"User-Agent": {agent}, "Anthropic-Beta": {"a,b"}, "Authorization": {"Bearer token"}, "Anthropic-Workspace-Id": {"w"}}
		llm.NewProxy(l).ServeHTTP(w, r)
		if w.Body.String() != want || w.Header().Get("Set-Cookie") != "" || w.Header().Get("Request-Id") != "req_1" {
			t.Errorf("%s: the client got %q with %v", agent, w.Body, w.Header())
		}
		h := got.Header
		if string(body) != request || got.RequestURI != "/v1/messages?beta=true" || h.Get("Anthropic-Beta") != "a,b" ||
			h.Get("X-Api-Key") != llmtest.Key || h.Get("Authorization")+h.Get("Anthropic-Workspace-Id") != "" {
			t.Errorf("%s: the provider got %s %s with %v", agent, got.RequestURI, body, h)
		}
		if agent == "refused" {
			contains(t, l.denied.Error(), "HTTP 401: bad key [key]")
		} else if usage := <-l.usage; agent == "whole" && usage != (llm.Usage{Input: 105, Output: 27}) {
			t.Errorf("recorded %+v", usage)
		}
	}
}

func TestProxyRefuses(t *testing.T) {
	l := newLedger(provider(t, llm.OpenAI, func(r llmtest.Request) llmtest.Reply {
		t.Errorf("the provider got %s", r.Body)
		return llmtest.Reply{}
	}))
	l.over = errors.New("over the limit")
	for request, want := range map[string]string{
		`GET /v1/models `:                                           "does not serve",
		`POST /v1/files {"model":"m"}`:                              "does not serve",
		`POST /v1/messages {"model":"m"}`:                           "does not serve",
		`POST /v1/responses/../files {"model":"m"}`:                 "does not serve",
		`POST /v1/responses {"model":"dear"}`:                       "only the model",
		`POST /v1/responses {}`:                                     "only the model",
		`POST /v1/responses {"model":"m","model":"dear"}`:           "more than once",
		`POST /v1/responses {"model":"m"}{"model":"dear"}`:          "not a JSON object",
		`POST /v1/responses {"model":"m","background":true}`:        "background",
		`POST /v1/chat/completions {"model":"m","models":["dear"]}`: "models",

		`POST /v1/responses {"model":"m","tools":[{"type":"image_generation","model":"dear"}]}`:                         "names",
		`POST /v1/responses {"model":"m","input":[{"type":"additional_tools","tools":[{"model":"dear"}]}]}`:             "names",
		`POST /v1/chat/completions {"model":"m","tools":[{"type":"openrouter:advisor","parameters":{"model":"dear"}}]}`: "names",
		`POST /v1/responses {"model":"m","tools":[{"parameters":{"properties":{"model":{"type":"string"}}}}]}`:          "over the limit",
		`POST /v1/chat/completions {"model":"m"}`:                                                                       "over the limit",
	} {
		parts, w := strings.SplitN(request, " ", 3), httptest.NewRecorder()
		llm.NewProxy(l).ServeHTTP(w, httptest.NewRequest(parts[0], parts[1], strings.NewReader(parts[2])))
		if w.Code/100 != 4 || !strings.Contains(w.Body.String(), want) {
			t.Errorf("%s: got %d %s", request, w.Code, w.Body)
		}
	}
}
