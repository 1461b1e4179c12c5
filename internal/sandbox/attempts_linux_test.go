package sandbox

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

// TestMain lets a script inside a sandbox run this program as `try NAME ARGUMENT`,
// to make the system calls that a shell cannot.
func TestMain(m *testing.M) {
	if len(os.Args) != 4 || os.Args[1] != "try" {
		m.Run()
		return
	}
	if err := attempts[os.Args[2]](os.Args[3]); err != nil {
		fmt.Println(err)
		unix.Exit(1)
	}
	unix.Exit(0)
}

func errorOf[T any](_ T, err error) error { return err }

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

func listenAndDial(network, address string) error {
	listener, err := net.Listen(network, address)
	if err != nil {
		return err
	}
	defer listener.Close()
	return errorOf(net.Dial(network, listener.Addr().String()))
}

func get(transport *http.Transport, address string) error {
	response, err := (&http.Client{Transport: transport}).Get("http://" + address)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && string(body) != "hello" {
		err = errors.New(string(body))
	}
	return err
}

var attempts = map[string]func(argument string) error{
	"dial":       func(path string) error { return errorOf(net.Dial("unix", path)) },
	"own-socket": func(path string) error { return listenAndDial("unix", path) },
	"own-port":   func(address string) error { return listenAndDial("tcp", address) },
	"truncate":   func(path string) error { return os.Truncate(path, 0) },
	"open-empty": func(path string) error { return errorOf(os.OpenFile(path, os.O_RDONLY|os.O_TRUNC, 0)) },
	"get":        func(address string) error { return get(&http.Transport{}, address) },
	"get-by-proxy": func(address string) error {
		return get(&http.Transport{Proxy: func(*http.Request) (*url.URL, error) { return url.Parse(os.Getenv("HTTP_PROXY")) }}, address)
	},
	"provided-port": func(string) error {
		files := TakeListeners()
		if len(files) == 0 {
			return listenAndDial("tcp", "127.0.0.1:0")
		}
		listener, err := net.FileListener(files[0])
		if err != nil {
			return err
		}
		defer listener.Close()
		if _, err := net.Dial("tcp", listener.Addr().String()); err != nil {
			return err
		}
		return errorOf(listener.Accept())
	},
	"echo": func(address string) error {
		if !isEchoed(address) {
			return errors.New("no echo")
		}
		return nil
	},
	"datagram": func(path string) error {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		return unix.Sendto(pair[0], []byte("x"), 0, &unix.SockaddrUnix{Name: path})
	},
	"fast-open": func(address string) error {
		to := netip.MustParseAddrPort(address)
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
		if err != nil {
			return err
		}
		return unix.Sendto(fd, []byte("x"), unix.MSG_FASTOPEN, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())})
	},
	"lower-limit": func(pid string) error { return unix.Prlimit(number(pid), unix.RLIMIT_CORE, &unix.Rlimit{}, nil) },
	"trace":       func(pid string) error { return unix.PtraceSeize(number(pid)) },
	"attach-shm":  func(id string) error { return errorOf(unix.SysvShmAttach(number(id), 0, 0)) },
	"io-uring": func(string) error {
		if _, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, 0, 0); errno == unix.ENOSYS {
			return errno
		}
		return nil
	},
}
