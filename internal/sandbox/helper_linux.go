package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"syscall"

	llsyscall "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// candidates lists the mechanisms to try, the best first. Those without a
// supervisor are for systems that forbid one, as some containers do.
func candidates() []mechanism {
	abi, err := llsyscall.LandlockGetABIVersion()
	if err != nil {
		abi = 0
	}
	return []mechanism{
		{Layer: Namespaces, LandlockABI: abi, Supervise: true},
		{Layer: Landlock, LandlockABI: abi, Supervise: true},
		{Layer: Namespaces, LandlockABI: abi},
		{Layer: Landlock, LandlockABI: abi},
	}
}

// helperProgram is the running program even after an upgrade has replaced its
// file, so the helper always understands the plan.
func helperProgram(string) string { return "/proc/self/exe" }

// helperAttributes start the helper as process 1 of new namespaces, as the same
// user, with the capabilities over those namespaces that building a sandbox takes.
func (m mechanism) helperAttributes() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Setsid: true}
	if m.Layer != Namespaces {
		return attributes
	}
	attributes.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC
	attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
	attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
	attributes.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_SYS_PTRACE}
	return attributes
}

// run builds the sandbox, runs the command in it, and ends every process that the command leaves.
func (p *plan) run() (exitCode int, err error) {
	outlastSignals()
	// The helper keeps rights that the sandbox lacks, so nothing in there may trace it or read its memory.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return 0, fmt.Errorf("protect the helper: %w", err)
	}
	// Orphans become the helper's children, so no process can slip out of the tree.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return 0, fmt.Errorf("adopt orphans: %w", err)
	}
	var proxy *proxy
	if p.Egress != nil {
		proxy, err = newProxy(*p.Egress, p.ParentProxy)
		if err != nil {
			return 0, err
		}
	}
	cgroup, err := enterCgroup(p.Limits)
	if err != nil {
		return 0, fmt.Errorf("apply the limits: %w", err)
	}
	defer cgroup.remove()
	if p.Layer == Namespaces {
		if err := p.enterNewRoot(); err != nil {
			return 0, err
		}
	}

	var pid int
	started := make(chan error)
	go func() {
		// The thread is never unlocked, so it ends with this goroutine, and its restrictions with it.
		runtime.LockOSThread()
		var err error
		pid, err = p.startOnThisThread(proxy)
		started <- err
	}()
	err = <-started
	cgroup.leave()
	if err != nil {
		return 0, err
	}
	releaseStdio()
	defer endDescendants()
	return reapUntil(pid)
}

// startOnThisThread restricts the calling thread, and starts the command from it.
// A network namespace, Landlock and seccomp all belong to a thread and pass to its
// children, so the helper's other threads stay free to serve the sandbox.
func (p *plan) startOnThisThread(proxy *proxy) (pid int, err error) {
	supervisor := &supervisor{plan: p}
	var proxyListener net.Listener
	if proxy != nil {
		if p.Layer == Namespaces {
			if err := enterEmptyNetwork(proxy); err != nil {
				return 0, err
			}
		}
		proxyListener, err = listenForProxy()
		if err != nil {
			return 0, err
		}
		go proxy.serve(proxyListener)
		supervisor.proxy, supervisor.reachable = proxy, proxy.directAddresses(proxyListener)
	}
	provided, err := p.openListeners()
	if err != nil {
		return 0, err
	}
	supervisor.reachable = append(supervisor.reachable, provided.addresses...)
	supervisor.provided = provided.files
	files := []uintptr{0, 1, 2}
	for _, f := range provided.files {
		files = append(files, f.Fd())
	}
	if p.Layer != None {
		if err := dropPrivileges(); err != nil {
			return 0, err
		}
		if err := p.enforceLandlock(); err != nil {
			return 0, fmt.Errorf("enforce Landlock: %w", err)
		}
		supervisor.listener, err = p.installFilter()
		if err != nil {
			return 0, fmt.Errorf("install the seccomp filter: %w", err)
		}
		if p.needsSupervisor() {
			go supervisor.serve()
		}
	}
	pid, err = syscall.ForkExec(p.Path, p.Args, &syscall.ProcAttr{Dir: p.Dir, Env: provided.announce(p.environment(proxyListener)), Files: files})
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EACCES) {
		return 0, fmt.Errorf("run %s in %s: %w; the sandbox must be able to read both, and the program's interpreter", p.Path, p.Dir, err)
	} else if err != nil {
		return 0, fmt.Errorf("run %s: %w", p.Path, err)
	}
	return pid, nil
}

// dropPrivileges gives up all capabilities, and any way to gain some by running a program.
func dropPrivileges() error {
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("forbid new privileges: %w", err)
	}
	return nil
}

// enterEmptyNetwork moves the calling thread to a network that has only loopback,
// and makes the listed loopback addresses lead to the same ones on the host.
func enterEmptyNetwork(proxy *proxy) error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("make a network namespace: %w", err)
	}
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("bring up loopback: %w", err)
	}
	for _, address := range proxy.allowed.LoopbackAddresses() {
		listener, err := net.Listen("tcp", address.String())
		if err != nil && address.Addr().Is6() {
			continue // The machine has no IPv6.
		} else if err != nil {
			return err
		}
		go proxy.forward(listener, address)
	}
	return nil
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

func readEnvironmentOf(pid int) error {
	_, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	return err
}
