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

// persistent is how many failed attempts turn a hiccup into an outage.
const persistent = 3

// Health explains the server's state, and what to do about it.
func (s *Server) Health() Health {
	switch s.State {
	case Disabled:
		if s.disabledInFile() {
			return Health{Healthy, "Disabled", "Enable it in " + s.File}
		}
		return Health{Healthy, "Disabled", "Run: patchbay servers enable " + s.Handle}
	case Quarantined:
		return Health{Degraded, "Quarantined until an admin approves it", s.ReviewAction()}
	case Connecting:
		return Health{Degraded, "Connecting", ""}
	case NeedsAuth:
		return Health{Degraded, sentence(s.Err), cmp.Or(s.Cure, "Check the credentials in "+s.origin())}
	case Reconnecting:
		if s.Failures < persistent {
			return Health{Degraded, "Reconnecting: " + s.Err.Error(), ""}
		}
		return Health{Unhealthy, "Cannot reconnect: " + s.Err.Error(), s.cure()}
	case Failed:
		return Health{Unhealthy, sentence(s.Err), s.cure()}
	}
	if len(s.Offer.Held) > 0 {
		return s.heldHealth()
	}
	summary := "Connected"
	if s.State == Idle {
		summary = "Starts on its next call"
	}
	if warnings := s.Offer.Listing.Warnings; len(warnings) > 0 {
		return Health{Degraded, fmt.Sprintf("%s, with %s: %s", summary, english.Plural(len(warnings), "warning", ""), warnings[0]),
			"Run: patchbay servers logs " + s.Handle}
	}
	return Health{Healthy, summary, ""}
}

// NeedsEditing reports whether the action in the server's health is a change to
// its entry or its machine. Any other is a command, which a button can stand for.
func (s *Server) NeedsEditing() bool {
	switch s.State {
	case Disabled:
		return s.disabledInFile()
	case NeedsAuth:
		return s.Cure == ""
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

func (s *Server) cure() string {
	switch {
	case errors.Is(s.Err, exec.ErrNotFound), errors.Is(s.Err, fs.ErrNotExist):
		return `Install the program, or correct "command" in ` + s.origin()
	case errors.Is(s.Err, upstream.ErrNoDirectory):
		return `Create it, or correct "cwd" in ` + s.origin()
	case s.Failures == 0:
		return "Correct " + s.origin()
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
