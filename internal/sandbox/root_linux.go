package sandbox

import (
	"cmp"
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

// staging is where the new root is put together. Any directory that exists would
// do, since only the sandbox's own mount namespace sees it covered.
const staging = "/tmp"

// privateDirs are empty and writable in each sandbox that has a root of its own.
var privateDirs = []string{"/dev/shm", "/tmp", "/var/tmp"}

// devices are those of the host's that every sandbox may use.
var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

var deviceLinks = []link{
	{Path: "/dev/ptmx", Target: "pts/ptmx"},
	{Path: "/dev/fd", Target: "/proc/self/fd"},
	{Path: "/dev/stdin", Target: "/proc/self/fd/0"},
	{Path: "/dev/stdout", Target: "/proc/self/fd/1"},
	{Path: "/dev/stderr", Target: "/proc/self/fd/2"},
}

// A mount is one step in building the new root.
type mount struct {
	path string
	// attach mounts it on target, which is path under staging.
	attach func(target string) error
	// sealed makes it read-only once everything beneath it is in place.
	sealed bool
}

// enterNewRoot replaces the helper's root with one that holds only what is
// granted. Each granted path appears at the place that it has on the host.
func (p *plan) enterNewRoot() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make the mounts private: %w", err)
	}
	mounts, err := p.mounts()
	if err != nil {
		return err
	}
	for _, m := range mounts {
		if err := m.attach(filepath.Join(staging, m.path)); err != nil {
			return fmt.Errorf("mount %s: %w", m.path, err)
		}
	}
	for _, l := range slices.Concat(deviceLinks, p.Links) {
		// A link that lies in a granted directory is there already.
		target := filepath.Join(staging, l.Path)
		if _, err := os.Lstat(target); err == nil {
			continue
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.Symlink(l.Target, target)); err != nil {
			return err
		}
	}
	for _, m := range mounts {
		if !m.sealed {
			continue
		}
		readOnly := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
		if err := unix.MountSetattr(unix.AT_FDCWD, filepath.Join(staging, m.path), 0, readOnly); err != nil {
			return fmt.Errorf("make %s read-only: %w", m.path, err)
		}
	}
	return pivotTo(staging)
}

// mounts lists the steps in order. It takes hold of every source first, since
// the first step covers some of them.
func (p *plan) mounts() ([]mount, error) {
	byPath := map[string]mount{}
	put := func(m mount) { byPath[m.path] = m }
	put(mount{path: "/", attach: newFilesystem("tmpfs", unix.MS_NODEV, "mode=755"), sealed: true})
	put(mount{path: "/dev", attach: newFilesystem("tmpfs", unix.MS_NODEV, "mode=755"), sealed: true})
	put(mount{path: "/dev/pts", attach: newFilesystem("devpts", unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=620")})
	for _, dir := range privateDirs {
		put(mount{path: dir, attach: newFilesystem("tmpfs", unix.MS_NODEV, "mode=1777")})
	}
	grants := slices.Clone(p.Grants)
	// Files cannot be linked or renamed across mounts, so the sandbox's own directories
	// share one, provided that Landlock keeps the sandbox from writing beside them.
	if p.OwnParent != "" && p.LandlockABI >= abiRename && !inPrivateDir(p.OwnParent) && !p.hasWritableAbove(p.OwnParent) {
		grants = slices.DeleteFunc(grants, func(g grant) bool { return subpath.Within(g.Path, p.OwnParent) })
		grants = append(grants, grant{Path: p.OwnParent, Access: accessWrite})
	}
	// A mount point cannot be renamed.
	for _, dir := range parentsOfHidden(p.Grants) {
		grants = append(grants, grant{Path: dir, Access: accessWrite})
	}
	for _, device := range devices {
		if _, err := os.Stat(device); err == nil {
			// A device can be written through a read-only mount, which only keeps its mode from being changed.
			grants = append(grants, grant{Path: device, Access: accessRead})
		}
	}
	for _, g := range grants {
		if subpath.Within(g.Path, "/proc") {
			continue
		}
		m, err := mountFor(g)
		if err != nil {
			return nil, fmt.Errorf("mount %s: %w", g.Path, err)
		}
		put(m)
	}
	// Some settings under /proc can be written by any process whose user is root.
	put(mount{path: "/proc", attach: newFilesystem("proc", unix.MS_NODEV|unix.MS_NOEXEC|unix.MS_RDONLY, "")})
	if path, _, err := followLinks("/etc/passwd"); err == nil && p.Home != "" {
		passwd, _ := os.ReadFile(path) // If it cannot be read, the sandbox's user is the only one.
		put(mount{path: path, attach: newFile(passwdWithHome(string(passwd), os.Geteuid(), os.Getegid(), p.Home), 0o644), sealed: true})
	}

	var mounts []mount
	for _, m := range byPath {
		mounts = append(mounts, m)
	}
	slices.SortFunc(mounts, func(a, b mount) int { return cmp.Compare(a.path, b.path) })
	return mounts, nil
}

// inPrivateDir reports whether a path lies in one of privateDirs. Landlock gives
// whatever is mounted there the rights of that directory.
func inPrivateDir(path string) bool {
	return slices.ContainsFunc(privateDirs, func(dir string) bool { return subpath.Within(path, dir) })
}

// hasWritableAbove reports whether a path would inherit Landlock's rights from a writable directory.
func (p *plan) hasWritableAbove(path string) bool {
	return slices.ContainsFunc(p.Grants, func(g grant) bool { return g.Access == accessWrite && subpath.Within(path, g.Path) })
}

// mountFor returns the step that shows a granted path, or that covers a hidden one with something empty.
func mountFor(g grant) (mount, error) {
	dir := isDir(g.Path)
	if g.Access == accessNone && dir {
		return mount{path: g.Path, attach: newFilesystem("tmpfs", unix.MS_NODEV, "mode=311"), sealed: true}, nil
	} else if g.Access == accessNone {
		return mount{path: g.Path, attach: newFile("", 0), sealed: true}, nil
	}
	tree, err := unix.OpenTree(unix.AT_FDCWD, g.Path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return mount{}, err
	}
	attributes := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID}
	if g.Access != accessWrite {
		attributes.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, attributes); err != nil {
		return mount{}, err
	}
	attach := func(target string) error {
		defer unix.Close(tree)
		if err := makeMountPoint(target, dir); err != nil {
			return err
		}
		return unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	return mount{path: g.Path, attach: attach}, nil
}

func newFilesystem(kind string, flags uintptr, options string) func(target string) error {
	return func(target string) error {
		if err := makeMountPoint(target, true); err != nil {
			return err
		}
		return unix.Mount(kind, target, kind, flags|unix.MS_NOSUID, options)
	}
}

// newFile returns a step that mounts a file with this content. The file itself
// lives on a small filesystem, which is mounted at /proc just while it is made.
func newFile(content string, mode os.FileMode) func(target string) error {
	return func(target string) error {
		scratch := filepath.Join(staging, "proc")
		if err := errors.Join(makeMountPoint(target, false), newFilesystem("tmpfs", unix.MS_NODEV, "mode=700")(scratch)); err != nil {
			return err
		}
		source := filepath.Join(scratch, "file")
		err := os.WriteFile(source, []byte(content), mode)
		if err == nil {
			err = unix.Mount(source, target, "", unix.MS_BIND, "")
		}
		return errors.Join(err, unix.Unmount(scratch, unix.MNT_DETACH))
	}
}

func makeMountPoint(path string, dir bool) error {
	if _, err := os.Lstat(path); err == nil {
		return nil
	}
	if dir {
		return os.MkdirAll(path, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o644)
}

// pivotTo makes a directory the root, and lets go of the old one.
func pivotTo(root string) error {
	if err := unix.Chdir(root); err != nil {
		return err
	}
	// This stacks the old root on top of the new one, from where it is then unmounted.
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("change the root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("unmount the old root: %w", err)
	}
	return unix.Chdir("/")
}

// passwdWithHome returns the text of /etc/passwd with another home for one user.
// A user who is not in the file, such as one from LDAP, is added.
func passwdWithHome(passwd string, uid, gid int, home string) string {
	if strings.ContainsAny(home, ":\n") {
		return passwd // The format cannot hold such a path.
	}
	var out strings.Builder
	found := false
	for line := range strings.Lines(passwd) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), ":")
		if len(fields) == 7 && fields[2] == strconv.Itoa(uid) {
			fields[5], found = home, true
		}
		out.WriteString(strings.Join(fields, ":") + "\n")
	}
	if !found {
		fmt.Fprintf(&out, "%s:x:%d:%d::%s:/bin/sh\n", cmp.Or(os.Getenv(insidePrefix+"USER"), "user"), uid, gid, home)
	}
	return out.String()
}
