// Package tray shows a daemon's state in the desktop's status area.
package tray

import (
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// A State is all that the tray shows.
type State struct {
	// Problem says why the daemon cannot be followed. The rest is then empty.
	Problem string
	Servers []gateway.Status
	// Reviews counts the servers, settings and calls that wait for approval.
	Reviews int
}

// A Daemon is what the tray shows and acts on.
type Daemon interface {
	// States yields the state after each change, until ctx ends.
	States(ctx context.Context) iter.Seq[State]
	// Change does one of enable, disable and restart to a server.
	Change(ctx context.Context, server, verb string) error
	// Open shows a page of the dashboard, signed in.
	Open(ctx context.Context, path string) error
}

// health sums a state up. Its level is empty while the daemon is out of reach.
func (s State) health() (catalog.Level, string) {
	level, troubled := catalog.Healthy, 0
	for _, server := range s.Servers {
		if server.Health.Level != catalog.Healthy {
			troubled++
			if level != catalog.Unhealthy {
				level = server.Health.Level
			}
		}
	}
	switch {
	case s.Problem != "":
		return "", s.Problem
	case troubled > 0:
		return level, english.Plural(troubled, "server needs", "servers need") + " attention"
	case s.Reviews > 0:
		return catalog.Degraded, "Waiting for your review"
	case len(s.Servers) == 0:
		return level, "No servers yet"
	}
	return level, "All servers are healthy"
}

func label(s gateway.Status) string {
	text := s.Name + ": " + english.Plural(s.ToolCount, "tool", "")
	if s.State == catalog.Ready {
		return text
	}
	return fmt.Sprintf("%s (%s)", text, strings.ReplaceAll(string(s.State), "_", " "))
}
