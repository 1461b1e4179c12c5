// Package clients knows where coding clients keep their MCP servers and the
// settings that bear on them. It reads those files into Patchbay's terms, and
// edits them without disturbing a byte that is not its own.
//
// Each client is described in a file of its name. Reading starts at
// [File.Entries], and changing a client's files at [File.Setup].
package clients

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/config"
)

// A Client is a coding tool that speaks MCP. Its places are patterns as
// [Machine.resolve] reads them.
type Client struct {
	Name string
	// unreadable names the settings that the client keeps where they cannot be read.
	unreadable string

	// serversKey is the member of its files that holds the servers.
	serversKey string
	// userFiles hold its servers for all projects, and projectFiles those for one.
	// Patchbay is added to the first that exists.
	userFiles, projectFiles []string
	// prefersLastFile makes that the last that exists, for a client whose files
	// have moved and whose newer versions still read the old place if they must.
	prefersLastFile bool
	// otherFiles hold servers too, but Patchbay is never added to them.
	otherFiles []string
	// entryMembers are what its entry for Patchbay needs beside the command.
	entryMembers entryMembers

	// settingsFiles may bear on a server. Later ones take precedence.
	settingsFiles []string
	// systemFolder is the ${system} of its places, where administrators put settings.
	systemFolder systemFolder
	// readSettings applies one of those files to an entry.
	readSettings func(*Entry, settingsFile) error
	// knownProjects lists the directories that a user's file has settings for.
	knownProjects func(object) []string
	// scriptedFiles, such as hooks and agents, may name a server's tools in ways
	// that cannot be rewritten. Those names start with what toolPrefix returns.
	scriptedFiles []string
	toolPrefix    func(server string) string
	// layersEntries is set if a project's entry adds to the user's of the same name.
	layersEntries bool

	// startsInProject is set if its stdio servers run in the window's project.
	startsInProject bool
	// mustNameProject reports whether a server needs the client to tell Patchbay the
	// window's folder. It is for a client that may start Patchbay somewhere else.
	mustNameProject func(*config.Server) bool
	// withholdsEnvironment is set if its servers inherit only a few basic variables.
	withholdsEnvironment bool
	variables            variableSyntax
	callTimeout          timeoutSetting

	// defersTools is set if it keeps tools' definitions from its model until the model searches for them.
	defersTools bool
	// maxTools is the most tools that Patchbay should list for it, or 0 if it has no cap.
	maxTools int
}

type systemFolder struct{ linux, darwin, windows string }

// A timeoutSetting is the member of an entry that limits how long a call takes.
type timeoutSetting struct {
	key  string
	unit time.Duration
	// standard is the least that any version of the client allows without the
	// member. It is zero if the client is patient enough as it is.
	standard time.Duration
}

var all = []Client{claudeCode, claudeDesktop, cursor, vscode, codex, gemini, windsurf, zed, opencode, copilot}

// unknownClient stands for the owner of a file that no client is known to own.
var unknownClient = Client{serversKey: "mcpServers", startsInProject: true, variables: guessedVariables}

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
	i := slices.Index(Names(), name)
	if i < 0 {
		return Client{}, fmt.Errorf("unknown client %q; choose one of %s", name, strings.Join(Names(), ", "))
	}
	return all[i], nil
}
