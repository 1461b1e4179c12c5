package endpoint

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/patchbay/patchbay/internal/base/wake"
)

// An answer goes out in the parts that it already consists of, without being
// joined, and a client that stops taking it is cut off.

const (
	// writePiece is how much a client must take within limits.writeTimeout.
	writePiece = 256 << 10
	// contendedPatience replaces that timeout while other messages wait for the
	// memory that an unread answer holds.
	contendedPatience = 5 * time.Second
	stallCheckEvery   = 250 * time.Millisecond
	// unreadAllowance is about how much the sockets hold for a client that reads
	// nothing. A write up to this size is not worth watching piece by piece.
	unreadAllowance = 2 << 20
)

func sizeOf(parts [][]byte) (size int) {
	for _, part := range parts {
		size += len(part)
	}
	return size
}

func (e *Endpoint) writeTimeout() time.Duration {
	return time.Duration(e.Gateway.Config().Limits.WriteTimeout)
}

// writeHTTP writes and flushes a part of a response. If that fails, it closes
// the connection, which net/http would keep until the handler returns.
func (e *Endpoint) writeHTTP(w http.ResponseWriter, parts [][]byte) error {
	control := http.NewResponseController(w)
	setDeadline := func(t time.Time) { _ = control.SetWriteDeadline(t) } // Every real writer has one.
	var err error
	if sizeOf(parts) <= unreadAllowance {
		setDeadline(time.Now().Add(e.writeTimeout()))
		for _, part := range parts {
			_, _ = w.Write(part) // Flush reports a failure.
		}
	} else {
		setDeadline(time.Time{})
		err = e.writeWatched(w, parts, func() { setDeadline(time.Now()) })
		setDeadline(time.Now().Add(e.writeTimeout()))
	}
	if err == nil {
		err = control.Flush()
	}
	if err != nil {
		if conn, _, err := control.Hijack(); err == nil {
			conn.Close()
		}
	}
	return err
}

// writeWatched writes parts piece by piece, and calls cutOff if one piece takes too long.
func (e *Endpoint) writeWatched(w io.Writer, parts [][]byte, cutOff func()) error {
	var pieces atomic.Int64
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	watcher.Go(func() {
		for seen, since := int64(0), time.Now(); wake.Sleep(ctx, stallCheckEvery); {
			stalled := time.Since(since)
			if written := pieces.Load(); written != seen {
				seen, since = written, time.Now()
			} else if stalled >= e.writeTimeout() || stalled >= contendedPatience && e.Gateway.Fleet.Buffers.IsContended() {
				cutOff()
				return
			}
		}
	})
	for _, part := range parts {
		for piece := range slices.Chunk(part, writePiece) {
			if _, err := w.Write(piece); err != nil {
				return err
			}
			pieces.Add(1)
		}
	}
	return nil
}

// A socketWriter sends lines on a WebSocket, one at a time.
type socketWriter struct {
	endpoint *Endpoint

	mu   sync.Mutex
	conn *websocket.Conn
	// deadline closes conn. One timer serves every write, which is cheaper than a context for each.
	deadline *time.Timer
}

func (s *socketWriter) attach(conn *websocket.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conn = conn
	s.deadline = time.AfterFunc(time.Hour, s.cutOff)
	s.deadline.Stop()
}

func (s *socketWriter) cutOff() { _ = s.conn.CloseNow() } // It may be closed already.

func (s *socketWriter) sendLine(parts ...[]byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.deadline.Stop()
	if sizeOf(parts) <= writePiece {
		s.deadline.Reset(s.endpoint.writeTimeout())
		return s.conn.Write(context.Background(), websocket.MessageBinary, join(parts)) == nil
	}
	message, err := s.conn.Writer(context.Background(), websocket.MessageBinary)
	if err != nil || s.endpoint.writeWatched(message, parts, s.cutOff) != nil {
		return false
	}
	s.deadline.Reset(s.endpoint.writeTimeout())
	return message.Close() == nil
}

// join returns the parts as one, without a copy if only the first has anything.
func join(parts [][]byte) []byte {
	if len(parts) > 0 && len(parts[0]) == sizeOf(parts) {
		return parts[0]
	}
	return bytes.Join(parts, nil)
}
