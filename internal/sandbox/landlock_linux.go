package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/landlock-lsm/go-landlock/landlock"
	llsyscall "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/patchbay/patchbay/internal/base/subpath"
)

// These are the first versions of Landlock that can do each thing.
const (
	abiRename   = 2 // It can allow moving a file to another directory.
	abiTruncate = 3 // It guards truncate.
	abiScopes   = 6 // It guards signals and abstract sockets.
	abiSockets  = 9 // It guards Unix sockets by their paths.
)

// landlockVersions has the configuration of version n at index n-1.
var landlockVersions = []landlock.Config{
	landlock.V1, landlock.V2, landlock.V3, landlock.V4, landlock.V5, landlock.V6, landlock.V7, landlock.V8, landlock.V9,
}

const (
	readRights = llsyscall.AccessFSExecute | llsyscall.AccessFSReadFile | llsyscall.AccessFSReadDir
	// fileRights are the only ones that a rule for something other than a directory may have.
	fileRights = llsyscall.AccessFSExecute | llsyscall.AccessFSReadFile | llsyscall.AccessFSWriteFile |
		llsyscall.AccessFSTruncate | llsyscall.AccessFSIoctlDev | llsyscall.AccessFSResolveUnix
	deviceRights = llsyscall.AccessFSReadFile | llsyscall.AccessFSWriteFile | llsyscall.AccessFSReadDir |
		llsyscall.AccessFSTruncate | llsyscall.AccessFSIoctlDev
)

var rightsOf = map[access]landlock.AccessFSSet{
	accessRead:    readRights,
	accessConnect: readRights | llsyscall.AccessFSResolveUnix,
	accessWrite:   ^landlock.AccessFSSet(llsyscall.AccessFSMakeChar | llsyscall.AccessFSMakeBlock),
}

// enforceLandlock restricts the calling thread to the plan's grants.
func (p *plan) enforceLandlock() error {
	// A new root holds only the grants anyway, and version 1 would break the many programs that move files.
	if p.Layer == Namespaces && p.LandlockABI < abiRename {
		return nil
	}
	if p.LandlockABI == 0 {
		return errors.New("this kernel does not have it, or has it turned off")
	}
	version := landlockVersions[min(p.LandlockABI, len(landlockVersions))-1]
	var rules []landlock.Rule
	allow := func(rights landlock.AccessFSSet, paths ...string) {
		for _, path := range paths {
			granted := rights & version.HandledAccessFS
			if !isDir(path) {
				granted &= fileRights
			}
			rules = append(rules, landlock.PathAccess(granted, path).IgnoreIfMissing())
		}
	}
	if p.Layer == Namespaces {
		p.allowInNewRoot(allow)
	} else {
		p.allowOnHost(allow)
	}
	ruleset, flags, err := landlock.Config{HandledAccessFS: version.HandledAccessFS, Scoped: version.Scoped}.NewRulesetFD(rules...)
	if err != nil {
		return err
	}
	defer unix.Close(ruleset)
	return llsyscall.LandlockRestrictSelf(ruleset, flags)
}

type allowFunc func(rights landlock.AccessFSSet, paths ...string)

// allowInNewRoot makes the rules for a root in which nothing hidden exists.
func (p *plan) allowInNewRoot(allow allowFunc) {
	allow(readRights, "/")
	allow(deviceRights, "/dev")
	allow(rightsOf[accessWrite], privateDirs...)
	for _, g := range p.Grants {
		if g.Access > accessRead {
			allow(rightsOf[g.Access], g.Path)
		}
	}
}

// allowOnHost makes the rules for a sandbox that shares the host's root.
func (p *plan) allowOnHost(allow allowFunc) {
	allow(deviceRights, devices...)
	if p.Terminals {
		allow(deviceRights, "/dev/ptmx", "/dev/pts")
	}
	var hidden []string
	for _, g := range p.Grants {
		if g.Access == accessNone {
			hidden = append(hidden, g.Path)
		}
	}
	for _, g := range p.Grants {
		if g.Access != accessNone {
			allowExcept(allow, rightsOf[g.Access], g.Path, hidden)
		}
	}
}

// allowExcept allows a tree but for its hidden parts. Landlock cannot deny a part
// of what it allows, so a directory that holds one is allowed entry by entry.
func allowExcept(allow allowFunc, rights landlock.AccessFSSet, root string, hidden []string) {
	hidden = slices.DeleteFunc(slices.Clone(hidden), func(path string) bool { return !subpath.Within(path, root) })
	if len(hidden) == 0 {
		allow(rights, root)
		return
	}
	if slices.Contains(hidden, root) {
		return
	}
	if !slices.ContainsFunc(hidden, isDir) {
		allow(llsyscall.AccessFSReadDir, root)
	}
	entries, _ := os.ReadDir(root) // What cannot be listed stays closed.
	for _, entry := range entries {
		// A link is judged by where it leads.
		if entry.Type() != os.ModeSymlink {
			allowExcept(allow, rights, filepath.Join(root, entry.Name()), hidden)
		}
	}
}
