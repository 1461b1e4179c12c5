// Package clients knows where coding clients keep their MCP servers. It reads
// those files into Patchbay's terms, and edits them without disturbing a byte
// that is not its own.
package clients

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// A Client is a coding tool that speaks MCP.
type Client struct {
	Name    string
	key     string   // the member that holds its servers
	user    []string // its files for all projects, the usual one first
	project []string // its files within a project
}

// all writes a user's file as "~/" for the home, "@config/" for the XDG folder,
// "@app/" for the system's folder for applications, or "@NAME/" for a variable.
var all = []Client{
	{"claude-code", "mcpServers", []string{"@CLAUDE_CONFIG_DIR/.claude.json", "~/.claude.json"}, []string{".mcp.json"}},
	{"claude-desktop", "mcpServers", []string{"@app/Claude/claude_desktop_config.json"}, nil},
	{"cursor", "mcpServers", []string{"~/.cursor/mcp.json"}, []string{".cursor/mcp.json"}},
	{"vscode", "servers", []string{"@app/Code/User/mcp.json", "@app/Code - Insiders/User/mcp.json"}, []string{".vscode/mcp.json"}},
	{"codex", "mcp_servers", []string{"@CODEX_HOME/config.toml", "~/.codex/config.toml"}, []string{".codex/config.toml"}},
	{"gemini", "mcpServers", []string{"~/.gemini/settings.json"}, []string{".gemini/settings.json"}},
	{"windsurf", "mcpServers", []string{"~/.codeium/windsurf/mcp_config.json", "@config/devin/mcp_config.json"}, nil},
	{"zed", "context_servers", []string{"@config/zed/settings.json", "@app/Zed/settings.json"}, []string{".zed/settings.json"}},
	{"opencode", "mcp", []string{"@config/opencode/opencode.json", "@config/opencode/opencode.jsonc"}, []string{"opencode.json", "opencode.jsonc"}},
}

// Names lists the clients.
func Names() []string {
	names := make([]string, len(all))
	for i, c := range all {
		names[i] = c.Name
	}
	return names
}

// Lookup returns the client with this name.
func Lookup(name string) (Client, error) {
	if i := slices.Index(Names(), name); i >= 0 {
		return all[i], nil
	}
	return Client{}, fmt.Errorf("unknown client %q; choose one of %s", name, strings.Join(Names(), ", "))
}

// A Machine is where to look for files.
type Machine struct {
	OS      string
	Home    string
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
	return Machine{runtime.GOOS, home, project, os.Getenv}, err
}

// resolve returns "" for a file that this machine does not have a place for.
func (m Machine) resolve(pattern string) string {
	root, rest, _ := strings.Cut(pattern, "/")
	xdg := cmp.Or(m.Getenv("XDG_CONFIG_HOME"), filepath.Join(m.Home, ".config"))
	switch {
	case root == "~":
		root = m.Home
	case root == "@app" && m.OS == "darwin":
		root = filepath.Join(m.Home, "Library", "Application Support")
	case root == "@app" && m.OS == "windows":
		root = cmp.Or(m.Getenv("APPDATA"), filepath.Join(m.Home, "AppData", "Roaming"))
	case root == "@app" || root == "@config":
		root = xdg
	default:
		if root = m.Getenv(root[1:]); root == "" {
			return ""
		}
	}
	return filepath.Join(root, rest)
}

// A File is one configuration file of a client. It need not exist.
type File struct {
	Client  Client // zero for a file that no client is known to own
	Path    string
	Project string // the project that the file belongs to, if any
	machine Machine
}

// files returns the client's user files or project files, the preferred one first.
func (m Machine) files(c Client, project bool) []File {
	var files []File
	if project {
		for _, name := range c.project {
			files = append(files, File{c, filepath.Join(m.Project, name), m.Project, m})
		}
		return files
	}
	for _, pattern := range c.user {
		if path := m.resolve(pattern); path != "" {
			files = append(files, File{c, path, "", m})
		}
	}
	switch {
	case c.Name == "zed" && m.OS == "windows":
		slices.Reverse(files)
	case len(files) > 1 && strings.HasPrefix(c.user[1], "~"):
		files = files[:1] // a variable has moved the client's folder
	}
	return files
}

// Target returns the file in which to configure a client: the first that
// exists, or else the usual one.
func (m Machine) Target(c Client, project bool) (File, error) {
	files := m.files(c, project)
	if len(files) == 0 {
		return File{}, fmt.Errorf("%s has no configuration for one project; leave out --project", c.Name)
	}
	return files[max(0, slices.IndexFunc(files, File.exists))], nil
}

// Discover returns every client's files that exist, users' before projects'.
func (m Machine) Discover() []File {
	var found []File
	for _, project := range []bool{false, true} {
		for _, c := range all {
			for _, f := range m.files(c, project) {
				if f.exists() && !slices.ContainsFunc(found, func(g File) bool { return g.Path == f.Path }) {
					found = append(found, f)
				}
			}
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
	for _, c := range all {
		for _, f := range m.files(c, false) {
			if f.Path == path {
				return f
			}
		}
		for _, name := range c.project {
			if project, ok := strings.CutSuffix(path, filepath.FromSlash("/"+name)); ok {
				return File{c, path, project, m}
			}
		}
	}
	return File{Path: path, machine: m}
}

func (f File) exists() bool {
	_, err := os.Stat(f.Path)
	return err == nil
}
