package upstream

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// A listServer is a modern server over HTTP whose answer to tools/list a test
// writes. It runs on synctest's clock.
type listServer struct {
	// page returns the result or error member for a cursor, which is nil at first.
	page func(cursor wire.Raw) string
	// contentType and frame say how an answer is sent. By default it is plain JSON.
	contentType string
	frame       func(message string) string
	keepsOpen   bool
	announces   bool

	lists atomic.Int64
}

func (s *listServer) RoundTrip(r *http.Request) (*http.Response, error) {
	request, _ := io.ReadAll(r.Body)
	member := fmt.Sprintf(`"result":{"supportedVersions":[%q],"capabilities":{"tools":{"listChanged":%t}}}`, wire.Modern, s.announces)
	switch wire.String(wire.Get(request, "method")) {
	case wire.Listen:
		<-r.Context().Done()
		return nil, r.Context().Err()
	case wire.ListTools:
		s.lists.Add(1)
		member = s.page(wire.Get(request, "params", "cursor"))
	}
	answer := fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,%s}`, wire.Get(request, "id"), member)
	if s.frame != nil {
		answer = s.frame(answer)
	}
	var body io.Reader = strings.NewReader(answer)
	if s.keepsOpen {
		rest, end := io.Pipe()
		context.AfterFunc(r.Context(), func() { end.Close() })
		body = io.MultiReader(body, rest)
	}
	header := http.Header{"Content-Type": {s.contentType}}
	return &http.Response{StatusCode: http.StatusOK, Header: header, ContentLength: -1, Body: io.NopCloser(body)}, nil
}

// toolPage returns a result with these tools, followed by more members.
func toolPage(more string, names ...string) string {
	return fmt.Sprintf(`"result":{"tools":%s%s}`, wire.Marshal(fake.Tools(names...)), more)
}

func superviseList(t *testing.T, name string, s *listServer, check func(*testing.T, *Instance)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			limits := config.Default().Limits
			limits.MessageSize = 4 << 10
			in := Start(Spec{Entry: config.Server{URL: "http://list.test/mcp"}, Limits: limits, Transport: s, Log: new(Log)}, nil, nil, func(*State) {})
			defer func() { <-in.Stop() }()
			synctest.Wait()
			check(t, in)
		})
	})
}

func expectTools(t *testing.T, in *Instance, want string, warnings int) {
	t.Helper()
	state := in.State()
	if state.Listing == nil {
		t.Fatalf("nothing was listed: %v", state.Err)
	}
	var names []string
	for _, tool := range state.Listing.Tools {
		names = append(names, tool.Name)
	}
	if got := strings.Join(names, " "); got != want || len(state.Listing.Warnings) != warnings {
		t.Errorf("got %q with the warnings %q, want %q with %d", got, state.Listing.Warnings, want, warnings)
	}
}

func TestAnEmptyCursorIsFollowed(t *testing.T) {
	const next = `,"nextCursor":""`
	for name, c := range map[string]struct {
		pages    []string // The last one is repeated for ever.
		want     string
		warnings int
	}{
		"to a second page":      {pages: []string{toolPage(next, "a"), toolPage("", "b")}, want: "a b"},
		"to the same page":      {pages: []string{toolPage(next, "a", "b")}, want: "a b"},
		"through several pages": {pages: []string{toolPage(next, "a"), toolPage(next, "b"), toolPage(next, "c")}, want: "a b c"},
		"to empty pages":        {pages: []string{toolPage(next, "a"), toolPage(next)}, want: "a"},
		"back to the first page": {
			pages: []string{toolPage(`,"nextCursor":"2"`, "a"), toolPage(next, "b"), toolPage(`,"nextCursor":"2"`, "a")},
			want:  "a b",
		},
		"to a refusal of the cursor": {pages: []string{toolPage(next, "a"), `"error":{"code":-32602,"message":"bad cursor"}`}, want: "a"},
		"to another failure":         {pages: []string{toolPage(next, "a"), `"error":{"code":-32603,"message":"oops"}`}, want: "a", warnings: 1},
	} {
		s := &listServer{}
		s.page = func(cursor wire.Raw) string {
			if cursor == nil {
				return c.pages[0]
			}
			return c.pages[min(int(s.lists.Load()), len(c.pages))-1]
		}
		superviseList(t, name, s, func(t *testing.T, in *Instance) { expectTools(t, in, c.want, c.warnings) })
	}
}

func TestAnAnswerIsReadWhateverItsContentTypeSays(t *testing.T) {
	const stream = "text/event-stream"
	asEvent := func(m string) string { return "event: message\ndata: " + m + "\n\n" }
	for name, s := range map[string]*listServer{
		"JSON as a stream":            {contentType: stream},
		"JSON as a stream, left open": {contentType: stream, keepsOpen: true},
		"indented JSON as a stream":   {contentType: stream, frame: func(m string) string { return "\uFEFF\r\n" + strings.ReplaceAll(m, ",", ",\n  ") }},
		"JSON lines as a stream":      {contentType: stream, frame: func(m string) string { return `{"method":"notifications/message"}` + "\n" + m }},
		"events as JSON":              {contentType: "application/json", frame: asEvent},
		"events without a type":       {frame: asEvent, keepsOpen: true},
	} {
		s.page = func(wire.Raw) string { return toolPage("", "a") }
		superviseList(t, name, s, func(t *testing.T, in *Instance) { expectTools(t, in, "a", 0) })
	}
}

func TestMislabelledJSONIsStillBoundedAndChecked(t *testing.T) {
	for want, page := range map[string]string{
		"limits.messageSize": toolPage("", strings.Repeat("a", 8<<10)),
		"not valid JSON":     `"result":nonsense`,
	} {
		s := &listServer{contentType: "text/event-stream", page: func(wire.Raw) string { return page }}
		superviseList(t, want, s, func(t *testing.T, in *Instance) {
			if err := in.State().Err; err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAListIsReadAgainWhenItsTTLEnds(t *testing.T) {
	for name, c := range map[string]struct {
		ttl       string
		announces bool
		want      time.Duration
	}{
		"ten seconds":                     {ttl: "10000", want: 10 * time.Second},
		"an hour":                         {ttl: "3600000", want: time.Hour},
		"a millisecond":                   {ttl: "1", want: minTTL},
		"zero, without announcements":     {ttl: "0", want: zeroTTL},
		"zero, with announcements":        {ttl: "0", announces: true, want: relistEvery},
		"something that is not an amount": {ttl: "null", want: relistEvery},
	} {
		s := &listServer{announces: c.announces}
		s.page = func(wire.Raw) string { return toolPage(`,"ttlMs":`+c.ttl, fmt.Sprint("v", s.lists.Load())) }
		superviseList(t, name, s, func(t *testing.T, in *Instance) {
			time.Sleep(c.want * 8 / 10)
			expectTools(t, in, "v1", 0)
			time.Sleep(c.want * 3 / 10)
			expectTools(t, in, "v2", 0)
			time.Sleep(c.want)
			expectTools(t, in, "v3", 0)
		})
	}
}

func TestEachSessionKeepsTheCookieOfItsReplica(t *testing.T) {
	for _, path := range []string{"", "/sse"} {
		// The balancer gives each visitor without a cookie another replica, which knows no earlier session.
		var replicas atomic.Int64
		server := fake.Script{}.Serve(t)
		server.Gate(func(w http.ResponseWriter, r *http.Request) bool {
			if _, err := r.Cookie("replica"); err == nil {
				return true
			}
			if r.Header.Get(wire.HeaderSession) != "" || r.URL.Query().Has("session") {
				http.NotFound(w, r)
				return false
			}
			http.SetCookie(w, &http.Cookie{Name: "replica", Value: fmt.Sprint(replicas.Add(1)), Path: "/"})
			return true
		})

		cookies := map[string]bool{}
		for range 2 {
			spec := Spec{Entry: config.Server{URL: server.URL + path}, Limits: config.Default().Limits, Transport: http.DefaultTransport, Log: new(Log)}
			in := Start(spec, nil, nil, func(*State) {})
			t.Cleanup(func() { <-in.Stop() })
			state, err := in.Await(t.Context())
			if err != nil {
				t.Fatalf("%q: %v", path, err)
			}
			result, err := state.Conn.Call(t.Context(), &Request{Method: wire.CallTool, Client: &Client{}})
			if err != nil {
				t.Fatalf("%q: %v", path, err)
			}
			cookies[string(wire.Get(wire.Raw(wire.ResultText(result)), "header", "Cookie"))] = true
		}
		if len(cookies) != 2 {
			t.Errorf("%q: the two sessions sent %v", path, cookies)
		}
	}
}
