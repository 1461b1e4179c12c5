package daemon

import (
	"container/list"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// Until a request's headers are complete, nobody knows who is sending them. So
// what such connections hold is bounded in all, and the oldest make room.
// net/http's own ReadHeaderTimeout bounds no total, and its timer costs a quick
// call a tenth more. Here a request that arrives in one read costs nothing.
const (
	// maxHeaderBytes bounds one request's headers.
	maxHeaderBytes = 64 << 10
	// maxUnfinishedBytes bounds what the unfinished requests hold together, each
	// counting connectionCost and twice what it has sent, since buffers double.
	maxUnfinishedBytes = 32 << 20
	connectionCost     = 16 << 10
	headerTimeout      = 30 * time.Second
)

// unfinishedRequests are the connections that are new, or in the middle of a request's headers.
type unfinishedRequests struct {
	mu    sync.Mutex
	conns list.List // of *watchedConn, oldest first
	bytes int
}

// watch returns a listener whose connections are counted while they are unfinished.
func (u *unfinishedRequests) watch(listener net.Listener) net.Listener {
	return watchedListener{Listener: listener, unfinished: u}
}

type watchedListener struct {
	net.Listener
	unfinished *unfinishedRequests
}

func (l watchedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	watched := &watchedConn{Conn: conn, unfinished: l.unfinished}
	l.unfinished.add(watched, 0)
	return watched, nil
}

type watchedConn struct {
	net.Conn
	unfinished *unfinishedRequests
	// inRequest is set from the end of a request's headers to the end of its answer.
	inRequest atomic.Bool
	// lastRead is how many bytes of the coming request the last read gave.
	lastRead atomic.Int64
	isListed atomic.Bool

	// Guarded by unfinished.mu.
	element *list.Element
	cost    int
	timeout *time.Timer
}

func (c *watchedConn) Read(p []byte) (int, error) {
	if c.inRequest.Load() {
		return c.Conn.Read(p)
	}
	if before := c.lastRead.Load(); before > 0 { // What came so far was not all of the headers.
		c.unfinished.add(c, int(before))
	}
	n, err := c.Conn.Read(p)
	c.lastRead.Store(int64(n))
	return n, err
}

// CloseWrite lets net/http end its answer cleanly on a connection whose request it has not read.
func (c *watchedConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

// noteState is the server's ConnState hook. A connection becomes active once its headers have been read.
func (u *unfinishedRequests) noteState(conn net.Conn, state http.ConnState) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	c, ok := conn.(*watchedConn)
	if !ok || state == http.StateNew {
		return
	}
	c.lastRead.Store(0)
	c.inRequest.Store(state != http.StateIdle)
	if c.isListed.Load() {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.remove(c)
	}
}

// add counts a connection, and more bytes of its headers.
func (u *unfinishedRequests) add(c *watchedConn, received int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	cost := 2 * received
	if c.element == nil {
		cost += connectionCost
		c.element = u.conns.PushBack(c)
		c.timeout = time.AfterFunc(headerTimeout, func() { c.Close() })
		c.isListed.Store(true)
	}
	c.cost += cost
	u.bytes += cost
	for u.bytes > maxUnfinishedBytes {
		oldest := u.conns.Front().Value.(*watchedConn)
		u.remove(oldest)
		oldest.timeout.Reset(0) // Closing waits for its reader, which may be waiting for this lock.
	}
}

// remove stops counting a connection. The caller holds u.mu.
func (u *unfinishedRequests) remove(c *watchedConn) {
	if c.element == nil {
		return
	}
	u.conns.Remove(c.element)
	u.bytes -= c.cost
	c.timeout.Stop()
	c.element, c.cost = nil, 0
	c.isListed.Store(false)
}
