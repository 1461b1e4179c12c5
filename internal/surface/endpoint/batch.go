package endpoint

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/patchbay/patchbay/internal/base/wire"
)

// A batchAnswer is the outcome of one message of a batch.
type batchAnswer struct {
	position int
	message  *wire.Message // nil if the client cancelled the request
	exchange *exchange     // nil if the message was refused unread
}

// A batch is the messages that came in one array, until all are answered.
type batch struct {
	answers chan batchAnswer
	// open counts the answers that are still to come.
	open int
	// isAllRefused says that no answer waits for a server or a person.
	isAllRefused bool
}

// startBatch starts the requests of a batch, or refuses it as a whole.
func (s *session) startBatch(body wire.Raw, out messageSink) (*batch, *wire.Error) {
	var messages []wire.Raw
	for raw := range wire.Batch(body) {
		messages = append(messages, raw)
	}
	if len(messages) == 0 || len(messages) > wire.MaxBatch {
		return nil, wire.Errorf(wire.CodeInvalidRequest, "a batch must have 1 to %d messages", wire.MaxBatch)
	}
	b := &batch{answers: make(chan batchAnswer, len(messages)), isAllRefused: true}
	isFirstRequest := true
	for i, raw := range messages {
		switch m, refusal := wire.Parse(raw, s.endpoint.Gateway.Config().Limits.JSONDepth); {
		case refusal != nil:
			b.open++
			b.answers <- batchAnswer{position: i, message: &wire.Message{ID: m.ID, Error: refusal}}
		case m.IsRequest():
			b.open++
			x := s.beginExchange(m, out)
			// The rate limit has counted the HTTP request, which stands for the first.
			x.isUncounted = x.isUncounted || !isFirstRequest
			isFirstRequest = false
			b.isAllRefused = b.isAllRefused && x.overLimit
			go func() { b.answers <- batchAnswer{position: i, message: x.answer(), exchange: x} }() // deliver waits for it.
		default:
			s.handleNonRequest(m)
		}
	}
	return b, nil
}

// deliver waits for the answers, and passes them to send as the elements of an
// array, with commas and without brackets. As a rule they go all together. A
// large one goes at once with those that are ready, since the rest may be
// waiting for the memory that it holds.
func (b *batch) deliver(send func(elements [][]byte, isLast bool)) {
	var ready []batchAnswer
	flush := func() {
		send(joinAnswers(ready), b.open == 0)
		for _, answer := range ready {
			if answer.exchange != nil {
				answer.exchange.end()
			}
		}
		ready = nil
	}
	for b.open > 0 {
		answer := <-b.answers
		b.open--
		ready = append(ready, answer)
		if b.open > 0 && answer.exchange != nil && answer.exchange.answerRoom.isHeld() {
			flush()
		}
	}
	flush()
}

// joinAnswers encodes answers in the order of their requests, without copying a large result.
func joinAnswers(answers []batchAnswer) (parts [][]byte) {
	slices.SortFunc(answers, func(a, b batchAnswer) int { return cmp.Compare(a.position, b.position) })
	for _, answer := range answers {
		if answer.message == nil {
			continue
		}
		if len(parts) > 0 {
			parts = append(parts, []byte(","))
		}
		head, large, tail := answer.message.EncodeParts()
		parts = append(parts, bytes.TrimSuffix(head, []byte("\n")), large, bytes.TrimSuffix(tail, []byte("\n")))
	}
	return parts
}

// asArrayLine puts elements between brackets, on a line.
func asArrayLine(elements [][]byte) [][]byte {
	return slices.Concat([][]byte{[]byte("[")}, elements, [][]byte{[]byte("]\n")})
}
