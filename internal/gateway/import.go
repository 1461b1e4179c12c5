package gateway

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/clients"
)

// An Incoming is a server from a client's configuration.
type Incoming struct {
	Name, Client string
	Entry        config.Server
	// Quarantine marks one that was found in a repository.
	Quarantine bool
}

// Imported says what became of an incoming server.
type Imported struct {
	Name        string   `json:"name" doc:"Its name in Patchbay."`
	Outcome     string   `json:"outcome" enum:"added,merged,present,failed" doc:"It is merged with an earlier one of this import, or was present before."`
	Keys        []string `json:"keys,omitempty" doc:"The credential fields that its keys went to."`
	Quarantined bool     `json:"quarantined,omitempty"`
	Disabled    bool     `json:"disabled,omitempty"`
	Error       string   `json:"error,omitempty"`
}

// Import adds the servers that Patchbay does not have yet, with their keys as
// the caller's credentials. With dryRun it only says what it would do.
func (g *Gateway) Import(ctx context.Context, by *auth.Identity, incoming []Incoming, dryRun bool) ([]Imported, error) {
	if err := by.Require(auth.Administer); err != nil {
		return nil, err
	}
	var known []clients.Server
	outcomes := map[string]Imported{}
	servers := g.roster.Load().servers
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		s := servers[name]
		keys, err := g.keysOf(ctx, by, s)
		if err != nil {
			return nil, err
		}
		known = append(known, clients.Server{Name: name, Entry: s.entry, Keys: keys})
		outcomes[name] = Imported{Name: name, Outcome: "present", Quarantined: s.quarantined, Disabled: s.disabled}
	}
	results := make([]Imported, len(incoming))
	for i, in := range incoming {
		s, isNew := clients.Place(known, in.Name, in.Client, in.Entry)
		if !isNew {
			results[i] = outcomes[s.Name]
			continue
		}
		results[i] = Imported{Name: s.Name, Outcome: "added", Keys: slices.Sorted(maps.Keys(s.Keys)), Quarantined: in.Quarantine, Disabled: bool(s.Entry.Disabled)}
		if !dryRun {
			if err := g.adopt(ctx, by, s, in.Quarantine); err != nil {
				results[i] = Imported{Name: s.Name, Outcome: "failed", Error: err.Error()}
				continue
			}
		}
		known, outcomes[s.Name] = append(known, s), Imported{Name: s.Name, Outcome: "merged"}
	}
	return results, nil
}

// keysOf returns the values of the fields that a server's entry uses, as the
// caller would fill them.
func (g *Gateway) keysOf(ctx context.Context, by *auth.Identity, s *server) (map[string]string, error) {
	record, err := g.vault.Resolve(ctx, s.key(by.UserID))
	keys := map[string]string{}
	for field, value := range record.Fields {
		keys[config.VariableName(field)] = value
	}
	return keys, err
}

// adopt adds a server together with its keys, or not at all.
func (g *Gateway) adopt(ctx context.Context, by *auth.Identity, s clients.Server, quarantined bool) error {
	if _, err := g.addServer(ctx, by, s.Name, s.Entry, quarantined); err != nil || len(s.Keys) == 0 {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if err := g.Connect(ctx, by, Account{Server: s.Name, Shared: s.Entry.Share == config.ShareGlobal}, s.Keys); err != nil {
		return errors.Join(err, g.RemoveServer(ctx, by, s.Name))
	}
	return nil
}
