package share

import (
	"context"
	"io"
	"time"

	"github.com/patchbay/patchbay/internal/base/fault"
)

const (
	// SmallMessage is the size up to which a message takes no room. Its connection costs about as much.
	SmallMessage = 32 << 10
	// meterStep is how much room a message of unknown size takes at a time.
	meterStep = 256 << 10
)

var errNoRoom = fault.Unavailable.Errorf("the message waited too long for other large ones to pass (limits.bufferedBytes)")

// A Sender is a user or a server whose large messages take room in the daemon's
// memory while they pass through it. The zero value is not limited.
type Sender struct {
	Queue *Queue
	Name  string
	// Limit is the room that all senders have together, with the reserve.
	Limit int
	// Patience is how long a message may wait for room.
	Patience time.Duration
}

// Reserve waits until there is room for a message of a known size.
func (s Sender) Reserve(ctx context.Context, size int) (*Lease, error) {
	if size <= SmallMessage {
		return nil, nil
	}
	return s.grow(ctx, nil, size)
}

// grow adds to a lease, or takes one if it is nil.
func (s Sender) grow(ctx context.Context, lease *Lease, amount int) (*Lease, error) {
	if s.Queue == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, s.Patience, errNoRoom)
	defer cancel()
	loneLimit := s.Limit / 2 // The other half is the reserve.
	if lease == nil {
		return s.Queue.Take(ctx, s.Name, amount, loneLimit)
	}
	return lease, lease.Grow(ctx, amount, loneLimit)
}

// A Meter reads messages of unknown size, and takes room for each as it grows.
// While there is none it does not read, which makes the sender wait.
type Meter struct {
	ctx    context.Context
	sender Sender
	from   io.Reader
	// read and reserved are of the current message, and lease is nil while that is small.
	read, reserved int
	lease          *Lease
}

// Meter returns a reader of the sender's messages. [Meter.EndMessage] must follow the last read.
func (s Sender) Meter(ctx context.Context, from io.Reader) *Meter {
	return &Meter{ctx: ctx, sender: s, from: from}
}

func (m *Meter) Read(p []byte) (n int, err error) {
	if m.read > max(m.reserved, SmallMessage) {
		amount := m.read - m.reserved + meterStep
		if m.lease, err = m.sender.grow(m.ctx, m.lease, amount); err != nil {
			return 0, err
		}
		m.reserved += amount
	}
	n, err = m.from.Read(p[:min(len(p), meterStep)])
	m.read += n
	return n, err
}

// EndMessage returns the room that has been taken since it was last called, for the caller to release.
func (m *Meter) EndMessage() *Lease {
	lease := m.lease
	m.read, m.reserved, m.lease = 0, 0, nil
	return lease
}
