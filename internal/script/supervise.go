package script

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/patchbay/patchbay/internal/base/panics"
)

// stopGrace is how long a child has to say where it was, once it is told to stop.
const stopGrace = 500 * time.Millisecond

// A Host does what a script asks for. The text of its errors is thrown in the script.
type Host interface {
	// Call returns a tool's result as JSON. It may be called from several goroutines.
	// It tells waiting when it starts and stops waiting for a person.
	Call(ctx context.Context, name string, arguments []byte, waiting func(bool)) ([]byte, error)
	// Search returns the hits for a query as JSON.
	Search(ctx context.Context, query string) ([]byte, error)
}

// A supervisor is the daemon's side of one script. It holds the child to the
// limits itself, since a child that has been taken over would not.
type supervisor struct {
	child  *process
	limits Limits
	host   Host
	clock  *clock
	// requests counts calls and searches, and slots has a token for each that is under way.
	requests int
	slots    chan struct{}
	work     sync.WaitGroup
	log      strings.Builder

	// sending keeps two orders apart.
	sending sync.Mutex
	// mu guards calls.
	mu    sync.Mutex
	calls []Call
}

func supervise(ctx context.Context, child *process, script string, limits Limits, host Host) Outcome {
	ctx, stop := context.WithCancelCause(ctx)
	s := &supervisor{child: child, limits: limits, host: host, slots: make(chan struct{}, limits.CallsAtOnce+1)}
	s.clock = startClock(limits.Time, func() { stop(fmt.Errorf("it was still running after %s (timeout_ms)", limits.Time)) })
	defer s.clock.stop()
	overall := time.AfterFunc(limits.TotalTime, func() {
		stop(fmt.Errorf("it was still running after %s (limits.scriptTimeout)", limits.TotalTime))
	})
	defer overall.Stop()

	finished := make(chan struct{})
	s.work.Go(func() {
		s.send(order{Script: script, Limits: &limits})
		<-ctx.Done()
		s.send(order{Stop: context.Cause(ctx).Error()})
	})
	s.work.Go(func() {
		<-ctx.Done()
		select {
		case <-finished:
		case <-time.After(stopGrace):
		}
		child.end() // This also ends any read or write that waits for it.
	})
	outcome := s.serve(ctx, stop)
	close(finished)
	stop(errors.New("the script has ended"))
	s.work.Wait()
	if outcome == nil {
		outcome = &Outcome{Failure: s.explainExit()}
	}
	outcome.Log, outcome.Calls = s.log.String(), s.calls
	return *outcome
}

// serve acts on the child's reports until the script ends. It returns nil if the child exited without a word.
func (s *supervisor) serve(ctx context.Context, stop func(error)) *Outcome {
	const worstEscaping = len(`\u0000`)
	lines := bufio.NewScanner(s.child.reports)
	lines.Buffer(nil, worstEscaping*s.limits.OutputBytes+4<<10)
	for lines.Scan() {
		var r report
		if err := json.Unmarshal(lines.Bytes(), &r); err != nil {
			return &Outcome{Failure: "its process sent what cannot be read: " + err.Error()}
		}
		switch {
		case r.Kind == reportFailed:
			return &Outcome{Failure: r.Text, Line: r.Line}
		case ctx.Err() != nil:
		case s.log.Len()+len(r.Text) > s.limits.OutputBytes:
			stop(errTooMuchOutput(s.limits))
		case r.Kind == reportReturned:
			return &Outcome{Value: r.Text}
		case r.Kind == reportLog:
			s.log.WriteString(r.Text + "\n")
		default:
			if err := s.begin(ctx, r); err != nil {
				stop(err)
			}
		}
	}
	if ctx.Err() != nil {
		return &Outcome{Failure: context.Cause(ctx).Error()}
	}
	return nil
}

// explainExit says why a child that has exited did so before its script had ended.
func (s *supervisor) explainExit() string {
	complaint, _, _ := strings.Cut(strings.TrimSpace(string(s.child.complaint)), "\n")
	if s.child.cmd.ProcessState.ExitCode() == exitOutOfMemory || strings.Contains(complaint, "out of memory") {
		return errOutOfMemory(s.limits).Error()
	}
	return strings.TrimSpace(fmt.Sprintf("its process ended (%s) %s", s.child.cmd.ProcessState, complaint))
}

// begin starts a call or a search.
func (s *supervisor) begin(ctx context.Context, r report) error {
	if s.requests++; s.requests > s.limits.Calls {
		return errTooManyCalls(s.limits)
	}
	select {
	case s.slots <- struct{}{}:
	default:
		return errors.New("its process made more calls at once than limits.scriptCallsAtOnce allows")
	}
	do := func() ([]byte, error) { return s.host.Search(ctx, r.Text) }
	if r.Kind == reportCall {
		do = s.record(ctx, r)
	}
	s.work.Go(func() {
		var result []byte
		err := panics.Catch("a script's call", func() (err error) {
			result, err = do()
			return err
		})
		<-s.slots
		switch {
		case ctx.Err() != nil: // The script is told to stop instead.
		case err != nil:
			s.send(order{ID: r.ID, Error: err.Error()})
		default:
			s.send(order{ID: r.ID, Result: string(result)})
		}
	})
	return nil
}

// record adds a call to the list, and returns the function that makes it and notes its end.
func (s *supervisor) record(ctx context.Context, r report) func() ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	position := len(s.calls)
	s.calls = append(s.calls, Call{Name: r.Text, State: Interrupted})
	return func() ([]byte, error) {
		result, err := s.host.Call(ctx, r.Text, r.Arguments, s.clock.hold)
		s.mu.Lock()
		defer s.mu.Unlock()
		if err == nil {
			s.calls[position].State = Succeeded
		} else if ctx.Err() == nil {
			s.calls[position].State = Failed
		}
		return result, err
	}
}

func (s *supervisor) send(o order) {
	s.sending.Lock()
	defer s.sending.Unlock()
	_ = json.NewEncoder(s.child.orders).Encode(o) // The child has gone, which serve notices.
}

func errTooManyCalls(l Limits) error {
	return fmt.Errorf("it tried to make more than %d calls (limits.scriptCalls)", l.Calls)
}

func errTooMuchOutput(l Limits) error {
	return fmt.Errorf("it printed, returned or sent more than %s (limits.scriptOutput)", humanize.IBytes(uint64(l.OutputBytes)))
}

func errOutOfMemory(l Limits) error {
	return fmt.Errorf("it needed more than %s of memory (limits.scriptMemory)", humanize.IBytes(uint64(l.MemoryBytes)))
}

// A clock runs out after some time, not counting that in which it is held.
type clock struct {
	mu    sync.Mutex
	timer *time.Timer
	// left is the time that it had at since, when it last started to run.
	left  time.Duration
	since time.Time
	holds int
}

func startClock(limit time.Duration, ranOut func()) *clock {
	return &clock{timer: time.AfterFunc(limit, ranOut), left: limit, since: time.Now()}
}

// hold adds or releases one reason for the clock to stand still.
func (c *clock) hold(isHeld bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if isHeld {
		if c.holds++; c.holds == 1 {
			c.timer.Stop()
			c.left -= time.Since(c.since)
		}
	} else if c.holds--; c.holds == 0 {
		c.since = time.Now()
		c.timer.Reset(c.left)
	}
}

func (c *clock) stop() { c.timer.Stop() }
