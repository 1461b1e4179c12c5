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
)

// A hostedServer has no sessions and no GET stream, and runs on synctest's
// clock. It never ends the stream of a call, and never takes an answer.
type hostedServer struct {
	modern atomic.Bool
	tool   atomic.Value // the name of its only one
	open   atomic.Int64 // exchanges that have not been closed
}

func (s *hostedServer) RoundTrip(r *http.Request) (*http.Response, error) {
	respond := func(status int, kind string, body io.Reader) (*http.Response, error) {
		return &http.Response{StatusCode: status, Header: http.Header{"Content-Type": {kind}}, Body: io.NopCloser(body)}, nil
	}
	body, _ := io.ReadAll(r.Body)
	id, method := wire.Get(body, "id"), wire.String(wire.Get(body, "method"))
	answer := fmt.Sprintf(`{"id":%s,"result":{"supportedVersions":[%q],"capabilities":{},"tools":[{"name":%q}]}}`, id, wire.Modern, s.tool.Load())
	switch {
	case r.Method != http.MethodPost:
		return respond(http.StatusMethodNotAllowed, "", http.NoBody)
	case s.modern.Load() != (r.Header.Get(wire.HeaderVersion) == wire.Modern):
		return respond(http.StatusBadRequest, "application/json", strings.NewReader(`{"error":{"code":-32600,"message":"wrong revision"}}`))
	case method == "":
		s.open.Add(1)
		defer s.open.Add(-1)
		<-r.Context().Done()
		return nil, r.Context().Err()
	case method == "work", method == "flood":
		rest, w := io.Pipe()
		s.open.Add(1)
		context.AfterFunc(r.Context(), func() { s.open.Add(-1); w.Close() })
		events := "data: " + answer + "\n\n"
		if method == "flood" {
			events = strings.Repeat(`data: {"id":1,"method":"ping"}`+"\n\n", 2*maxUnawaited) + events
		}
		return respond(http.StatusOK, "text/event-stream", io.MultiReader(strings.NewReader(events), rest))
	}
	return respond(http.StatusOK, "application/json", strings.NewReader(answer))
}

func superviseHosted(t *testing.T, f func(*testing.T, *hostedServer, *Instance, func(method string))) {
	synctest.Test(t, func(t *testing.T) {
		s := &hostedServer{}
		s.tool.Store("old")
		in := Start(Spec{Entry: config.Server{URL: "http://hosted.test/mcp"}, Limits: config.Default().Limits, Transport: s, Log: new(Log)}, nil, nil,
			func(*State) {})
		defer func() { <-in.Stop() }()
		synctest.Wait()
		f(t, s, in, func(method string) {
			t.Helper()
			state, err := in.Await(t.Context())
			if err == nil {
				_, err = state.Conn.Call(t.Context(), &Request{Method: method, Client: &Client{}})
			}
			if err != nil {
				t.Errorf("%s: %v", method, err)
			}
		})
	})
}

func TestAStreamThatOutlastsItsAnswerIsClosed(t *testing.T) {
	superviseHosted(t, func(t *testing.T, s *hostedServer, _ *Instance, call func(string)) {
		call("work")
		time.Sleep(2 * closeWait)
		if s.open.Load() != 0 {
			t.Error("the stream is still open")
		}
	})
}

func TestAnswersThatAServerDoesNotTakeAreBounded(t *testing.T) {
	superviseHosted(t, func(t *testing.T, s *hostedServer, _ *Instance, call func(string)) {
		call("flood")
		time.Sleep(2 * closeWait)
		if s.open.Load() != maxUnawaited {
			t.Errorf("%d are on their way", s.open.Load())
		}
	})
}

func TestAServerThatIsReplacedWithoutASignIsFollowed(t *testing.T) {
	superviseHosted(t, func(t *testing.T, s *hostedServer, in *Instance, call func(string)) {
		s.tool.Store("new")
		time.Sleep(relistEvery + time.Second)
		if in.State().Listing.Tools[0].Name != "new" || in.State().Generation != 1 {
			t.Errorf("it lists %s, in generation %d", in.State().Listing.Tools[0].Name, in.State().Generation)
		}
		for _, modern := range []bool{true, false} {
			s.modern.Store(modern)
			time.Sleep(2 * time.Minute)
			call("work")
		}
	})
}
