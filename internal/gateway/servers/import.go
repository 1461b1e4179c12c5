package servers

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
func (r *Registry) Import(ctx context.Context, by *auth.Identity, incoming []Incoming, dryRun bool) ([]Imported, error) {
	var known []clients.Server
	outcomeIfRepeated := map[string]Imported{}
	for server := range r.fleet.Roster().All() {
		loaded, err := r.credentials.Load(ctx, server.ForCredentials(), by.UserID)
		if err != nil {
			return nil, err
		}
		known = append(known, clients.Server{Name: server.Name, Entry: server.Entry, Keys: loaded.Variables()})
		outcomeIfRepeated[server.Name] = Imported{Name: server.Name, Outcome: "present", Quarantined: server.Quarantined, Disabled: server.Disabled}
	}

	results := make([]Imported, len(incoming))
	for i, in := range incoming {
		placed, isNew := clients.Place(known, in.Name, in.Client, in.Entry)
		if !isNew {
			results[i] = outcomeIfRepeated[placed.Name]
			continue
		}
		if !dryRun {
			if err := r.addWithKeys(ctx, by, placed, in.Quarantine); err != nil {
				results[i] = Imported{Name: placed.Name, Outcome: "failed", Error: err.Error()}
				continue
			}
		}
		results[i] = Imported{
			Name:        placed.Name,
			Outcome:     "added",
			Keys:        slices.Sorted(maps.Keys(placed.Keys)),
			Quarantined: in.Quarantine,
			Disabled:    bool(placed.Entry.Disabled),
		}
		known = append(known, placed)
		outcomeIfRepeated[placed.Name] = Imported{Name: placed.Name, Outcome: "merged"}
	}
	return results, nil
}

// addWithKeys adds a server together with its keys, or not at all.
func (r *Registry) addWithKeys(ctx context.Context, by *auth.Identity, s clients.Server, quarantined bool) error {
	_, err := r.add(ctx, by, s.Name, s.Entry, quarantined)
	if err != nil || len(s.Keys) == 0 {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	accounts := Accounts{Registry: r}
	if err := accounts.Save(ctx, by, Account{Server: s.Name, Shared: s.Entry.Share == config.ShareGlobal}, s.Keys); err != nil {
		return errors.Join(err, r.Remove(ctx, s.Name))
	}
	return nil
}
