package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/patchbay/patchbay/internal/upstream"
)

// A Level says how much attention a server needs.
type Level string

// The levels.
const (
	Healthy   Level = "healthy"
	Degraded  Level = "degraded"
	Unhealthy Level = "unhealthy"
)

// Health is a server's state in words.
type Health struct {
	Level   Level  `json:"level" enum:"healthy,degraded,unhealthy"`
	Summary string `json:"summary"`
	Action  string `json:"action" doc:"The next thing to do, or empty."`
}

// outageAfter is how many failed attempts to reconnect make a server unhealthy.
const outageAfter = 3

// Health explains the server's state, and what to do about it.
func (s *Server) Health() Health {
	switch s.State {
	case Disabled:
		if s.disabledInFile() {
			return Health{Level: Healthy, Summary: "Disabled", Action: "Enable it in " + s.File}
		}
		return Health{Level: Healthy, Summary: "Disabled", Action: "Run: patchbay servers enable " + s.Handle}
	case Quarantined:
		return Health{Level: Degraded, Summary: "Quarantined until an admin approves it", Action: s.ReviewAction()}
	case Connecting:
		return Health{Level: Degraded, Summary: "Connecting"}
	case NeedsAuth:
		if s.IsLink() {
			return Health{Level: Degraded, Summary: "Not signed in to the team's Patchbay", Action: "Run: patchbay link " + s.LinkAddress()}
		}
		return Health{Level: Degraded, Summary: sentence(s.Err), Action: cmp.Or(s.CredentialsAdvice, "Check the credentials in "+s.origin())}
	case Reconnecting:
		if s.Failures < outageAfter {
			return Health{Level: Degraded, Summary: "Reconnecting: " + s.Err.Error()}
		}
		return Health{Level: Unhealthy, Summary: "Cannot reconnect: " + s.Err.Error(), Action: s.failureAdvice()}
	case Failed:
		return Health{Level: Unhealthy, Summary: sentence(s.Err), Action: s.failureAdvice()}
	}
	if len(s.Offer.Held) > 0 {
		return s.heldHealth()
	}
	summary := "Connected"
	if s.State == Idle {
		summary = "Starts on its next call"
	}
	if warnings := s.Offer.Listing.Warnings; len(warnings) > 0 {
		summary = fmt.Sprintf("%s, with %s: %s", summary, english.Plural(len(warnings), "warning", ""), warnings[0])
		return Health{Level: Degraded, Summary: summary, Action: "Run: patchbay servers logs " + s.Handle}
	}
	return Health{Level: Healthy, Summary: summary}
}

// NeedsEditing reports whether the action in the server's health is a change to
// its entry or its machine. Any other is a command, which a button can stand for.
func (s *Server) NeedsEditing() bool {
	switch s.State {
	case Disabled:
		return s.disabledInFile()
	case NeedsAuth:
		return s.CredentialsAdvice == ""
	}
	return s.State == Failed || s.State == Reconnecting
}

func (s *Server) disabledInFile() bool { return bool(s.Entry.Disabled) && s.File != "" }

func (s *Server) origin() string {
	if s.File == "" {
		return "its entry"
	}
	return s.File
}

// failureAdvice says what to do about a server that cannot be started or reached.
func (s *Server) failureAdvice() string {
	switch {
	case errors.Is(s.Err, exec.ErrNotFound), errors.Is(s.Err, fs.ErrNotExist):
		return `Install the program, or correct "command" in ` + s.origin()
	case errors.Is(s.Err, upstream.ErrNoDirectory):
		return `Create it, or correct "cwd" in ` + s.origin()
	case s.Failures == 0:
		return "Correct " + s.origin()
	case s.IsLink():
		return "Check that this machine can reach " + s.LinkAddress()
	case s.Entry.URL != "":
		return `Check that the server is running, and that "url" in ` + s.origin() + " is right"
	}
	return fmt.Sprintf(`Check "args" and "env" in %s; for its full output run: patchbay servers logs %s`, s.origin(), s.Handle)
}

func sentence(err error) string {
	text := err.Error()
	if text == "" || text[0] < 'a' || text[0] > 'z' {
		return text
	}
	return strings.ToUpper(text[:1]) + text[1:]
}
