package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"sync"
	"syscall"

	"github.com/patchbay/patchbay/internal/base/wire"
)

var errExited = errors.New("the process exited")

// A stdioTransport exchanges lines with a child process.
type stdioTransport struct {
	conn    *Conn
	process Process
	pipe    syscall.RawConn // nil unless stdin is a pipe of this machine
	stderr  *stderrLog
	wg      sync.WaitGroup

	mu             sync.Mutex
	backlog        net.Buffers // what the pipe had no room for
	lastAnsweredID string      // the id of the server's request that was answered last
	draining       bool        // a goroutine has the backlog in its care
	writing        bool        // that goroutine is writing now, so that bytesWritten may be behind
	closed         bool
	bytesAccepted  int64 // bytes given to send
	bytesWritten   int64 // bytes known to be in the pipe or beyond
	maxBytesRead   int64 // after close, the most that the process can have read
}

func startStdio(ctx context.Context, c *Conn) (*stdioTransport, error) {
	t := &stdioTransport{conn: c, stderr: &stderrLog{log: c.spec.Log}}
	var err error
	t.process, err = c.spec.Spawn(ctx, c.spec.Entry, t.stderr)
	if err != nil {
		return nil, err
	}
	if file, ok := t.process.Stdin.(syscall.Conn); ok {
		t.pipe, _ = file.SyscallConn()
	}
	return t, nil
}

// receive reads the process's output until it ends. Text that is not a message
// goes to the server's log.
func (t *stdioTransport) receive() {
	meter := t.conn.spec.Sender.Meter(t.conn.ctx, t.process.Stdout)
	lines := wire.NewLineReader(meter, 32<<10, int(t.conn.spec.Limits.MessageSize))
	for {
		line, err := lines.Next()
		room := meter.EndMessage()
		start := t.messageStart(line)
		if start == len(line) {
			room.Release()
		}
		if tooLarge, ok := errors.AsType[*wire.TooLargeError](err); ok {
			t.conn.rejectMessage(tooLarge.ID, tooLarge.Method, tooLarge, nil)
			continue
		} else if err != nil {
			t.conn.disconnect(errExited)
			return
		}
		if start > 0 {
			_, _ = t.stderr.Write(append(line[:start:start], '\n'))
		}
		if start < len(line) {
			t.conn.receive(line[start:], nil, room)
		}
	}
}

// messageStart returns where the message in a line starts, or the line's
// length if it has none. A banner or a BOM may run into one.
func (t *stdioTransport) messageStart(line wire.Raw) int {
	switch kind := line.Kind(); {
	case kind == '{' && isLogRecord(line):
		return len(line)
	case kind == '{', kind == '[' && line.IsValid():
		return 0
	}
	start := bytes.Index(line, []byte(`{"`))
	if start < 0 || !bytes.Contains(line[start:], []byte(`"jsonrpc"`)) || t.isEcho(wire.Split(line[start:])) {
		return len(line)
	}
	return start
}

// isLogRecord tells a structured log, which may well have an id, a method or an
// error, from a message that only lacks its version.
func isLogRecord(line wire.Raw) bool {
	const edge = 64 // SDKs write the version at one end, which saves a scan.
	if version := []byte(`"jsonrpc"`); bytes.Contains(line[:min(edge, len(line))], version) || bytes.Contains(line[max(0, len(line)-edge):], version) {
		return false
	}
	if wire.Get(line, "jsonrpc") != nil {
		return false
	}
	return wire.CheckMembers("a line", line) != nil || len(wire.Split(line).Without("id", "method", "params", "result", "error")) > 0
}

// isEcho reports whether a message that follows other text is one of ours,
// which the server has printed for debugging.
func (t *stdioTransport) isEcho(m wire.Object) bool {
	switch method := wire.String(m.Get("method")); {
	case method == "":
		t.mu.Lock()
		defer t.mu.Unlock()
		return t.lastAnsweredID != "" && string(m.Get("id")) == t.lastAnsweredID
	case m.Get("id") != nil:
		return wire.CapabilityFor(method) == ""
	default:
		return method == wire.NotifyInitialized || method == wire.NotifyCancelled
	}
}

// crowdedAbove is how many calls in flight make it likely that another request
// is about to be sent, and can go in the same write.
const crowdedAbove = 4

// send writes straight to the pipe when that cannot block and few calls are in
// flight. Otherwise it leaves the bytes to a goroutine.
func (t *stdioTransport) send(m *wire.Message, owner *call) error {
	line := m.Encode()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return notSent{error: errExited}
	}
	if limit := t.conn.spec.Limits.MessageSize; t.bytesAccepted-t.bytesWritten > int64(limit) {
		return &RefusedError{Reason: fmt.Sprintf("it has not read the last %s sent to it (limits.messageSize)", limit)}
	}
	n := 0
	if isCrowded := owner != nil && owner.others > crowdedAbove; !isCrowded && !t.draining && t.pipe != nil {
		var err error
		n, err = tryWrite(t.pipe, line)
		if err != nil {
			t.conn.disconnect(errExited)
			return notSent{error: errExited}
		}
	}
	if owner != nil {
		owner.offset = t.bytesAccepted
	} else if m.IsResponse() {
		t.lastAnsweredID = string(m.ID)
	}
	t.bytesAccepted, t.bytesWritten = t.bytesAccepted+int64(len(line)), t.bytesWritten+int64(n)
	if n < len(line) {
		t.backlog = append(t.backlog, line[n:])
		if !t.draining {
			t.draining = true
			t.wg.Go(t.drain)
		}
	}
	return nil
}

// drain writes the backlog to the process. It releases the lock while it waits
// on the pipe.
func (t *stdioTransport) drain() {
	runtime.Gosched() // Requests that are ready go first, and so join this write.
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.backlog) > 0 && !t.closed {
		batch := t.backlog
		t.backlog, t.writing = nil, true
		t.mu.Unlock()
		n, err := writeTogether(t.process.Stdin, batch)
		t.mu.Lock()
		t.writing = false
		t.bytesWritten += n
		if err != nil {
			t.conn.disconnect(errExited)
			return
		}
	}
	t.draining = false
}

// writeTogether writes lines with one system call, unless they are long enough for copying to cost more.
func writeTogether(w io.Writer, lines net.Buffers) (int64, error) {
	const pipeSize = 64 << 10
	size := 0
	for _, line := range lines {
		size += len(line)
	}
	if len(lines) > 1 && size <= pipeSize {
		lines = net.Buffers{bytes.Join(lines, nil)}
	}
	return lines.WriteTo(w)
}

// close stops the process. Before that it measures how much of its input the
// process never read, since those requests can safely be sent again.
func (t *stdioTransport) close(cause error) error {
	t.mu.Lock()
	t.closed, t.maxBytesRead = true, t.bytesAccepted
	if t.pipe != nil && !t.writing && errors.Is(cause, errExited) {
		t.maxBytesRead = t.bytesWritten - int64(unreadBytes(t.pipe))
	}
	t.mu.Unlock()
	t.process.Stdin.Close()
	status := t.process.Stop()
	t.process.Stdout.Close()
	t.wg.Wait()
	if errors.Is(cause, errExited) {
		cause = fmt.Errorf("%w (%s)", errExited, status)
	}
	if tail, line := t.stderr.tail(); tail != "" && !errors.Is(cause, ErrStopped) {
		return &ProcessError{Err: cause, Stderr: tail, Cause: line}
	}
	return cause
}

func (t *stdioTransport) neverRead(c *call) bool { return c.offset >= t.maxBytesRead }

// A ProcessError is a failure of a server, with the last that it printed.
type ProcessError struct {
	Err    error
	Stderr string
	// Cause is the line of its output that most likely explains the failure, if there is one.
	Cause string
}

// Error has the cause on its first line, which is all that a list of servers has room for.
func (e *ProcessError) Error() string {
	switch e.Cause {
	case "":
		return e.Err.Error() + "; its last output:\n" + e.Stderr
	case e.Stderr:
		return e.Err.Error() + ": " + e.Cause
	}
	return e.Err.Error() + ": " + e.Cause + "\nIts last output:\n" + e.Stderr
}

func (e *ProcessError) Unwrap() error { return e.Err }

// withoutOutput drops what a process printed from its failure. Once it has
// served calls, that may be about any caller, and is only for its log.
func withoutOutput(err error) error {
	if e, ok := errors.AsType[*ProcessError](err); ok {
		return e.Err
	}
	return err
}
