package local

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"github.com/landlock-lsm/go-landlock/landlock"
	llsyscall "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/workspace"
)

// socketABI is the first version of Landlock that guards Unix sockets by path.
const socketABI = 9

var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts"}

// Unconfined implements workspace.Driver.
func (d *Driver) Unconfined() string {
	abi, err := llsyscall.LandlockGetABIVersion()
	switch {
	case err != nil:
		return "this kernel has no Landlock, so a workspace can read and change all that the daemon's user can"
	case abi < socketABI:
		return fmt.Sprintf("this kernel's Landlock (version %d; %d is needed) guards files but leaves Unix sockets reachable, such as Docker's or an SSH agent's", abi, socketABI)
	}
	return ""
}

func (d *Driver) rules(spec workspace.Spec) []landlock.Rule {
	rules := []landlock.Rule{
		landlock.RWDirs(d.dir(spec).Writable()...).WithRefer().WithResolveUnix(),
		landlock.RWFiles(devices...).WithIoctlDev().IgnoreIfMissing(),
		// The directory is named because each daemon makes a new socket in it.
		landlock.RODirs(filepath.Dir(d.Gateway)).WithResolveUnix().IgnoreIfMissing(),
	}
	if abi, _ := llsyscall.LandlockGetABIVersion(); abi == 1 {
		// Asking version 1 for renames between directories would turn it off.
		rules[0] = landlock.RWDirs(d.dir(spec).Writable()...)
	}
	for _, path := range d.readable(spec.Template.Read) {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			rules = append(rules, landlock.RODirs(path).IgnoreIfMissing())
		} else if err == nil {
			rules = append(rules, landlock.ROFiles(path).IgnoreIfMissing())
		}
	}
	return rules
}

// startConfined starts cmd from a thread that has given up its rights, so that
// the agent never runs with them.
func (d *Driver) startConfined(cmd *exec.Cmd, spec workspace.Spec) error {
	policy := landlock.Config{HandledAccessFS: landlock.V9.HandledAccessFS, Scoped: landlock.V9.Scoped}
	ruleset, flags, err := policy.BestEffort().NewRulesetFD(d.rules(spec)...)
	if err != nil {
		return err
	}
	if ruleset < 0 {
		return cmd.Start()
	}
	defer unix.Close(ruleset)
	return onDoomedThread(func() error {
		// Root's capabilities would let it read other processes' environments.
		var none [2]unix.CapUserData
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
			return fmt.Errorf("drop capabilities: %w", err)
		}
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return fmt.Errorf("forbid new privileges: %w", err)
		}
		if err := llsyscall.LandlockRestrictSelf(ruleset, flags); err != nil {
			return fmt.Errorf("enforce Landlock: %w", err)
		}
		return cmd.Start()
	})
}

// onDoomedThread runs f on a thread that ends with it.
func onDoomedThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread never ends. Holding it makes the next try take another.
			defer runtime.UnlockOSThread()
			result <- onDoomedThread(f)
			return
		}
		result <- f()
	}()
	return <-result
}

// killStrays kills every process whose environment has this entry: those that
// left their group, or whose agent crashed.
func killStrays(ctx context.Context, entry string) error {
	needle := []byte("\x00" + entry + "\x00")
	marked := func(pid string) bool {
		env, _ := os.ReadFile("/proc/" + pid + "/environ")
		return bytes.Contains(append([]byte{0}, env...), needle)
	}
	for {
		entries, err := os.ReadDir("/proc")
		if err != nil {
			return err
		}
		found := false
		for _, e := range entries {
			pid, err := strconv.Atoi(e.Name())
			if err != nil || !marked(e.Name()) {
				continue
			}
			// The handle pins the process, so the second look is at the one to be killed.
			if p, err := os.FindProcess(pid); err == nil {
				if marked(e.Name()) && p.Kill() == nil {
					found = true
				}
				_ = p.Release()
			}
		}
		if !found {
			return nil
		}
		if !wake.Sleep(ctx, 5*time.Millisecond) {
			return fmt.Errorf("end the workspace's processes: %w", ctx.Err())
		}
	}
}
