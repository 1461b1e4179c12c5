package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/patchbay/patchbay/internal/base/subpath"
)

const cgroupRoot = "/sys/fs/cgroup"

// controllers names the cgroup controller behind each setting.
var controllers = map[string]string{"memory": "memory", "cpus": "cpu", "processes": "pids"}

// ownCgroup returns the directory of this process's cgroup, or "" without cgroups of version 2.
func ownCgroup() string {
	var filesystem unix.Statfs_t
	if err := unix.Statfs(cgroupRoot, &filesystem); err != nil || filesystem.Type != unix.CGROUP2_SUPER_MAGIC {
		return ""
	}
	memberships, _ := os.ReadFile("/proc/self/cgroup") // Without it there is no line to find.
	for line := range strings.Lines(string(memberships)) {
		if path, ok := strings.CutPrefix(strings.TrimSpace(line), "0::"); ok {
			return filepath.Join(cgroupRoot, path)
		}
	}
	return ""
}

// delegatedCgroup returns the cgroup above this process's, if the user may make
// others under it, and the controllers that it can pass on to them. The
// process's own will not do, since a cgroup with processes cannot pass any on.
func delegatedCgroup() (dir string, available []string) {
	dir = ownCgroup()
	if dir != cgroupRoot {
		dir = filepath.Dir(dir)
	}
	if !subpath.Within(dir, cgroupRoot) {
		return "", nil
	}
	for _, name := range []string{".", "cgroup.procs", "cgroup.subtree_control"} {
		if unix.Access(filepath.Join(dir, name), unix.W_OK) != nil {
			return "", nil
		}
	}
	// Only the true root, which has no cgroup.type, may have both processes and controlled children.
	processes, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
	if _, err := os.Stat(filepath.Join(dir, "cgroup.type")); err == nil && len(processes) > 0 {
		return "", nil
	}
	listed, _ := os.ReadFile(filepath.Join(dir, "cgroup.controllers")) // Without it none is available.
	return dir, strings.Fields(string(listed))
}

func unappliedLimits(limits Limits) (settings []string, reason string) {
	dir, available := delegatedCgroup()
	settings = slices.DeleteFunc(limits.settings(), func(setting string) bool { return slices.Contains(available, controllers[setting]) })
	if dir == "" {
		return settings, "the daemon does not run in a cgroup that is delegated to its user, as a systemd user service does"
	}
	return settings, "the controller is not delegated to " + dir
}

// A cgroup holds one sandbox. It keeps its directories open, because the helper
// cannot see them from the new root. The methods of a nil cgroup do nothing.
type cgroup struct {
	parent *os.Root
	name   string
	// previous is the cgroup that the helper came from, relative to parent.
	previous string
}

// enterCgroup moves the helper into a new cgroup with those of the limits that
// can be applied, so that the command starts in it. It returns nil if none can.
func enterCgroup(limits Limits) (*cgroup, error) {
	if limits == (Limits{}) {
		return nil, nil
	}
	dir, available := delegatedCgroup()
	settings := slices.DeleteFunc(limits.settings(), func(setting string) bool { return !slices.Contains(available, controllers[setting]) })
	if len(settings) == 0 {
		return nil, nil
	}
	parent, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	c := &cgroup{parent: parent, name: "patchbay-" + strings.ToLower(rand.Text()[:12]), previous: "." + strings.TrimPrefix(ownCgroup(), dir)}
	if err := parent.Mkdir(c.name, 0o755); err != nil {
		return nil, err
	}
	for _, setting := range settings {
		err = errors.Join(err, c.write(".", "cgroup.subtree_control", "+"+controllers[setting]), c.apply(setting, limits))
	}
	if err == nil {
		err = c.write(c.name, "cgroup.procs", "0")
	}
	if err != nil {
		c.remove()
		return nil, err
	}
	return c, nil
}

func (c *cgroup) apply(setting string, limits Limits) error {
	switch setting {
	case "memory":
		_ = c.write(c.name, "memory.swap.max", "0") // A kernel that does not account for swap lacks the file.
		return c.write(c.name, "memory.max", strconv.FormatInt(limits.MemoryBytes, 10))
	case "cpus":
		const period, leastQuota = 100_000, 1000 // Both are microseconds.
		return c.write(c.name, "cpu.max", fmt.Sprintf("%d %d", max(int64(limits.CPUs*period), leastQuota), period))
	default:
		return c.write(c.name, "pids.max", strconv.Itoa(limits.Processes))
	}
}

func (c *cgroup) write(dir, file, value string) error {
	f, err := c.parent.OpenFile(filepath.Join(dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}

// leave moves the helper back, so that a sandbox at its limits cannot starve it.
func (c *cgroup) leave() {
	if c != nil {
		_ = c.write(c.previous, "cgroup.procs", "0") // The limits hold with the helper inside too.
	}
}

func (c *cgroup) remove() {
	if c != nil {
		c.leave()
		_ = c.parent.Remove(c.name) // An empty cgroup that stays behind does no harm.
	}
}
