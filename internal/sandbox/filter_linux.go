package sandbox

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// The seccomp filter closes what the layer and this version of Landlock leave
// open. It refuses some system calls, and hands others to the supervisor.
// Its rules mask arguments and test only their low 32 bits, so they are compiled here, with x/net/bpf.

// A verdict is what the filter does with a system call.
type verdict uint32

const (
	permit        verdict = unix.SECCOMP_RET_ALLOW
	askSupervisor verdict = unix.SECCOMP_RET_USER_NOTIF
	refuse        verdict = unix.SECCOMP_RET_ERRNO | verdict(unix.EPERM)
	// pretendMissing makes programs fall back to an older call, which the filter can judge.
	pretendMissing verdict = unix.SECCOMP_RET_ERRNO | verdict(unix.ENOSYS)
)

// A filterRule gives its verdict on a call whose arguments meet all its conditions. The first such rule counts.
type filterRule struct {
	call       uint32
	conditions []condition
	verdict    verdict
}

// A condition holds if an argument, masked, has a value. It reads only the low
// 32 bits, because that is all that the kernel reads of the arguments tested here.
type condition struct {
	argument    uint32
	mask, value uint32
}

func equals(argument, value uint32) condition {
	return condition{argument: argument, mask: ^uint32(0), value: value}
}

func hasFlag(argument, flag uint32) condition {
	return condition{argument: argument, mask: flag, value: flag}
}

// socketType tests the second argument of socket and socketpair, without the flags that it also carries.
func socketType(kind uint32) condition { return condition{argument: 1, mask: 0xf, value: kind} }

type filter []filterRule

func (f *filter) on(call uint32, v verdict, conditions ...condition) {
	*f = append(*f, filterRule{call: call, conditions: conditions, verdict: v})
}

func (f *filter) onEach(v verdict, calls ...uint32) {
	for _, call := range calls {
		f.on(call, v)
	}
}

// guardsConnect reports whether the supervisor makes the sandbox's connections.
func (p *plan) guardsConnect() bool {
	inheritsSockets := func(g grant) bool { return g.Access == accessRead && inPrivateDir(g.Path) && isDir(g.Path) }
	switch {
	case !p.Supervise:
		return false
	case p.LandlockABI < abiSockets:
		return true
	case p.Layer == Namespaces:
		return slices.ContainsFunc(p.Grants, inheritsSockets)
	}
	return p.Egress != nil
}

func (p *plan) needsSupervisor() bool { return p.guardsConnect() || p.Supervise && p.Layer == Landlock }

// filter returns the rules for a plan. A call that meets none of them is permitted.
func (p *plan) filter() filter {
	var f filter
	// io_uring does its work without system calls, so it would go around this filter.
	f.onEach(pretendMissing, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER)
	// The kernel's keyrings hold the user's keys, and no namespace covers them all.
	f.onEach(pretendMissing, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY)
	// These type into a terminal.
	f.on(unix.SYS_IOCTL, refuse, equals(1, unix.TIOCSTI))
	f.on(unix.SYS_IOCTL, refuse, equals(1, unix.TIOCLINUX))
	if p.Limits != (Limits{}) {
		// clone3 can start a process in another cgroup.
		f.on(unix.SYS_CLONE3, pretendMissing)
	}
	if p.guardsConnect() {
		f.guardUnixSockets()
	}
	if p.Egress != nil {
		f.guardNetwork(p)
	}
	if p.Layer == Landlock {
		f.guardHost(p)
	}
	return f
}

func (f *filter) guardUnixSockets() {
	f.on(unix.SYS_CONNECT, askSupervisor)
	// A datagram socket can send to any address without connecting to it.
	for _, call := range []uint32{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR} {
		f.on(call, permit, equals(0, unix.AF_UNIX), socketType(unix.SOCK_STREAM))
		f.on(call, permit, equals(0, unix.AF_UNIX), socketType(unix.SOCK_SEQPACKET))
		f.on(call, refuse, equals(0, unix.AF_UNIX))
	}
}

// guardNetwork leaves only the kinds of socket that the layer can keep to a list of addresses.
func (f *filter) guardNetwork(p *plan) {
	f.on(unix.SYS_SOCKET, permit, equals(0, unix.AF_UNIX))
	f.on(unix.SYS_SOCKET, permit, equals(0, unix.AF_NETLINK), equals(2, unix.NETLINK_ROUTE))
	for _, family := range []uint32{unix.AF_INET, unix.AF_INET6} {
		if p.Layer == Namespaces {
			f.on(unix.SYS_SOCKET, permit, equals(0, family))
		} else {
			f.on(unix.SYS_SOCKET, permit, equals(0, family), socketType(unix.SOCK_STREAM), equals(2, 0))
			f.on(unix.SYS_SOCKET, permit, equals(0, family), socketType(unix.SOCK_STREAM), equals(2, unix.IPPROTO_TCP))
		}
	}
	f.on(unix.SYS_SOCKET, refuse)
	if p.Layer == Landlock && p.Supervise {
		// TCP Fast Open connects without connect, and a listener would let the network in.
		f.on(unix.SYS_SENDTO, refuse, hasFlag(3, unix.MSG_FASTOPEN))
		f.on(unix.SYS_SENDMSG, refuse, hasFlag(2, unix.MSG_FASTOPEN))
		f.on(unix.SYS_SENDMMSG, refuse, hasFlag(3, unix.MSG_FASTOPEN))
		f.on(unix.SYS_LISTEN, askSupervisor)
	}
}

// guardHost protects what a sandbox without namespaces shares with the rest of the machine.
func (f *filter) guardHost(p *plan) {
	// The objects of System V IPC have numbers instead of paths, so Landlock cannot guard them.
	f.onEach(refuse, unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP,
		unix.SYS_SEMCTL, unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL, unix.SYS_MQ_UNLINK)
	if p.LandlockABI < abiTruncate {
		f.guardTruncate()
	}
	if !p.Supervise {
		return
	}
	// Lowering another process's limits would end it as surely as a signal.
	f.on(unix.SYS_PRLIMIT64, permit, equals(0, 0))
	f.on(unix.SYS_PRLIMIT64, askSupervisor)
	if p.LandlockABI < abiScopes {
		f.guardSignals()
	}
}

// guardTruncate refuses the two ways to empty a file without opening it for writing.
func (f *filter) guardTruncate() {
	f.on(unix.SYS_TRUNCATE, refuse)
	f.on(unix.SYS_OPENAT2, pretendMissing)
	for _, mode := range []uint32{unix.O_RDONLY, unix.O_ACCMODE} {
		flags := condition{argument: 2, mask: unix.O_ACCMODE | unix.O_TRUNC, value: mode | unix.O_TRUNC}
		f.on(unix.SYS_OPENAT, refuse, flags)
		if runtime.GOARCH == "amd64" {
			const sysOpen = 2 // Newer architectures have only openat.
			flags.argument = 1
			f.on(sysOpen, refuse, flags)
		}
	}
}

func (f *filter) guardSignals() {
	// Go's runtime sends SIGURG to its own threads all the time, and it harms nobody.
	f.on(unix.SYS_TGKILL, permit, equals(2, uint32(unix.SIGURG)))
	f.onEach(askSupervisor, unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO)
	f.on(unix.SYS_PIDFD_SEND_SIGNAL, pretendMissing)
	// The owner of a file is sent a signal whenever the file is ready.
	const fioSetOwn = 0x8901
	f.on(unix.SYS_FCNTL, askSupervisor, equals(1, unix.F_SETOWN))
	f.on(unix.SYS_FCNTL, refuse, equals(1, unix.F_SETOWN_EX))
	f.on(unix.SYS_IOCTL, refuse, equals(1, fioSetOwn))
	f.on(unix.SYS_IOCTL, refuse, equals(1, unix.SIOCSPGRP))
}

// auditArchitectures has the architectures whose system calls the rules above cover. Both are little-endian.
var auditArchitectures = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}

// These are offsets in the kernel's struct seccomp_data.
const (
	offsetCall         = 0
	offsetArchitecture = 4
	offsetArguments    = 16
)

// compile turns the rules into a BPF program.
func (f filter) compile(architecture uint32) []bpf.Instruction {
	// The calls of 32-bit programs have other numbers, so none of the rules would hold for them.
	const firstX32Call = 0x40000000
	program := []bpf.Instruction{
		bpf.LoadAbsolute{Off: offsetArchitecture, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: architecture, SkipTrue: 1},
		bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS},
		bpf.LoadAbsolute{Off: offsetCall, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpLessThan, Val: firstX32Call, SkipTrue: 1},
		bpf.RetConstant{Val: uint32(pretendMissing)},
	}
	for _, rule := range f {
		// Each test that fails skips the rest of its rule: three instructions a condition, and the verdict.
		rest := uint8(3*len(rule.conditions) + 1)
		program = append(program,
			bpf.LoadAbsolute{Off: offsetCall, Size: 4},
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: rule.call, SkipFalse: rest})
		for _, c := range rule.conditions {
			rest -= 3
			program = append(program,
				bpf.LoadAbsolute{Off: offsetArguments + 8*c.argument, Size: 4},
				bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: c.mask},
				bpf.JumpIf{Cond: bpf.JumpEqual, Val: c.value, SkipFalse: rest})
		}
		program = append(program, bpf.RetConstant{Val: uint32(rule.verdict)})
	}
	return append(program, bpf.RetConstant{Val: uint32(permit)})
}

// installFilter puts the calling thread under the plan's filter. If the plan
// needs a supervisor, it returns the descriptor on which the calls arrive.
func (p *plan) installFilter() (listener int, err error) {
	architecture, ok := auditArchitectures[runtime.GOARCH]
	if !ok {
		return 0, fmt.Errorf("there is none for %s", runtime.GOARCH)
	}
	raw, err := bpf.Assemble(p.filter().compile(architecture))
	if err != nil {
		return 0, err
	}
	instructions := make([]unix.SockFilter, len(raw))
	for i, r := range raw {
		instructions[i] = unix.SockFilter{Code: r.Op, Jt: r.Jt, Jf: r.Jf, K: r.K}
	}
	program := &unix.SockFprog{Len: uint16(len(instructions)), Filter: &instructions[0]}
	install := func(flags uintptr) (int, error) {
		// Without SPEC_ALLOW, kernels before 5.16 slow a filtered process down with mitigations that it did not ask for.
		flags |= unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
		fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(program)))
		if errno != 0 {
			return 0, errno
		}
		return int(fd), nil
	}
	if !p.needsSupervisor() {
		return install(0)
	}
	// From Linux 5.19, a call that the supervisor is already carrying out can be kept from being restarted by a signal.
	listener, err = install(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if errors.Is(err, unix.EINVAL) {
		return install(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	}
	return listener, err
}
