package upstream

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
)

// These tests are about minutes and hours, so they run on synctest's clock,
// against a server that is a goroutine. It does one thing at a time, as most
// real ones do: "work" takes four minutes, and "steps" an hour, with progress.
type clockServer struct {
	starts atomic.Int64
	frozen atomic.Bool
	broken atomic.Bool
}

func (s *clockServer) spawn(context.Context, config.Server, io.Writer) (Process, error) {
	s.starts.Add(1)
	if s.broken.Load() {
		return Process{}, io.ErrUnexpectedEOF
	}
	s.frozen.Store(false)
	requests, stdin := io.Pipe()
	stdout, answers := io.Pipe()
	var wg sync.WaitGroup
	wg.Go(func() {
		for lines := bufio.NewScanner(requests); lines.Scan(); {
			id, method := wire.Get(lines.Bytes(), "id"), wire.String(wire.Get(lines.Bytes(), "method"))
			switch method {
			case "work":
				time.Sleep(4 * time.Minute)
			case "steps":
				for range 60 {
					time.Sleep(time.Minute)
					fmt.Fprintf(answers, `{"method":"notifications/progress","params":{"progressToken":%s}}`+"\n", id)
				}
			}
			if id != nil && !s.frozen.Load() {
				fmt.Fprintf(answers, `{"id":%s,"result":{"capabilities":{}}}`+"\n", id)
			}
		}
	})
	return Process{Stdin: stdin, Stdout: stdout, Stop: func() string { answers.Close(); wg.Wait(); return "stopped" }}, nil
}

func supervise(t *testing.T, f func(*testing.T, *clockServer, *Instance, func(method string) error)) {
	synctest.Test(t, func(t *testing.T) {
		s := &clockServer{}
		in := Start(Spec{Entry: config.Server{Command: "clock"}, Limits: config.Default().Limits, Spawn: s.spawn, Log: new(Log)}, nil, nil, func(*State) {})
		defer func() { <-in.Stop() }()
		synctest.Wait()
		f(t, s, in, func(method string) error {
			state, err := in.Await(t.Context())
			if err == nil {
				_, err = state.Conn.Call(t.Context(), &Request{Method: method, Client: &Client{}, Params: wire.Split(wire.Raw(`{"_meta":{"progressToken":1}}`))})
			}
			return err
		})
	})
}

func TestASlowCallIsNotTakenForAFrozenServer(t *testing.T) {
	supervise(t, func(t *testing.T, s *clockServer, _ *Instance, call func(string) error) {
		for _, method := range []string{"work", "steps"} {
			if err := call(method); err != nil || s.starts.Load() != 1 {
				t.Errorf("%s: %v, after %d starts", method, err, s.starts.Load())
			}
		}
	})
}

func TestAFrozenServerIsReplaced(t *testing.T) {
	supervise(t, func(t *testing.T, s *clockServer, in *Instance, call func(string) error) {
		s.frozen.Store(true)
		if err := call("quick"); !strings.Contains(fmt.Sprint(err), "no answer within 5m") {
			t.Errorf("the call ended with %v", err)
		}
		time.Sleep(3 * time.Minute)
		if err := call("quick"); err != nil || in.State().Generation != 2 {
			t.Errorf("%v, in generation %d", err, in.State().Generation)
		}
	})
}

func TestReconnectingBacksOffAndNeverGivesUp(t *testing.T) {
	supervise(t, func(t *testing.T, s *clockServer, in *Instance, call func(string) error) {
		s.broken.Store(true)
		s.frozen.Store(true)
		time.Sleep(time.Hour)
		if starts, state := s.starts.Load(), in.State(); starts < 110 || starts > 250 || state.Phase != Reconnecting || state.Listing == nil {
			t.Errorf("%d starts in an hour, and now %+v", starts, state)
		}
		s.broken.Store(false)
		began := time.Now()
		if err := call("quick"); err != nil || time.Since(began) > retryGap {
			t.Errorf("a waiting call ended with %v after %s", err, time.Since(began))
		}
	})
}
