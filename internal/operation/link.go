package operation

import (
	"context"
	"strings"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/gateway"
)

// A NewLink is a team's Patchbay to mount in this one.
type NewLink struct {
	URL   string `json:"url" example:"https://patchbay.example.com"`
	Token string `json:"token,omitempty" doc:"A token of yours there. Without one, sign in to the new server with OAuth, as shared."`
}

// Link has the operations on the link to a team's Patchbay, which is otherwise a server like any other.
type Link struct {
	Set Op[NewLink, gateway.Status]
	// Remove gives the name that the link's server had.
	Remove Op[None, string]
}

func declareLink(s *Set) (ops Link) {
	registry := s.services.Registry
	ops.Set = declare(s, Spec{Name: "link a team's Patchbay", Right: access.Administer},
		func(ctx context.Context, c Caller, in NewLink) (gateway.Status, error) {
			name, err := registry.Link(ctx, c.Identity, in.URL, strings.TrimSpace(in.Token))
			if err != nil {
				return gateway.Status{}, err
			}
			return s.statusAfterChange(ctx, c, name)
		})
	ops.Remove = declare(s, Spec{Name: "unlink a team's Patchbay", Right: access.Administer},
		func(ctx context.Context, _ Caller, _ None) (string, error) { return registry.Unlink(ctx) })
	logAs(s, &ops.Set, "servers/link", func(in NewLink, status gateway.Status) change { return change{server: status.Name, detail: in.URL} })
	logAs(s, &ops.Remove, "servers/unlink", func(_ None, name string) change { return change{server: name} })
	return ops
}
