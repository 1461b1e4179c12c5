package clients

import (
	"fmt"
	"strings"

	"github.com/patchbay/patchbay/internal/config"
)

// Summary says what an entry has carried over that its command line or URL does
// not show, and how to undo the choices that were made for it. The server is
// called name in Patchbay.
func (e *Entry) Summary(name string) []string {
	s := e.Server
	var lines []string
	list := func(label string, items []string) {
		if len(items) > 0 {
			lines = append(lines, label+": "+strings.Join(items, ", "))
		}
	}
	list("only in", s.Projects)
	list("off in", s.ExceptProjects)
	list("only these tools", s.OnlyTools)
	if s.OnlyTools != nil && len(s.OnlyTools) == 0 {
		lines = append(lines, "none of its tools is offered")
	}
	list("hidden tools", s.HiddenTools)
	list("tools that the client asks about", s.ConfirmTools)
	if s.EnvFile != "" {
		lines = append(lines, "reads variables from "+s.EnvFile)
	}
	variables, _ := EnvironmentVariables(e.Name, s)
	list("takes from the daemon's environment", variables)

	const advice = "; to share it more widely: patchbay servers edit %s --share %s"
	switch s.Share {
	case config.ShareSession:
		lines = append(lines, fmt.Sprintf("runs once for each window"+advice, name, config.ShareProject))
	case config.ShareProject:
		lines = append(lines, fmt.Sprintf("runs once for each project, in its folder"+advice, name, config.ShareUser))
	}
	return lines
}

// Caveats say what no import can carry over from the clients that some entries come from.
func Caveats(entries []Entry) []string {
	var caveats, inheriting []string
	for _, e := range entries {
		c := e.File.Client
		if c.unreadable != "" {
			caveats = appendNew(caveats, fmt.Sprintf("Not carried over from %s, which has them in no file that can be read: %s.", c.Name, c.unreadable))
		}
		if c.Name != "" && !c.withholdsEnvironment && e.Server.Command != "" && !e.startsPatchbay() {
			inheriting = appendNew(inheriting, c.Name)
		}
	}
	if inheriting != nil {
		const caveat = `Not carried over from %s: the rest of the environment that its commands inherited. ` +
			`If one needs a variable such as AWS_PROFILE, add that to its "env".`
		caveats = append(caveats, fmt.Sprintf(caveat, strings.Join(inheriting, ", ")))
	}
	return caveats
}
