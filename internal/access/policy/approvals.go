package policy

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/base/wake"
)

// progressEvery keeps a parked call inside clients' timeouts.
const progressEvery = 5 * time.Second

// Errors of parked calls.
var (
	ErrUnanswered = errors.New("nobody answered in time")
	ErrNotParked  = errors.New("no such call is waiting: it was answered, was cancelled or timed out")
)

// A Request is a call that waits for a person.
type Request struct {
	ID        string
	User      string
	Server    string
	Tool      string
	Arguments jsontext.Value
	Rule      int
	Created   time.Time
	Expires   time.Time
	// SelfApproved says that the user with this UserID may answer, as well as admins.
	SelfApproved bool
	UserID       string
}

// prepare gives a request its id and its times, before it is parked.
func (r *Request) prepare(timeout time.Duration) {
	r.ID = strings.ToLower(rand.Text()[:8])
	r.Arguments = r.Arguments.Clone() // A listing may outlive the caller's buffer.
	r.Created = time.Now()
	r.Expires = r.Created.Add(timeout)
}

// An Answer is a person's decision on a request.
type Answer struct {
	Approved bool
	By       string
}

// Approvals holds the calls that are parked. They live no longer than their
// callers' connections, so they are not stored. The zero value is ready.
type Approvals struct {
	mu      sync.Mutex
	parked  []*parked
	changed wake.Signal
}

type parked struct {
	Request
	answer chan Answer
}

// Ask parks r until it is answered, ctx ends or timeout passes. It calls
// progress with the request's id at once, and then every few seconds.
func (a *Approvals) Ask(ctx context.Context, r Request, timeout time.Duration, progress func(id string)) (Answer, error) {
	r.prepare(timeout)
	p := &parked{Request: r, answer: make(chan Answer, 1)}
	a.mu.Lock()
	a.parked = append(a.parked, p)
	a.changed.Broadcast()
	a.mu.Unlock()

	ctx, cancel := context.WithTimeoutCause(ctx, timeout, ErrUnanswered)
	defer cancel()
	tick := time.NewTicker(progressEvery)
	defer tick.Stop()
	for {
		progress(r.ID)
		select {
		case <-tick.C:
		case answer := <-p.answer:
			return answer, nil
		case <-ctx.Done():
			if a.take(r.ID) == nil {
				return <-p.answer, nil // The person has been told that their answer counted.
			}
			return Answer{}, context.Cause(ctx)
		}
	}
}

// Answer releases the call with this id.
func (a *Approvals) Answer(id string, answer Answer) error {
	p := a.take(id)
	if p == nil {
		return ErrNotParked
	}
	p.answer <- answer
	return nil
}

// List returns the parked calls, oldest first.
func (a *Approvals) List() ([]Request, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	requests := make([]Request, len(a.parked))
	for i, p := range a.parked {
		requests[i] = p.Request
	}
	return requests, nil
}

// Changed is broadcast when a call is parked or released.
func (a *Approvals) Changed() *wake.Signal { return &a.changed }

func (a *Approvals) take(id string) *parked {
	a.mu.Lock()
	defer a.mu.Unlock()
	i := slices.IndexFunc(a.parked, func(p *parked) bool { return p.ID == id })
	if i < 0 {
		return nil
	}
	p := a.parked[i]
	a.parked = slices.Delete(a.parked, i, i+1)
	a.changed.Broadcast()
	return p
}
