package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/textfile"
)

// WorkspaceFolder is the variable that stands for the caller's project.
const WorkspaceFolder = "${workspaceFolder}"

// MentionsProject reports whether the entry uses ${workspaceFolder} anywhere.
func (s *Server) MentionsProject() bool {
	return slices.ContainsFunc(s.Variables(), func(v Variable) bool { return v.Name == "workspaceFolder" })
}

// FollowsProject reports whether each instance of the server runs for the
// project of its callers.
func (s *Server) FollowsProject() bool {
	return s.Share == ShareProject || s.Share == ShareSession && s.MentionsProject()
}

// LimitsProjects reports whether the server is offered only in some projects.
func (s *Server) LimitsProjects() bool { return s.Projects != nil || len(s.ExceptProjects) > 0 }

// checkProjects refuses a relative directory, which could match no caller and
// so would leave a server on where it was meant to be off.
func checkProjects(key string, dirs []string) error {
	for _, dir := range dirs {
		// A directory of another system is accepted, since a team's daemon stores its users' entries.
		hasDrive := len(dir) > 2 && dir[1] == ':'
		if !hasDrive && !strings.HasPrefix(dir, "/") && !strings.HasPrefix(dir, `\\`) && !strings.HasPrefix(dir, "~") {
			return fmt.Errorf("%q has %q; write each directory as a full path, or from ~", key, dir)
		}
	}
	return nil
}

// A ProjectFilter says in which projects a server is offered. Its zero value
// admits every caller.
type ProjectFilter struct {
	only   []string // It is nil if the entry has no Projects.
	except []string
	home   string
}

// ProjectFilter returns the filter of Projects and ExceptProjects. It reads the
// file system, because a caller's project is named without symbolic links.
func (s *Server) ProjectFilter() ProjectFilter {
	return ProjectFilter{only: realPaths(s.Projects), except: realPaths(s.ExceptProjects), home: realPath("~")}
}

// Admits reports whether the server is offered to a caller in a project, which
// is "" for a caller that has none. Of the listed directories that contain the
// project, the innermost decides, and an exception wins a tie.
func (f ProjectFilter) Admits(project string) bool {
	listed, excepted := f.innermost(f.only, project), f.innermost(f.except, project)
	if listed == "" && excepted == "" {
		return f.only == nil
	}
	return len(listed) > len(excepted)
}

// innermost returns the deepest of dirs that covers a project, or "". The home
// directory and the root cover only themselves: a client that was once started
// there keeps settings for that place, not for every project below it.
func (f ProjectFilter) innermost(dirs []string, project string) string {
	found := ""
	for _, dir := range dirs {
		below, err := filepath.Rel(dir, project)
		if project == "" || err != nil {
			continue
		}
		covers := below == "." || filepath.IsLocal(below) && !f.holdsAllProjects(dir)
		if covers && len(dir) > len(found) {
			found = dir
		}
	}
	return found
}

func (f ProjectFilter) holdsAllProjects(dir string) bool {
	return dir == f.home || dir == filepath.Dir(dir)
}

// Directory returns the directory in which an instance runs for a caller in a
// project, or "" if there is none. A window that has no folder open starts its
// servers in the home directory or the root, so those count as a project only
// if the entry lists them. The entry's first project stands in for a missing one.
func (f ProjectFilter) Directory(project string) string {
	switch {
	case project != "" && (!f.holdsAllProjects(project) || slices.Contains(f.only, project)):
		return project
	case len(f.only) > 0:
		return f.only[0]
	}
	return ""
}

func realPaths(dirs []string) []string {
	resolved := slices.Clone(dirs)
	for i, dir := range dirs {
		resolved[i] = realPath(dir)
	}
	return resolved
}

// realPath returns a path without ~ and, if it exists, without symbolic links.
func realPath(dir string) string {
	dir = filepath.Clean(textfile.ExpandHome(dir))
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		return resolved
	}
	return dir
}

// RealDirectory returns the one name by which a project is known: its full path
// without symbolic links. It returns "" if there is no such directory.
func RealDirectory(path string) string {
	dir, err := filepath.EvalSymlinks(path)
	if err != nil || !filepath.IsAbs(dir) {
		return ""
	}
	info, err := os.Stat(dir)
	if err != nil || !info.IsDir() {
		return ""
	}
	return dir
}
