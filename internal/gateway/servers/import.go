package servers

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/clients"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/vault"
)

// An Incoming is a server from a client's configuration.
type Incoming struct {
	Name, Client string
	Entry        config.Server
	// Quarantine marks one that was found in a repository.
	Quarantine bool
	// Connect asks for proof that Patchbay's copy works. If the copy follows
	// projects and the entry names none, it is tried in Project.
	Connect bool
	Project string
}

// Imported says what became of an incoming server.
type Imported struct {
	Name        string   `json:"name" doc:"Its name in Patchbay."`
	Outcome     string   `json:"outcome" enum:"added,merged,present,failed" doc:"It is merged with one earlier in this import, or was there before."`
	Keys        []string `json:"keys,omitempty" doc:"The credential fields that its keys went to."`
	Changed     []string `json:"changed,omitempty" doc:"The keys of the entry in Patchbay that change, so that it has this one's limits too."`
	Lacks       []string `json:"lacks,omitempty" doc:"The keys that would have to change, in an entry that stands in a file."`
	Projects    []string `json:"projects,omitempty" doc:"The only projects in which Patchbay offers it."`
	Quarantined bool     `json:"quarantined,omitempty"`
	Disabled    bool     `json:"disabled,omitempty"`
	Error       string   `json:"error,omitempty"`
	Trial       *Trial   `json:"trial,omitempty" doc:"How connecting went, if that was asked for."`
}

// IsUpdate reports whether the import changes a server that Patchbay had before.
func (i Imported) IsUpdate() bool {
	return i.Outcome == "present" && (i.Changed != nil || i.Keys != nil)
}

// Remarks says in words what the import does beside copying a client's entry.
func (i Imported) Remarks(entry config.Server) []string {
	isOffInClient := bool(entry.Disabled)
	var remarks []string
	if i.Keys != nil {
		remarks = append(remarks, "its keys go into the vault: "+strings.Join(i.Keys, ", "))
	}
	if i.Changed != nil {
		remarks = append(remarks, "Patchbay's entry gains its settings: "+strings.Join(i.Changed, ", "))
	}
	if i.Lacks != nil {
		remarks = append(remarks, "not carried over, since Patchbay never writes the file that has its entry: "+strings.Join(i.Lacks, ", "))
	}
	switch {
	case i.Disabled && isOffInClient:
		remarks = append(remarks, "disabled, as in the client")
	case i.Disabled:
		remarks = append(remarks, "disabled in Patchbay: patchbay servers enable "+i.Name)
	case isOffInClient && entry.Projects == nil:
		remarks = append(remarks, "off in this client, but on in Patchbay; to change that: patchbay servers disable "+i.Name)
	}
	if i.Quarantined {
		remarks = append(remarks, "quarantined until someone has looked at it: patchbay servers approve "+i.Name)
	}
	return remarks
}

// Import adds the servers that Patchbay does not have yet, with their keys as
// the caller's credentials, and gives those that it has any further refusals.
// With dryRun it only says what it would do.
func (r *Registry) Import(ctx context.Context, by *auth.Identity, incoming []Incoming, dryRun bool) ([]Imported, error) {
	var plan *importPlan
	var err error
	if dryRun {
		plan, err = r.planImport(ctx, by, r.fleet.Roster(), incoming)
	} else {
		// Planning under the lock keeps two imports from both adding one server.
		err = r.change(ctx, func(roster *fleet.Roster) (err error) {
			plan, err = r.planImport(ctx, by, roster, incoming)
			if err == nil {
				r.carryOut(context.WithoutCancel(ctx), by, roster, plan)
			}
			return err
		})
	}
	if err != nil {
		return nil, err
	}

	results := plan.outcomes()
	var trials sync.WaitGroup
	for i, in := range incoming {
		server := r.fleet.Roster().Get(results[i].Name)
		if in.Connect && server != nil && results[i].Error == "" && (!dryRun || results[i].Outcome == "present") {
			trials.Go(func() { results[i].Trial = r.try(ctx, by, server, in) })
		}
	}
	trials.Wait()
	return results, nil
}

// An importPlan is what an import would make of the servers.
type importPlan struct {
	// servers are those that Patchbay has and those to add, as they would be.
	// changes has what is to be done to each, at the same index.
	servers []clients.Server
	changes []serverChange
	// results has an outcome for each incoming server, and targets its index in servers.
	results []Imported
	targets []int
}

type serverChange struct {
	// existing is nil for a server to add.
	existing *fleet.Server
	hasKeys  bool // There are keys to store.
	err      error
}

// planImport settles all of the entries before any is stored, so that a server
// never runs with only one of its clients' refusals.
func (r *Registry) planImport(ctx context.Context, by *auth.Identity, roster *fleet.Roster, incoming []Incoming) (*importPlan, error) {
	plan := &importPlan{}
	for server := range roster.All() {
		if server.InProject() {
			continue // It is offered only in its workspace, and gives way to a server of its name.
		}
		loaded, err := r.credentials.Load(ctx, server.ForCredentials(), by.UserID)
		if err != nil {
			return nil, err
		}
		known := clients.Server{Name: server.Name, Entry: server.Entry, Keys: loaded.Variables()}
		known.Entry.Disabled = config.Switch(server.Disabled)
		known.Quarantined, known.Fixed = server.Quarantined, server.File != ""
		plan.servers = append(plan.servers, known)
		plan.changes = append(plan.changes, serverChange{existing: server})
	}
	for _, in := range incoming {
		plan.include(in)
	}
	for i, change := range plan.changes {
		if change.existing == nil {
			plan.changes[i].err = r.checkNewEntry(plan.servers[i].Name, plan.servers[i].Entry)
		}
	}
	return plan, nil
}

func (p *importPlan) include(in Incoming) {
	incoming := clients.Server{Name: in.Name, Entry: in.Entry, Quarantined: in.Quarantine, Client: in.Client}
	i := clients.FindSame(p.servers, incoming)
	if i < 0 {
		added := clients.NewServer(p.servers, incoming)
		added.StandsFor = []clients.Server{incoming}
		p.targets = append(p.targets, len(p.servers))
		p.servers = append(p.servers, added)
		p.changes = append(p.changes, serverChange{hasKeys: len(added.Keys) > 0})
		p.results = append(p.results, Imported{Outcome: "added", Keys: slices.Sorted(maps.Keys(added.Keys))})
		return
	}

	same, change := &p.servers[i], &p.changes[i]
	same.StandsFor = append(same.StandsFor, incoming)
	result := Imported{Outcome: "present"}
	combined := same.Combined(incoming)
	if change.existing == nil {
		result.Outcome = "merged"
		// A server that is already in use is never switched off by an import.
		combined.Disabled = combined.Disabled || in.Entry.Disabled && in.Entry.Projects == nil
	}
	if same.Fixed {
		result.Lacks = clients.Differences(same.Entry, combined)
	} else {
		result.Changed = clients.Differences(same.Entry, combined)
		same.Entry = combined
	}
	if keys := same.MissingKeys(incoming); keys != nil {
		same.Keys, change.hasKeys = keys, true
		result.Keys = slices.Sorted(maps.Keys(keys))
	}
	p.targets = append(p.targets, i)
	p.results = append(p.results, result)
}

// outcomes completes the results with how each server ended up.
func (p *importPlan) outcomes() []Imported {
	results := make([]Imported, len(p.results))
	for i, result := range p.results {
		server, err := p.servers[p.targets[i]], p.changes[p.targets[i]].err
		result.Name, result.Quarantined, result.Disabled = server.Name, server.Quarantined, bool(server.Entry.Disabled)
		result.Projects = server.Entry.Projects
		if err != nil {
			result = Imported{Name: server.Name, Outcome: "failed", Error: err.Error()}
		}
		results[i] = result
	}
	return results
}

// carryOut stores a plan, and notes in it what failed. The caller holds r.mu.
func (r *Registry) carryOut(ctx context.Context, by *auth.Identity, roster *fleet.Roster, plan *importPlan) {
	for i, server := range plan.servers {
		change := &plan.changes[i]
		switch {
		case change.err != nil:
		case change.existing == nil:
			change.err = r.addWithKeys(ctx, by, roster, server)
		default:
			change.err = r.updateImported(ctx, by, *change, server)
		}
	}
}

// addWithKeys adds a server together with its keys, or not at all. The keys are
// stored first, under an id that means nothing until the server's row has it.
func (r *Registry) addWithKeys(ctx context.Context, by *auth.Identity, roster *fleet.Roster, s clients.Server) error {
	row, err := r.newRow(by, s.Name, s.Entry, s.Quarantined)
	if err != nil {
		return err
	}
	row.ID = store.NewID("srv")
	if len(s.Keys) > 0 {
		definition := fleet.Definition{Fingerprint: fleet.Fingerprint{ID: row.ID, Name: s.Name}, Entry: s.Entry, Alias: s.Name}
		err = r.credentials.Save(ctx, definition.ForCredentials(), keyOwner(by, s.Entry), s.Keys)
	}
	if err == nil {
		err = r.insert(ctx, roster, row)
	}
	if err != nil {
		return errors.Join(err, r.vault.DeleteAllOf(ctx, row.ID))
	}
	return nil
}

func (r *Registry) updateImported(ctx context.Context, by *auth.Identity, change serverChange, s clients.Server) error {
	existing := change.existing
	s.Entry.Disabled = existing.Entry.Disabled // The row says whether it is disabled.
	if s.Entry.Hash() != existing.Entry.Hash() {
		sealed, err := r.sealEntry(s.Name, s.Entry)
		if err == nil {
			err = r.db.SetServerDefinition(ctx, existing.ID, sealed)
		}
		if err != nil {
			return err
		}
	}
	if !change.hasKeys {
		return nil
	}
	owner := keyOwner(by, s.Entry)
	defer existing.CredentialsChanged(ctx, owner)
	return r.credentials.Save(ctx, existing.ForCredentials(), owner, s.Keys)
}

// keyOwner returns whose the keys from a client's entry are: the importer's,
// unless the entry insists on one instance for everyone.
func keyOwner(by *auth.Identity, entry config.Server) string {
	if entry.Share == config.ShareGlobal {
		return vault.Everyone
	}
	return by.UserID
}
