package servers

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
)

// linkName is the name of the server that stands for a team's Patchbay, unless another has it.
const linkName = "team"

var errNotLinked = fault.NotFound.Errorf(`no team's Patchbay is linked; "patchbay link URL" links one`)

// Link mounts a team's Patchbay for the caller, in place of any before, and returns
// the name of the server that stands for it. Without a token, that server then
// needs an OAuth sign-in.
func (r *Registry) Link(ctx context.Context, by *auth.Identity, address, token string) (name string, err error) {
	entry, err := linkEntry(by, address, token)
	if err != nil {
		return "", err
	}
	if err := r.checkNewEntry(linkName, entry); err != nil {
		return "", err
	}
	err = r.change(ctx, func(roster *fleet.Roster) error {
		name = linkName
		before := linkIn(roster)
		for number := 2; roster.Get(name) != nil && roster.Get(name) != before; number++ {
			name = fmt.Sprintf("%s-%d", linkName, number)
		}
		row, err := r.newRow(by, name, entry, false)
		if err != nil {
			return err
		}
		if before != nil { // A new id keeps what was stored for the old address from going to the new one.
			if err := errors.Join(r.vault.DeleteAllOf(ctx, before.ID), r.db.DeleteServer(ctx, before.ID)); err != nil {
				return err
			}
		}
		if err := r.deleteLeftoverCredentials(ctx, name); err != nil {
			return err
		}
		return r.db.ReplaceServer(ctx, row)
	})
	return name, err
}

// linkEntry returns the entry of a link. The team has reviewed its own tools, so
// they are not pinned again. One connection stays open, so that changes there show at once.
func linkEntry(by *auth.Identity, address, token string) (config.Server, error) {
	origin, err := config.TeamOrigin(address)
	if err != nil {
		return config.Server{}, fault.Invalid.Errorf("%w", err)
	}
	entry := config.Server{
		URL:      origin + catalog.LinkRoute,
		Headers:  map[string]config.Text{auth.AgentHeader: "true"},
		Share:    config.ShareGlobal,
		Trust:    config.TrustAuto,
		LinkedBy: by.UserID,
	}
	if strings.Contains(token, "${") || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return entry, fault.Invalid.Errorf("the token must be one word of ASCII, as the team's Patchbay gave it")
	} else if token != "" {
		entry.Headers["Authorization"] = config.Text("Bearer " + token)
	}
	return entry, nil
}

// linkIn returns the link that was made with Link, or nil.
func linkIn(roster *fleet.Roster) *fleet.Server {
	for server := range roster.All() {
		if server.Entry.LinkedBy != "" && server.File == "" && !server.InProject() {
			return server
		}
	}
	return nil
}

// Unlink removes the link with its token, and returns the name that it had.
func (r *Registry) Unlink(ctx context.Context) (string, error) {
	link := linkIn(r.fleet.Roster())
	if link == nil {
		return "", errNotLinked
	}
	return link.Name, r.Remove(ctx, link.Name)
}
