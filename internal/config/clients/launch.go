package clients

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/config"
)

// ProjectVariable tells `patchbay mcp` its project, where its working directory does not.
const ProjectVariable = "PATCHBAY_PROJECT"

// A Launch is how a client starts Patchbay.
type Launch struct {
	Command string
	Args    []string
	Env     map[string]string
}

// entryMembers are those of a client's entry for a local server.
type entryMembers struct {
	Type    string            `json:"type,omitempty"`
	Command string            `json:"command"`
	Args    []string          `json:"args"`
	Env     map[string]string `json:"env,omitempty"`
	Tools   []string          `json:"tools,omitempty"`
}

type opencodeEntry struct {
	Type        string            `json:"type"`
	Command     []string          `json:"command"`
	Environment map[string]string `json:"environment,omitempty"`
}

// entry returns l as the client writes a local server.
func (c Client) entry(l Launch) jsontext.Value {
	if c.Name == opencode.Name {
		return encode(opencodeEntry{Type: "local", Command: append([]string{l.Command}, l.Args...), Environment: l.Env})
	}
	members := c.entryMembers
	members.Command, members.Args, members.Env = l.Command, l.Args, l.Env
	return encode(members)
}

// startsPatchbay also knows the entry that was written for a renamed program.
func (e *Entry) startsPatchbay() bool {
	return e.Server.IsPatchbay() || e.Name == config.Self && slices.Contains(e.Server.Args, "mcp")
}

// isForWholeFile is false of the entries that ~/.claude.json has for one project.
func (e *Entry) isForWholeFile() bool { return e.path[0] != "projects" }

// addPatchbay makes the client start Patchbay. An entry that already does is
// kept with its name and options. If isInstalled says that its program is gone,
// only the program is replaced.
func (d *draft) addPatchbay(l Launch, isInstalled func(command string) bool) error {
	entries, err := d.entries()
	if err != nil {
		return err
	}
	for _, e := range entries {
		s := e.Server
		switch {
		case !e.isForWholeFile():
		case s.Command == l.Command && slices.Contains(s.Args, "mcp"), s.IsPatchbay() && isInstalled(s.Command):
			return nil
		case s.IsPatchbay():
			l.Args = plainStrings(s.Args)
			repaired := asObject(d.file.Client.entry(l))
			if valueAt(e.raw, "command").Kind() == '{' {
				return d.set(e.path, encode(repaired)) // It is in Zed's older form.
			}
			return d.set(append(e.path, "command"), repaired["command"])
		case e.Name == config.Self:
			return d.refuse(fmt.Errorf("its entry %q is not `patchbay mcp`; rename or delete that entry first", e.Name))
		}
	}
	path, _ := d.file.Client.serversIn(asObject(d.document))
	return d.set(append(path, config.Self), d.file.Client.entry(l))
}

// removePatchbay takes out every entry that starts Patchbay.
func (d *draft) removePatchbay() error {
	entries, err := d.entries()
	for _, e := range entries {
		if err == nil && e.startsPatchbay() {
			err = d.remove(e.path)
		}
	}
	return err
}
