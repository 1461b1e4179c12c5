// Package sandbox confines one process tree. A [Spec] says what the tree may
// read, write and reach, and [System.Confine] makes a command start under it.
//
// The command is started by a helper, which is this same program run again. The
// helper builds the sandbox, stays as the parent of everything in it, runs its
// egress proxy, and ends what is left when the command exits. It needs nothing
// of the daemon, so a sandbox can outlive one.
package sandbox

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/patchbay/patchbay/internal/base/hostlist"
)

// A Spec describes a sandbox. Its paths are absolute. Beside what it names, a
// sandbox may read the system, the installed toolchains and this program.
type Spec struct {
	// Read and Write are what a person granted. A path to read need not exist.
	Read, Write []string
	// Hidden stays closed even where Read or Write covers it. The user's key
	// stores, such as ~/.ssh, are always hidden.
	Hidden []string
	// Own are directories that Patchbay made for this sandbox. They are writable
	// even inside a hidden directory.
	Own []string
	// OwnParent, if set, is the directory that holds Own and nothing secret. It may
	// become readable, so that files can be linked and renamed from one of Own to another.
	OwnParent string
	// Sockets are directories whose Unix sockets may be connected to, even inside
	// a hidden directory. So may those in every writable directory.
	Sockets []string
	// Home and Temp are the directories, among Own, for HOME and TMPDIR.
	Home, Temp string
	// Terminals allows pseudo-terminals where they cannot be made private.
	Terminals bool
	// Egress limits the network. If it is nil, the sandbox has the host's network.
	Egress *Egress
	Limits Limits
}

// Egress is a limit on the network.
type Egress struct {
	// Allow lists the addresses that may be reached, as package hostlist reads them.
	Allow []string
	// Setting names where Allow comes from, so that a refusal can say what to change.
	Setting string
	// LogFile is appended a line for each refusal. Without it they go to the command's stderr.
	LogFile string
	// Listeners is how many listening sockets on 127.0.0.1 the command inherits in a layer
	// where the sandbox cannot open its own. It gets them with [TakeListeners].
	Listeners int
}

// Limits bound what a sandbox's processes use together. Zero means no limit.
// [System.Unapplied] says which of them have no effect on this machine.
type Limits struct {
	MemoryBytes int64
	CPUs        float64
	// Processes counts threads too.
	Processes int
}

// A Layer is a way to confine processes.
type Layer string

// The layers. Linux has the first two, in order of preference, and macOS the third.
const (
	Namespaces Layer = "namespaces"
	Landlock   Layer = "landlock"
	Seatbelt   Layer = "seatbelt"
	None       Layer = "none"
)

// A System is the sandbox that this machine offers, as a probe inside one found it.
type System struct {
	Layer Layer
	// Unconfined says which of the sandbox's promises do not hold, and is empty if all do.
	Unconfined string
	// Open lists the lesser things that the layer leaves open or cannot provide.
	Open []string
	// Fallback says why the preferred layer is not the one in use.
	Fallback string

	mechanism mechanism
	// noEgress says why a limit on the network would not hold, and is empty if it would.
	noEgress string
}

// A mechanism is a layer with the features of the kernel that it may use.
type mechanism struct {
	Layer Layer
	// LandlockABI is the version of Landlock, or zero if there is none.
	LandlockABI int
	// Supervise says that the helper can decide system calls on behalf of the processes.
	Supervise bool
}

// A plan is all that the helper is told.
type plan struct {
	mechanism
	Path string
	Args []string
	Dir  string

	Grants     []grant
	Links      []link
	OwnParent  string
	Home, Temp string
	Terminals  bool
	Egress     *Egress
	// ParentProxy is the proxy that the daemon itself has to use, if any.
	ParentProxy httpproxy.Config
	Limits      Limits
}

// Confine changes cmd, which has not been started, so that it starts inside a
// sandbox. It leads a new session. Signals for it go to its whole process group,
// because the process that cmd then stands for is the helper.
//
// Confine does its best on a system that is Unconfined, so the caller decides
// whether that is acceptable. It never starts a command whose Egress would not hold.
func (s *System) Confine(cmd *exec.Cmd, spec Spec) error {
	if spec.Egress != nil {
		if _, err := hostlist.Parse(spec.Egress.Allow); err != nil {
			return fmt.Errorf("%s: %w", spec.Egress.Setting, err)
		}
		if s.noEgress != "" {
			return fmt.Errorf("%s cannot be enforced on this machine, because %s; remove it to allow the whole network",
				spec.Egress.Setting, s.noEgress)
		}
	}
	return s.mechanism.confine(cmd, spec)
}

// CanLimitEgress reports whether Confine would accept a Spec that has an Egress.
func (s *System) CanLimitEgress() bool { return s.noEgress == "" }

func (m mechanism) confine(cmd *exec.Cmd, spec Spec) error {
	if cmd.Err != nil {
		return cmd.Err
	}
	if !hasHelper {
		return nil
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	grants, links, err := resolveGrants(spec, self)
	if err != nil {
		return err
	}
	p := plan{
		mechanism: m,
		Path:      cmd.Path, Args: cmd.Args, Dir: cmp.Or(cmd.Dir, spec.Home),
		Grants: grants, Links: links, Home: spec.Home, Temp: spec.Temp, Terminals: spec.Terminals,
		Egress: spec.Egress, ParentProxy: *httpproxy.FromEnvironment(), Limits: spec.Limits,
	}
	p.OwnParent, _, _ = followLinks(spec.OwnParent) // It is empty if there is none.
	encoded, err := json.Marshal(p)
	if err != nil {
		return err
	}
	// The helper runs outside the sandbox, so variables such as LD_PRELOAD must not take effect in it.
	env := []string{planVariable + "=" + string(encoded)}
	for _, entry := range cmd.Environ() {
		env = append(env, insidePrefix+entry)
	}
	cmd.Path, cmd.Args = helperProgram(self), []string{helperName, filepath.Base(cmd.Path)}
	cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", env, m.helperAttributes()
	return nil
}

// Unapplied says which of these limits have no effect on this machine, and why.
// It is empty if all of them apply.
func (s *System) Unapplied(limits Limits) string {
	settings, reason := unappliedLimits(limits)
	if len(settings) == 0 {
		return ""
	}
	return "no limit on " + strings.Join(settings, " or ") + " applies, because " + reason
}

// settings returns the names, as a template has them, of the limits that are set.
func (l Limits) settings() []string {
	var names []string
	if l.MemoryBytes > 0 {
		names = append(names, "memory")
	}
	if l.CPUs > 0 {
		names = append(names, "cpus")
	}
	if l.Processes > 0 {
		names = append(names, "processes")
	}
	return names
}

// A Report is a [System] as people are shown it.
type Report struct {
	Layer      Layer    `json:"layer" enum:"namespaces,landlock,seatbelt,none"`
	Unconfined string   `json:"unconfined,omitempty" doc:"Which of the sandbox's promises do not hold."`
	Open       []string `json:"open" doc:"The lesser things that the layer leaves open or cannot provide."`
	Fallback   string   `json:"fallback,omitempty" doc:"Why the preferred layer is not in use."`
}

// Report describes the system, and says which limits would have no effect on it.
func (s *System) Report() Report {
	report := Report{Layer: s.Layer, Unconfined: s.Unconfined, Open: append([]string{}, s.Open...), Fallback: s.Fallback}
	if unapplied := s.Unapplied(Limits{MemoryBytes: 1, CPUs: 1, Processes: 1}); unapplied != "" {
		report.Open = append(report.Open, unapplied)
	}
	return report
}
