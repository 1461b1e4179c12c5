package sandbox

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxAddress is the size of the kernel's struct sockaddr_storage.
const maxAddress = 128

// connect makes a connection on the caller's socket, if its address is one that the sandbox may reach.
func (s *supervisor) connect(n *notification) error {
	address, err := readAddress(n)
	if err != nil {
		return err
	}
	socket, err := s.copyDescriptor(n)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	// The kernel rejects an address whose family does not suit the socket.
	switch family := binary.NativeEndian.Uint16(address); {
	case family == unix.AF_UNIX && len(address) > 2 && address[2] != 0:
		path, _, _ := bytes.Cut(address[2:], []byte{0})
		return s.connectToPath(socket, int(n.thread), string(path))
	case family == unix.AF_UNIX:
		ownNetwork := s.plan.Layer == Namespaces && s.plan.Egress != nil
		if !ownNetwork && !isBoundInside(address[2:]) {
			return unix.ECONNREFUSED
		}
	case (family == unix.AF_INET || family == unix.AF_INET6) && s.plan.Layer == Landlock && s.plan.Egress != nil:
		destination := parseIPAddress(family, address)
		if !slices.Contains(s.reachable, destination) {
			s.proxy.logRefusal(s.proxy.notDirect(destination))
			return unix.ECONNREFUSED
		}
	}
	return retryInterrupted(func() error {
		_, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(socket), uintptr(unsafe.Pointer(&address[0])), uintptr(len(address)))
		if errno != 0 {
			return errno
		}
		return nil
	})
}

func retryInterrupted(call func() error) error {
	for {
		if err := call(); err != unix.EINTR { //nolint:errorlint // A system call returns the bare number.
			return err
		}
	}
}

// readAddress copies the address of a connect from the caller's memory.
func readAddress(n *notification) ([]byte, error) {
	size := int(int32(n.arguments[2]))
	if size < 2 || size > maxAddress {
		return nil, unix.EINVAL
	}
	address := make([]byte, size)
	local := []unix.Iovec{{Base: &address[0]}}
	local[0].SetLen(size)
	read, err := unix.ProcessVMReadv(int(n.thread), local, []unix.RemoteIovec{{Base: uintptr(n.arguments[1]), Len: size}}, 0)
	if err != nil {
		return nil, err
	}
	if read != size {
		return nil, unix.EFAULT
	}
	return address, nil
}

// parseIPAddress reads a struct sockaddr_in or sockaddr_in6. One that is too short gives the zero value.
func parseIPAddress(family uint16, address []byte) netip.AddrPort {
	start, end := 4, 8
	if family == unix.AF_INET6 {
		start, end = 8, 24
	}
	if len(address) < end {
		return netip.AddrPort{}
	}
	ip, _ := netip.AddrFromSlice(address[start:end]) // Both lengths are valid.
	return netip.AddrPortFrom(ip.Unmap(), binary.BigEndian.Uint16(address[2:]))
}

// connectToPath connects to a Unix socket, if it lies where the sandbox may connect.
func (s *supervisor) connectToPath(socket, thread int, path string) error {
	// The path means what it would mean to the caller.
	if rest, ok := strings.CutPrefix(path, "/proc/self/"); ok {
		path = fmt.Sprintf("/proc/%d/%s", thread, rest)
	} else if !filepath.IsAbs(path) {
		path = fmt.Sprintf("/proc/%d/cwd/%s", thread, path)
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	if !s.plan.mayConnect(resolved) {
		return unix.EACCES
	}
	// Opening without links, and connecting to what was opened, leaves no moment in which to swap the file.
	file, err := unix.Openat2(unix.AT_FDCWD, resolved, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return err
	}
	defer unix.Close(file)
	return retryInterrupted(func() error {
		return unix.Connect(socket, &unix.SockaddrUnix{Name: fmt.Sprintf("/proc/self/fd/%d", file)})
	})
}

func (p *plan) mayConnect(path string) bool {
	grants := p.Grants
	if p.Layer == Namespaces {
		for _, dir := range privateDirs {
			grants = append([]grant{{Path: dir, Access: accessWrite}}, grants...)
		}
		// A grant of the same path stays after the private directory, which it replaces.
		slices.SortStableFunc(grants, func(a, b grant) int { return strings.Compare(a.Path, b.Path) })
	}
	return accessTo(path, grants) >= accessConnect
}

// isBoundInside reports whether an abstract name belongs to the sandbox: some
// socket listens under it, and every one that does is held by a process inside.
func isBoundInside(name []byte) bool {
	table, err := os.ReadFile("/proc/self/net/unix")
	if err != nil || bytes.ContainsRune(name, '\n') {
		return false
	}
	held := socketsOf(descendants(os.Getpid()))
	suffix := " " + strings.ReplaceAll(string(name), "\x00", "@") + "\n"
	found := false
	for line := range strings.Lines(string(table)) {
		// The columns are Num, RefCount, Protocol, Flags, Type, St, Inode and Path.
		const listening = "00010000"
		columns := strings.Fields(line)
		if !strings.HasSuffix(line, suffix) || len(columns) < 8 || columns[3] != listening {
			continue
		}
		if !held["socket:["+columns[6]+"]"] {
			return false
		}
		found = true
	}
	return found
}

// socketsOf returns what the descriptors of some processes lead to, as /proc names it.
func socketsOf(pids []int) map[string]bool {
	held := map[string]bool{}
	for _, pid := range pids {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // The pattern is valid.
		for _, descriptor := range descriptors {
			if target, err := os.Readlink(descriptor); err == nil {
				held[target] = true
			}
		}
	}
	return held
}

// listen lets only Unix sockets listen. It is for a sandbox that shares the host's network and has a limit on it.
func (s *supervisor) listen(n *notification) error {
	socket, err := s.copyDescriptor(n)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	family, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN)
	if err != nil {
		return err
	}
	if family != unix.AF_UNIX {
		s.proxy.logRefusal(fmt.Errorf("listening on a TCP port was refused: without namespaces, %s rules it out", s.proxy.setting))
		return unix.EACCES
	}
	return unix.Listen(socket, int(int32(n.arguments[1])))
}
