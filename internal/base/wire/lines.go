package wire

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
)

// A TooLargeError reports a message over the size limit. The reader that
// returned it has skipped that message and can go on.
type TooLargeError struct {
	Limit int
	// ID and Method are the message's, if they stood near one of its ends.
	ID     Raw
	Method string
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("the message is larger than %s (limits.messageSize)", humanize.IBytes(uint64(e.Limit)))
}

// edgeBytes is how much of each end of an oversized message is searched for its id.
const edgeBytes = 512

// TooLarge describes an oversized message from its two ends. SDKs write the id
// either before the payload or after it.
func TooLarge(limit int, head, tail []byte) *TooLargeError {
	head = head[:min(edgeBytes, len(head))]
	head = bytes.Clone(head[max(0, bytes.IndexByte(head, '{')):])
	e := &TooLargeError{Limit: limit, Method: String(Get(head, "method"))}
	id := Get(head, "id")
	if i := bytes.LastIndex(tail, []byte(`"id"`)); id == nil && i >= 0 {
		if last := append(Raw("{"), tail[i:]...); last.IsValid() {
			id = Get(last, "id")
		}
	}
	if isID(id) {
		e.ID = id
	}
	return e
}

// A LineReader reads lines of any length, up to a limit.
type LineReader struct {
	r     *bufio.Reader
	limit int
	// lastLongLine is the length of the last line that outgrew the buffer. A peer that
	// sent one tends to send more, and guessing right saves regrowing.
	lastLongLine int
}

// NewLineReader returns a reader with a buffer of the given size.
func NewLineReader(r io.Reader, buffer, limit int) *LineReader {
	return &LineReader{r: bufio.NewReaderSize(r, buffer), limit: limit}
}

// Next returns the next line without its ending; the caller owns it. A line
// over the limit gives a *TooLargeError.
func (l *LineReader) Next() ([]byte, error) {
	part, err := l.r.ReadSlice('\n')
	var line []byte
	if errors.Is(err, bufio.ErrBufferFull) {
		line, part, err = l.readLongLine(part)
	}
	line = append(line, part...)
	if errors.Is(err, bufio.ErrBufferFull) {
		return nil, l.skip(line)
	}
	if err != nil && len(line) == 0 {
		return nil, err
	}
	line = bytes.TrimRight(line, "\r\n")
	if len(line) > l.limit {
		return nil, TooLarge(l.limit, line, line[max(0, len(line)-edgeBytes):])
	}
	return line, nil
}

// readLongLine reads on from a part that filled the buffer, until the line ends
// or passes the limit. It returns the line so far, with room for its last part.
// A very long line is gathered in blocks and joined once, since growing one
// slice would leave several times its size as garbage.
func (l *LineReader) readLongLine(part []byte) (line, last []byte, err error) {
	const maxBlock = 4 << 20
	var blocks [][]byte
	size := 0
	block := make([]byte, 0, max(min(l.lastLongLine, maxBlock), 2*len(part)))
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull) && size <= l.limit; part, err = l.r.ReadSlice('\n') {
		if len(block)+len(part) > cap(block) {
			blocks = append(blocks, block)
			block = make([]byte, 0, max(min(size, maxBlock), len(part)))
		}
		block = append(block, part...)
		size += len(part)
	}
	l.lastLongLine = size + len(part)
	if blocks == nil {
		return block, part, err
	}
	line = make([]byte, 0, l.lastLongLine)
	for _, block := range append(blocks, block) {
		line = append(line, block...)
	}
	return line, part, err
}

// skip discards the rest of a line that began with head.
func (l *LineReader) skip(head []byte) error {
	head, tail := bytes.Clone(head[:min(edgeBytes, len(head))]), bytes.Clone(head[max(0, len(head)-edgeBytes):])
	for {
		part, err := l.r.ReadSlice('\n')
		tail = append(tail[max(0, len(tail)-edgeBytes):], part[max(0, len(part)-edgeBytes):]...)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return TooLarge(l.limit, head, tail)
		}
	}
}

// ReadAll reads a message that fills r. One over the limit is read to its end,
// and gives a *TooLargeError.
func ReadAll(r io.Reader, limit int) ([]byte, error) {
	message, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err != nil || len(message) <= limit {
		return message, err
	}
	return nil, NewLineReader(r, 32<<10, limit).skip(message)
}
