package agent

import (
	"os"
	"sync"
)

const (
	headSize = 64 << 10
	ringSize = 32 << 20
)

// outputLog keeps the start of a process's output in memory, and the latest
// ringSize bytes after that in a temporary file.
type outputLog struct {
	mu   sync.Mutex
	head []byte
	ring *os.File
	// size counts every byte that was ever written.
	size int64
	// first is the earliest offset that the ring holds.
	first int64
	// grown is closed by the next write.
	grown chan struct{}
}

// Write never fails: a full disk costs output, and must not stop the process.
func (l *outputLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := min(len(p), headSize-len(l.head))
	l.head = append(l.head, p[:n]...)
	err := l.spill(p[n:], l.size+int64(n))
	l.size += int64(len(p))
	l.first = max(l.first, l.size-ringSize)
	if err != nil {
		l.first = l.size
	}
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
	return len(p), nil
}

func (l *outputLog) spill(p []byte, offset int64) (err error) {
	if len(p) > 0 && l.ring == nil {
		l.ring, err = os.CreateTemp("", "patchbay-output-")
		if err != nil {
			return err
		}
		os.Remove(l.ring.Name()) // Where an open file cannot be removed, close does it.
	}
	for len(p) > 0 {
		at := offset % ringSize
		n, err := l.ring.WriteAt(p[:min(int64(len(p)), ringSize-at)], at)
		if err != nil {
			return err
		}
		p, offset = p[n:], offset+int64(n)
	}
	return nil
}

// read returns up to limit adjacent bytes, from offset or else from the next
// byte that is still kept, and where they start.
func (l *outputLog) read(offset, limit int64) ([]byte, int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset < 0 {
		offset = max(0, l.size+offset)
	}
	offset = min(offset, l.size)
	var out []byte
	if head := int64(len(l.head)); offset < head {
		out = append(out, l.head[offset:min(head, offset+limit)]...)
		if l.first > head {
			return out, offset, nil
		}
	} else {
		offset = max(offset, l.first)
	}
	for next, end := offset+int64(len(out)), min(l.size, offset+limit); next < end; {
		at := next % ringSize
		part := make([]byte, min(end-next, ringSize-at))
		if _, err := l.ring.ReadAt(part, at); err != nil {
			return nil, 0, err
		}
		out, next = append(out, part...), next+int64(len(part))
	}
	return out, offset, nil
}

// watch returns the log's size, and a channel that is closed when it grows.
func (l *outputLog) watch() (int64, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.grown == nil {
		l.grown = make(chan struct{})
	}
	return l.size, l.grown
}

func (l *outputLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ring != nil {
		l.ring.Close()
		os.Remove(l.ring.Name())
	}
}
