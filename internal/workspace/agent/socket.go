package agent

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"
)

// maxSocketPath is the longest address that every system accepts.
const maxSocketPath = 103

// Listen opens a Unix socket that only its owner can use. It replaces a socket
// that nobody answers on, and refuses a live one or any other kind of file.
func Listen(path string) (net.Listener, error) {
	if info, err := os.Lstat(path); err == nil {
		if info.Mode().Type() != fs.ModeSocket {
			return nil, fmt.Errorf("%s exists and is not a socket: remove it or choose another path", path)
		}
		if Listening(path) {
			return nil, fmt.Errorf("%s is in use by a running process: stop that one or choose another path", path)
		}
	}
	ln, err := listenPrivately(path)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", path, err)
	}
	return &listener{Listener: ln, path: path}, nil
}

// listenPrivately binds inside a private directory and moves the socket into
// place once it has its mode. A umask would do, but belongs to all threads.
func listenPrivately(path string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	private, err := os.MkdirTemp(filepath.Dir(path), ".")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(private)
	staged := filepath.Join(private, "s")
	ln, err := withAddress(staged, func(address string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: address})
	})
	if err != nil {
		return nil, err
	}
	ln.SetUnlinkOnClose(false)
	if err = os.Chmod(staged, 0o600); err == nil {
		err = os.Rename(staged, path)
	}
	if err != nil {
		ln.Close()
		return nil, err
	}
	return ln, nil
}

type listener struct {
	net.Listener
	path   string
	remove sync.Once
}

func (l *listener) Close() error {
	l.remove.Do(func() { os.Remove(l.path) })
	return l.Listener.Close()
}

// Dial connects to a Unix socket. On Linux its path may be of any length.
func Dial(ctx context.Context, path string) (net.Conn, error) {
	return withAddress(path, func(address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", address)
	})
}

// Listening reports whether a process accepts connections on a Unix socket.
func Listening(path string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	conn, err := Dial(ctx, path)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// withAddress calls use with a name for path that fits in a socket address.
func withAddress[T any](path string, use func(address string) (T, error)) (T, error) {
	var none T
	if len(path) <= maxSocketPath {
		return use(path)
	}
	if runtime.GOOS != "linux" {
		return none, fmt.Errorf("a socket's path may have %d bytes and %s has more: choose a shorter directory", maxSocketPath, path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return none, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}
