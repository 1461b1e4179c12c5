package sandbox

import (
	"errors"
	"net/netip"
	"os"
	"slices"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// A supervisor decides the system calls that the filter cannot judge by their
// numbers alone. It runs in the helper.
//
// It lets the kernel go on with a call only if the decision rests on the call's
// own arguments. Memory and descriptors can be changed by another thread after
// they were checked, so a call that uses them is made by the supervisor itself,
// from its own copies.
type supervisor struct {
	plan *plan
	// listener is the descriptor on which the kernel passes the calls.
	listener int
	// proxy is the egress proxy, and reachable are the addresses that need not go through it. Both are nil without Egress.
	proxy     *proxy
	reachable []netip.AddrPort
	// provided are the listeners among those. They stay open here, so that nothing outside can take their ports.
	provided []*os.File
}

// A notification is the kernel's struct seccomp_notif.
type notification struct {
	id           uint64
	thread       uint32
	_            uint32
	call         int32
	architecture uint32
	_            uint64
	arguments    [6]uint64
}

// A response is the kernel's struct seccomp_notif_resp.
type response struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

// errContinue is the decision that the kernel should carry out the call as it was made.
var errContinue = errors.New("continue")

func (s *supervisor) ioctl(request uintptr, argument unsafe.Pointer) error {
	for {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(s.listener), request, uintptr(argument))
		if errno == 0 {
			return nil
		} else if errno != unix.EINTR {
			return errno
		}
	}
}

// maxCallsAtOnce bounds the helper's threads, since a connect that blocks holds one.
const maxCallsAtOnce = 512

// serve answers calls until the sandbox has no processes. Once it has returned, such calls fail.
func (s *supervisor) serve() {
	defer unix.Close(s.listener)
	slots := make(chan struct{}, maxCallsAtOnce)
	for {
		ready := []unix.PollFd{{Fd: int32(s.listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || ready[0].Revents&unix.POLLIN == 0 {
			return
		}
		n := new(notification)
		if err := s.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(n)); errors.Is(err, unix.ENOENT) {
			continue // The caller was interrupted or killed.
		} else if err != nil {
			return
		}
		slots <- struct{}{}
		go func() {
			s.respond(n, s.decide(n))
			<-slots
		}()
	}
}

// decide returns nil for a call that the supervisor has made, errContinue, or the error that the call fails with.
func (s *supervisor) decide(n *notification) error {
	switch n.call {
	case unix.SYS_CONNECT:
		return s.connect(n)
	case unix.SYS_LISTEN:
		return s.listen(n)
	case unix.SYS_FCNTL:
		return checkTarget(int(int32(n.arguments[2])))
	default:
		// The calls that send signals or set limits all name their target first.
		return checkTarget(int(int32(n.arguments[0])))
	}
}

func (s *supervisor) respond(n *notification, decision error) {
	r := &response{id: n.id}
	if errors.Is(decision, errContinue) {
		r.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	} else if errno, ok := errors.AsType[unix.Errno](decision); ok {
		r.errno = -int32(errno)
	} else if decision != nil {
		r.errno = -int32(unix.EPERM)
	}
	_ = s.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(r)) // It fails only if the caller has gone.
}

// checkTarget lets a call go on if it is aimed inside the sandbox. As for kill, a
// negative target is a process group, and zero is the caller's own.
func checkTarget(target int) error {
	helper := os.Getpid()
	switch {
	case target == 0:
		return errContinue
	case target == -1 || target == -helper:
		return unix.EPERM
	case target < 0:
		// The sandbox has sessions of its own, so a group that has one member inside has them all there.
		inGroup := func(pid int) bool {
			_, group, err := parentAndGroup(pid)
			return err == nil && group == -target
		}
		if inGroup(-target) && isDescendant(-target, helper) || slices.ContainsFunc(descendants(helper), inGroup) {
			return errContinue
		}
		return unix.ESRCH
	case isDescendant(target, helper):
		return errContinue
	}
	if _, _, err := parentAndGroup(target); err != nil {
		return unix.ESRCH
	}
	return unix.EPERM
}

func isDescendant(pid, ancestor int) bool {
	for pid > 1 {
		parent, _, err := parentAndGroup(pid)
		if err != nil {
			return false
		}
		if parent == ancestor {
			return true
		}
		pid = parent
	}
	return false
}

// copyDescriptor returns the helper's own descriptor for the socket that is a call's first argument.
func (s *supervisor) copyDescriptor(n *notification) (int, error) {
	// Older kernels give a pidfd only for a whole process, while the notification names a thread.
	thread, err := procfs.NewProc(int(n.thread))
	if err != nil {
		return 0, err
	}
	status, err := thread.NewStatus()
	if err != nil {
		return 0, err
	}
	process, err := unix.PidfdOpen(status.TGID, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(process)
	// If the call is still waiting, its thread's id has not gone to another process meanwhile.
	if err := s.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&n.id)); err != nil {
		return 0, err
	}
	return unix.PidfdGetfd(process, int(int32(n.arguments[0])), 0)
}
