package chat

import (
	"context"
	"iter"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/store"
)

// An Event is news of a chat. Exactly one member is set.
type Event struct {
	// Message was committed. It replaces the deltas before it.
	Message *Message
	Delta   *Delta
	// Status follows the messages that led to it.
	Status *Chat
}

// A Delta is more of the reply that is arriving.
type Delta struct {
	Text string `json:"text"`
	// Reset discards the deltas so far, because the reply is being retried.
	Reset bool `json:"reset,omitzero"`
}

// Follow yields a chat's messages after an id, tool calls included, and its
// status; then whatever happens next, until ctx ends or an error is yielded.
func (s *Service) Follow(ctx context.Context, who *auth.Identity, id string, after int64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		f := follower{Service: s, after: after}
		for range s.DB.Signal(store.ChatTopic(id)).Changes(ctx, 20*time.Millisecond) {
			for more := true; more; {
				c, err := s.load(ctx, who, id)
				var events []Event
				if err == nil {
					events, more, err = f.catchUp(ctx, c)
				}
				if err != nil {
					if ctx.Err() == nil {
						yield(Event{}, err)
					}
					return
				}
				for _, e := range events {
					if !yield(e, nil) {
						return
					}
				}
			}
		}
	}
}

// A follower remembers what its reader has been told.
type follower struct {
	*Service
	after   int64
	draft   string
	updated time.Time
}

// catchUp returns the events that lead to c, or a first page of them.
func (f *follower) catchUp(ctx context.Context, c store.Chat) (events []Event, more bool, err error) {
	if f.after < c.LastMessage {
		last := min(c.LastMessage, f.after+MaxPage)
		rows, err := f.DB.ChatMessages(ctx, c.ID, f.after+1, last)
		if err != nil {
			return nil, false, err
		}
		for _, row := range rows {
			if row.Role != roleSystem && row.Role != roleSummary {
				events = append(events, Event{Message: new(decodeEntry(row).view(true))})
				f.draft = ""
			}
		}
		f.after = last
		if last < c.LastMessage {
			return events, true, nil
		}
	}
	if c.Draft != f.draft {
		text, grew := strings.CutPrefix(c.Draft, f.draft)
		events = append(events, Event{Delta: &Delta{Text: text, Reset: !grew}})
		f.draft = c.Draft
	}
	if !c.UpdatedAt.Equal(f.updated) {
		events = append(events, Event{Status: new(f.view(c))})
		f.updated = c.UpdatedAt
	}
	return events, false, nil
}

// Changed wakes its readers when any chat appears, changes status or is archived.
func (s *Service) Changed() *wake.Signal { return s.DB.Signal(store.TopicChats) }
