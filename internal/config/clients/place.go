package clients

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/config"
)

// projectDirVariable is how Claude Code tells a server its project.
const projectDirVariable = "CLAUDE_PROJECT_DIR"

// place gives the server the projects, the directory, the sharing and the
// variables that it had through the way in which its client started it.
func (e *Entry) place() {
	s := &e.Server
	if e.project != "" {
		s.Projects = []string{e.project}
	}
	// Pasted text has no file, and no client is known to have started it.
	isFromClient := e.File.Path != ""
	startedInProject := e.project != "" || isFromClient && e.dialect.startsInProject
	hasOwnDir := isAbsolute(s.Cwd)
	runsInProject := s.Command != "" && !hasOwnDir && (startedInProject || usesRelativePath(s)) ||
		s.HeadersCommand != "" && e.project != ""
	if runsInProject && s.Cwd != "" {
		s.Cwd = strings.TrimSuffix(config.WorkspaceFolder+"/"+filepath.ToSlash(filepath.Clean(s.Cwd)), "/.")
	}

	switch {
	case s.Share != "":
	case isBrowser(e.Name, s):
		s.Share = config.ShareSession
		if runsInProject {
			s.Cwd = cmp.Or(s.Cwd, config.WorkspaceFolder)
		}
	case runsInProject || s.MentionsProject():
		s.Share = config.ShareProject
	}

	if s.Command == "" || !isFromClient {
		return
	}
	if e.dialect.Name == claudeCode.Name && s.FollowsProject() {
		s.Env[projectDirVariable] = cmp.Or(s.Env[projectDirVariable], config.WorkspaceFolder)
	}
	if e.dialect.withholdsEnvironment {
		return
	}
	if e.File.machine.OS != "windows" {
		e.inheritDesktop()
	}
	e.inheritForArguments()
}

// inheritDesktop passes the desktop's variables on. A daemon that runs as a
// service lacks them, so their present values stand in as defaults.
func (e *Entry) inheritDesktop() {
	for _, name := range config.DesktopVariables {
		now := e.File.machine.Getenv(name)
		if strings.Contains(now, "}") {
			now = ""
		}
		if _, isSet := e.Server.Env[name]; !isSet {
			e.Server.Env[name] = config.Text("${" + name + ":-" + now + "}")
		}
	}
}

// isAmbient reports whether a variable of an entry is one that its client
// provided without being asked.
func isAmbient(name string, value config.Text) bool {
	if slices.Contains(config.DesktopVariables, name) {
		return strings.HasPrefix(string(value), "${"+name+":-")
	}
	return name == projectDirVariable && value == config.WorkspaceFolder
}

// isInherited reports whether a variable of an entry only passes on what there
// happens to be. Such a variable does not tell two servers apart.
func isInherited(name string, value config.Text) bool {
	return isAmbient(name, value) || string(value) == "${"+name+":-}"
}

// isAbsolute reports whether a path is the same from any directory. One that
// starts with a variable is taken to be.
func isAbsolute(path string) bool {
	return filepath.IsAbs(path) || strings.HasPrefix(path, "/") || strings.HasPrefix(path, "~") || strings.HasPrefix(path, "${")
}

var relativePath = lazyRegexp(`(^|[=\s])\.\.?($|[/\\\s:])`)

// usesRelativePath reports whether a command names a path by . or .., and so
// depends on the directory in which it runs.
func usesRelativePath(s *config.Server) bool {
	hasRelativeFile := s.Cwd != "" && !isAbsolute(s.Cwd) || s.EnvFile != "" && !isAbsolute(s.EnvFile)
	return hasRelativeFile || slices.ContainsFunc(append(plainStrings(s.Args), s.Command), relativePath().MatchString)
}

// browsers are parts of the names of the servers that drive a browser.
var browsers = []string{
	"playwright", "puppeteer", "chrome-devtools", "firefox-devtools", "selenium",
	"browsermcp", "browser-mcp", "browser-use", "browserbase", "stagehand",
}

// isBrowser reports whether a server keeps a browser's tabs and cookies for its
// client. Only the last part of a path counts, since any folder may have such a name.
func isBrowser(name string, s *config.Server) bool {
	for _, word := range append(plainStrings(s.Args), s.Command, name) {
		if filepath.IsAbs(word) && !strings.Contains(word, "node_modules") {
			word = filepath.Base(word)
		}
		if slices.ContainsFunc(browsers, func(browser string) bool { return strings.Contains(strings.ToLower(word), browser) }) {
			return true
		}
	}
	return false
}

func plainStrings(texts []config.Text) []string {
	plain := make([]string, len(texts))
	for i, text := range texts {
		plain[i] = string(text)
	}
	return plain
}
