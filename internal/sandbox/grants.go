package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/subpath"
)

// An access is what a sandbox may do under a path. Each includes those before it.
type access int

const (
	accessNone access = iota
	accessRead
	accessConnect
	accessWrite
)

// A grant gives an access to a path that has no symbolic link in it, and to
// everything beneath. In a list of grants a directory comes before what lies in
// it, and the last grant that covers a path is the one that counts.
type grant struct {
	Path   string
	Access access
}

// A link is a symbolic link on the way to a grant, which a new root has to repeat.
type link struct {
	Path, Target string
}

// A request is a grant as it was asked for, with the links that led to it.
type request struct {
	grant
	links []link
	// evenIfHidden marks what Patchbay itself needs inside the sandbox.
	evenIfHidden bool
}

// resolveGrants turns a Spec and the defaults into the shortest list of grants
// that means the same. self is this program, which is always readable.
func resolveGrants(spec Spec, self string) ([]grant, []link, error) {
	var requests []request
	for _, group := range []struct {
		paths        []string
		access       access
		evenIfHidden bool
	}{
		{paths: slices.Concat(defaultHidden(), spec.Hidden), access: accessNone},
		{paths: slices.Concat(defaultReadable(), spec.Read), access: accessRead},
		{paths: []string{self}, access: accessRead, evenIfHidden: true},
		{paths: spec.Sockets, access: accessConnect, evenIfHidden: true},
		{paths: spec.Write, access: accessWrite},
		{paths: spec.Own, access: accessWrite, evenIfHidden: true},
	} {
		for _, path := range group.paths {
			resolved, links, err := followLinks(path)
			if err != nil && group.access == accessWrite {
				return nil, nil, fmt.Errorf("the sandbox cannot be given %s to write: %w", path, err)
			}
			if err == nil {
				requests = append(requests, request{grant: grant{Path: resolved, Access: group.access}, links: links, evenIfHidden: group.evenIfHidden})
			}
		}
	}

	var grants []grant
	var links []link
	for _, r := range requests {
		if r.Access == accessNone || r.evenIfHidden || isGrantable(r, requests) {
			grants = append(grants, r.grant)
			if r.Access != accessNone {
				links = append(links, r.links...)
			}
		}
	}
	slices.SortFunc(links, func(a, b link) int { return cmp.Compare(a.Path, b.Path) })
	return simplify(grants), slices.Compact(links), nil
}

// CanRead reports whether a sandbox may read a path, and that path exists.
func (s Spec) CanRead(path string) bool {
	s.Read, s.Write = slices.Concat(s.Read, s.Write), nil
	grants, _, _ := resolveGrants(s, "") // With an error there are none, and Confine reports it.
	resolved, _, err := followLinks(path)
	return !hasHelper || err == nil && accessTo(resolved, grants) >= accessRead
}

// isGrantable refuses a path that is hidden. It also refuses one that is reached
// through a link that the sandbox can write, or else a sandbox could choose its
// own grants for its next start.
func isGrantable(r request, all []request) bool {
	for _, other := range all {
		if other.Access == accessNone && subpath.Within(r.Path, other.Path) {
			return false
		}
		if other.Access == accessWrite && slices.ContainsFunc(r.links, func(l link) bool { return subpath.Within(l.Path, other.Path) }) {
			return false
		}
	}
	return true
}

// simplify orders grants, and drops those that change nothing.
func simplify(grants []grant) []grant {
	sortGrants(grants)
	var kept []grant
	for _, g := range grants {
		current := accessTo(g.Path, kept)
		if g.Access > current || g.Access == accessNone && current != accessNone {
			kept = append(kept, g)
		}
	}
	return kept
}

func sortGrants(grants []grant) {
	slices.SortStableFunc(grants, func(a, b grant) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(b.Access, a.Access)) })
}

// accessTo returns what a list of grants allows at a path.
func accessTo(path string, grants []grant) access {
	for _, g := range slices.Backward(grants) {
		if subpath.Within(path, g.Path) {
			return g.Access
		}
	}
	return accessNone
}

// maxLinks ends a loop of symbolic links.
const maxLinks = 40

// followLinks is [filepath.EvalSymlinks] that also returns the links that it followed.
func followLinks(path string) (resolved string, links []link, err error) {
	if !filepath.IsAbs(path) {
		return "", nil, errors.New("the path is not absolute")
	}
	resolved = "/"
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(resolved, name)
		info, err := os.Lstat(next)
		if err != nil {
			return "", nil, errors.Unwrap(err)
		}
		if info.Mode().Type() != os.ModeSymlink {
			resolved = next
			continue
		}
		target, err := os.Readlink(next)
		if err != nil {
			return "", nil, err
		}
		if len(links) == maxLinks {
			return "", nil, errors.New("it is a loop of symbolic links")
		}
		links = append(links, link{Path: next, Target: target})
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		rest = target + "/" + rest
	}
	return resolved, links, nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// parentsOfHidden returns the writable directories that hold something hidden.
// They must not be renamed, or what they hold would not be hidden at the next start.
func parentsOfHidden(grants []grant) []string {
	var dirs []string
	for _, g := range grants {
		if g.Access != accessNone {
			continue
		}
		for dir := filepath.Dir(g.Path); dir != filepath.Dir(dir) && accessTo(dir, grants) == accessWrite; dir = filepath.Dir(dir) {
			dirs = append(dirs, dir)
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}
