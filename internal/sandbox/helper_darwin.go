package sandbox

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// sandboxExec is named in full, so that PATH cannot replace it.
const sandboxExec = "/usr/bin/sandbox-exec"

func candidates() []mechanism { return []mechanism{{Layer: Seatbelt}} }

func helperProgram(self string) string { return self }

func (mechanism) helperAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// run starts the command under its Seatbelt profile, and waits for it.
func (p *plan) run() (exitCode int, err error) {
	outlastSignals()
	var proxyListener net.Listener
	var reachable []uint16
	if p.Egress != nil {
		proxy, err := newProxy(*p.Egress, p.ParentProxy)
		if err != nil {
			return 0, err
		}
		proxyListener, err = listenForProxy()
		if err != nil {
			return 0, err
		}
		go proxy.serve(proxyListener)
		for _, address := range proxy.directAddresses(proxyListener) {
			reachable = append(reachable, address.Port())
		}
	}

	provided, err := p.openListeners()
	if err != nil {
		return 0, err
	}

	cmd := &exec.Cmd{Path: p.Path, Args: p.Args}
	if p.Layer == Seatbelt {
		// sandbox-exec cannot set argv[0], so bash does it. Without -p, bash would run $BASH_ENV first.
		keepName := []string{"/bin/bash", "-p", "-c", `exec -a "$0" "$@"`, p.Args[0], p.Path}
		cmd = exec.Command(sandboxExec, "-p", p.seatbeltProfile(reachable)+seatbeltListeners(provided.addresses))
		cmd.Args = append(append(cmd.Args, keepName...), p.Args[1:]...)
	}
	cmd.Dir, cmd.Env, cmd.ExtraFiles = p.Dir, provided.announce(p.environment(proxyListener)), provided.files
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("run %s: %w", p.Path, err)
	}
	releaseStdio()
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	return exitCodeOf(cmd.ProcessState.Sys().(syscall.WaitStatus)), nil
}

// seatbeltListeners returns the rules that let a sandbox accept on its provided listeners, and connect to them.
func seatbeltListeners(addresses []netip.AddrPort) (rules string) {
	for _, address := range addresses {
		rules += fmt.Sprintf("(allow network-inbound (local tcp \"localhost:%d\"))\n", address.Port())
		rules += fmt.Sprintf("(allow network-outbound (remote tcp \"localhost:%d\"))\n", address.Port())
	}
	return rules
}

func readEnvironmentOf(pid int) error {
	_, err := unix.SysctlRaw("kern.procargs2", pid)
	return err
}
