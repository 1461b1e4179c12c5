package clients

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/config"
)

// A Machine is where to look for files.
type Machine struct {
	OS   string
	Home string
	// Root is put before the folders in which administrators keep settings.
	Root string
	// Project is the directory that the user is in, or "" if there is none.
	Project string
	Getenv  func(string) string
}

// ThisMachine describes the current user and working directory.
func ThisMachine() (Machine, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return Machine{}, err
	}
	project, err := os.Getwd()
	return Machine{OS: runtime.GOOS, Home: home, Project: project, Getenv: os.Getenv}, err
}

// inProject starts the pattern of a place within a project.
const inProject = "${project}/"

// resolve returns the paths that one of a client's places stands for. A pattern
// starts with ~, with a variable of the environment, or with one of these:
//
//	${project}  the given project
//	${xdg}      the XDG folder for configuration, on every system
//	${config}   the same, but %APPDATA% on Windows
//	${app}      the same, but also ~/Library/Application Support on macOS
//	${appData}  %APPDATA% on Windows, and nothing elsewhere
//	${system}   the client's folder for administrators
//
// There is no path if that start has no value. The rest may have wildcards,
// which stand for the files that exist.
func (m Machine) resolve(c Client, pattern, project string) []string {
	split := max(strings.Index(pattern, "}"), 0) + 1
	start, rest := pattern[:split], pattern[split:]
	start = config.Substitute(start, func(v config.Variable) string { return cmp.Or(m.folder(c, v.Name, project), v.Fallback) })
	if start == "" {
		return nil
	}
	if belowHome, ok := strings.CutPrefix(start, "~"); ok {
		start = filepath.Join(m.Home, belowHome)
	}
	if !strings.Contains(rest, "*") {
		return []string{filepath.Join(start, rest)}
	}
	// The start is not part of the pattern, since a folder's name may have brackets.
	matches, _ := fs.Glob(os.DirFS(start), strings.TrimPrefix(rest, "/")) // The patterns are valid.
	for i, match := range matches {
		matches[i] = filepath.Join(start, match)
	}
	return matches
}

func (m Machine) folder(c Client, name, project string) string {
	switch {
	case name == "project":
		return project
	case name == "system" && m.OS == "darwin":
		return m.Root + c.systemFolder.darwin
	case name == "system" && m.OS == "windows":
		return m.Root + c.systemFolder.windows
	case name == "system":
		return m.Root + c.systemFolder.linux
	case name == "app" && m.OS == "darwin":
		return filepath.Join(m.Home, "Library", "Application Support")
	case name == "appData" && m.OS != "windows":
		return ""
	case (name == "app" || name == "appData" || name == "config") && m.OS == "windows":
		return cmp.Or(m.Getenv("APPDATA"), filepath.Join(m.Home, "AppData", "Roaming"))
	case name == "app" || name == "config" || name == "xdg":
		return cmp.Or(m.Getenv("XDG_CONFIG_HOME"), filepath.Join(m.Home, ".config"))
	}
	return m.Getenv(name)
}

// A File is one of a client's files of servers. It need not exist.
type File struct {
	Client  Client // It is zero for a file that no client is known to own.
	Path    string
	Project string // It is the project that the file belongs to, if any.
	machine Machine
}

// files returns the files that some of a client's places stand for.
func (m Machine) files(c Client, patterns []string, project string) []File {
	var files []File
	for _, pattern := range patterns {
		for _, path := range m.resolve(c, pattern, project) {
			f := File{Client: c, Path: path, machine: m}
			if strings.HasPrefix(pattern, inProject) {
				f.Project = project
			}
			files = append(files, f)
		}
	}
	return files
}

func (c Client) serverFiles() []string {
	return slices.Concat(c.userFiles, c.projectFiles, c.otherFiles)
}

// Target returns the file in which to configure a client: the first that
// exists, or else the first whose folder does, or else the usual one.
func (m Machine) Target(c Client, project bool) (File, error) {
	patterns := c.userFiles
	if project {
		patterns = c.projectFiles
	}
	files := m.files(c, patterns, m.Project)
	if len(files) == 0 {
		return File{}, fmt.Errorf("%s cannot be given Patchbay for one project; leave out --project", c.Name)
	}
	usual := files[0]
	if c.prefersLastFile {
		slices.Reverse(files)
	}
	chosen := slices.IndexFunc(files, func(f File) bool { return exists(f.Path) })
	if chosen < 0 {
		chosen = slices.IndexFunc(files, func(f File) bool { return exists(filepath.Dir(f.Path)) })
	}
	if chosen < 0 {
		return usual, nil
	}
	return files[chosen], nil
}

// Discover returns every client's files that exist, users' before projects'.
func (m Machine) Discover() []File {
	var users, projects []File
	for _, c := range all {
		for _, f := range m.files(c, c.serverFiles(), m.Project) {
			if f.Project == "" {
				users = append(users, f)
			} else {
				projects = append(projects, f)
			}
		}
	}
	return existingFiles(slices.Concat(users, projects))
}

// existingFiles leaves out the files that are missing or were listed before. In
// the home directory, a user's file would otherwise count as a project's too.
func existingFiles(files []File) []File {
	var found []File
	for _, f := range files {
		listed := slices.ContainsFunc(found, func(other File) bool { return other.Path == f.Path })
		if !listed && exists(f.Path) {
			found = append(found, f)
		}
	}
	return found
}

// File describes a file that the user named. Any client's format is read from
// it; its place tells which client and project it belongs to.
func (m Machine) File(path string) File {
	if !filepath.IsAbs(path) {
		path = filepath.Join(m.Project, path)
	}
	found := File{Path: path, machine: m}
	for _, c := range all {
		for _, f := range m.files(c, c.serverFiles(), "") {
			if f.Path == path {
				return f
			}
		}
		for _, pattern := range c.serverFiles() {
			name, isProjectFile := strings.CutPrefix(pattern, inProject)
			project, matches := strings.CutSuffix(path, filepath.FromSlash("/"+name))
			// Where two patterns match, the longer one leaves the shorter project.
			if isProjectFile && matches && (found.Project == "" || len(project) < len(found.Project)) {
				found = File{Client: c, Path: path, Project: project, machine: m}
			}
		}
	}
	return found
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
