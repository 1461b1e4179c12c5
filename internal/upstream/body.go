package upstream

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/base/share"
	"github.com/patchbay/patchbay/internal/base/wire"
)

// A bodyFormat is how the response to a POST holds its messages.
type bodyFormat int

const (
	unknownBody bodyFormat = iota
	jsonBody
	eventBody
)

// eventStarts are the texts with which an event stream can begin.
var eventStarts = []string{"data:", "event", "id:", "retry", ":"}

// sniffBody tells a response's format from its first bytes, because servers and
// proxies put the wrong Content-Type on both. The reader that it returns has the
// whole body, less any white space and byte order mark at its start.
func sniffBody(resp *http.Response) (io.Reader, bodyFormat, error) {
	body := bufio.NewReaderSize(resp.Body, 16) // Larger reads bypass so small a buffer.
	first, _, err := body.ReadRune()
	for err == nil && (first == ' ' || first == '\t' || first == '\r' || first == '\n' || first == '\uFEFF') {
		first, _, err = body.ReadRune()
	}
	switch {
	case errors.Is(err, io.EOF) && !isEventStream(resp):
		return nil, unknownBody, nil
	case errors.Is(err, io.EOF):
		return nil, unknownBody, errNoAnswer
	case err != nil:
		return nil, unknownBody, err
	}
	_ = body.UnreadRune() // It follows a ReadRune that succeeded.
	if first == '{' || first == '[' {
		return body, jsonBody, nil
	}
	if isEventStream(resp) {
		return body, eventBody, nil
	}
	start, _ := body.Peek(len("data:")) // A shorter body is no event stream.
	for _, text := range eventStarts {
		if bytes.HasPrefix(start, []byte(text)) {
			return body, eventBody, nil
		}
	}
	return body, unknownBody, nil
}

// readJSON reads a body that is one message or batch. size is its length, or -1.
func (w *httpTransport) readJSON(ctx context.Context, body io.Reader, size int64, owner *call) error {
	limit := int(w.conn.spec.Limits.MessageSize)
	if size > int64(limit) {
		return &wire.TooLargeError{Limit: limit}
	}
	message, room, err := w.readWhole(ctx, io.LimitReader(body, int64(limit)+1), int(size))
	if err == nil && len(message) > limit {
		err = &wire.TooLargeError{Limit: limit}
	}
	if err != nil {
		room.Release()
		return err
	}
	w.conn.receive(message, owner, room)
	return errNoAnswer // It counts only if the call is still open.
}

// readWhole reads a body once there is room for it, or as room comes if its size is -1.
func (w *httpTransport) readWhole(ctx context.Context, body io.Reader, size int) ([]byte, *share.Lease, error) {
	if size < 0 {
		meter := w.conn.spec.Sender.Meter(ctx, body)
		message, err := io.ReadAll(meter)
		return message, meter.EndMessage(), err
	}
	room, err := w.conn.spec.Sender.Reserve(ctx, size)
	if err != nil {
		return nil, nil, err
	}
	message := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err = message.ReadFrom(body)
	return message.Bytes(), room, err
}

// readJSONStream reads bare JSON that was labelled as an event stream. Such a
// server may also send several messages, or keep the response open after them.
func (w *httpTransport) readJSONStream(ctx context.Context, body io.Reader, owner *call) error {
	limit := int(w.conn.spec.Limits.MessageSize)
	meter := w.conn.spec.Sender.Meter(ctx, body)
	defer func() { meter.EndMessage().Release() }()
	limited := &io.LimitedReader{R: meter}
	messages := jsontext.NewDecoder(limited, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for !w.conn.finished(owner) {
		limited.N = int64(limit) + 1
		message, err := messages.ReadValue()
		switch {
		case len(message) > limit || err != nil && limited.N == 0:
			return &wire.TooLargeError{Limit: limit}
		case errors.As(err, new(*jsontext.SyntacticError)):
			return errors.New("the server's answer is not valid JSON")
		case err != nil:
			return errNoAnswer
		}
		w.conn.receive(message.Clone(), owner, meter.EndMessage())
	}
	// A response that is read to its end keeps its connection for the next call.
	defer time.AfterFunc(closeWait, owner.abort).Stop()
	_, _ = io.Copy(io.Discard, limited)
	return nil
}
