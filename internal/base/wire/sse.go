package wire

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"time"
)

// An Event is one server-sent event.
type Event struct {
	Name string
	Data []byte
}

// An EventReader reads a text/event-stream.
type EventReader struct {
	lines *LineReader
	limit int
	// LastID and Retry are the latest that the stream has set.
	LastID string
	Retry  time.Duration
}

// NewEventReader returns a reader for events of at most limit bytes.
func NewEventReader(r io.Reader, limit int) *EventReader {
	return &EventReader{lines: NewLineReader(&lineEndingReader{r: r}, 4096, limit+len("data: ")), limit: limit}
}

// Next returns the next event that has data. One over the limit gives a
// *TooLargeError, and the reader can go on.
func (r *EventReader) Next() (Event, error) {
	var event Event
	var tooLarge *TooLargeError
	for {
		line, err := r.lines.Next()
		if e, ok := errors.AsType[*TooLargeError](err); ok {
			tooLarge, e.Limit = e, r.limit
			continue
		}
		// Some servers close the stream without the last blank line.
		if len(line) == 0 {
			switch {
			case tooLarge != nil:
				return Event{}, tooLarge
			case len(event.Data) > 0 && (err == nil || errors.Is(err, io.EOF)):
				return event, nil
			case err != nil:
				return Event{}, err
			}
			event = Event{}
			continue
		}
		field, value, _ := bytes.Cut(bytes.TrimPrefix(line, []byte("\uFEFF")), []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "event":
			event.Name = string(value)
		case "id":
			r.LastID = string(value)
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				r.Retry = time.Duration(ms) * time.Millisecond
			}
		case "data":
			if event.Data == nil {
				event.Data = value
			} else if tooLarge == nil {
				event.Data = append(append(event.Data, '\n'), value...)
			}
			if tooLarge == nil && len(event.Data) > r.limit {
				tooLarge = TooLarge(r.limit, event.Data, nil)
			}
		}
	}
}

// lineEndingReader turns the other line endings that a stream may use, CR and CRLF,
// into LF.
type lineEndingReader struct {
	r       io.Reader
	afterCR bool
}

func (l *lineEndingReader) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	if !l.afterCR && bytes.IndexByte(p[:n], '\r') < 0 {
		return n, err
	}
	out := p[:0]
	for _, c := range p[:n] {
		if c == '\r' {
			out = append(out, '\n')
		} else if c != '\n' || !l.afterCR {
			out = append(out, c)
		}
		l.afterCR = c == '\r'
	}
	return len(out), err
}

// AppendEvent appends an event whose data is one line.
func AppendEvent(dst []byte, name string, line []byte) []byte {
	dst = append(append(append(dst, "event: "...), name...), "\ndata: "...)
	return append(append(dst, bytes.TrimSuffix(line, []byte("\n"))...), "\n\n"...)
}
