package servers

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
)

// A Project is the servers that the repository in one running workspace declares.
type Project struct {
	fleet.Workspace
	// Repository is what approvals, pins and credentials are remembered by.
	Repository string
	// Servers are keyed by slug.
	Servers map[string]config.Server
}

const (
	// projectFilePrefix and a repository make the "file" under which that
	// repository's approvals are stored.
	projectFilePrefix = ".mcp.json of "
	// projectRowSeparator joins a server's name and its repository in the name of
	// its row. No slug has a space, so such a row is never a configured server's.
	projectRowSeparator = " of "
	// maxAliasInName leaves room, in a server's name, for a hash after it.
	maxAliasInName = 54
)

// SetProject puts a workspace's servers in force, or with none removes them.
func (r *Registry) SetProject(ctx context.Context, project Project) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case len(project.Servers) > 0:
		r.projects[project.ID] = &project
	case r.projects[project.ID] != nil:
		delete(r.projects, project.ID)
	default:
		return nil
	}
	roster := r.fleet.Roster()
	return r.reconcile(ctx, roster.Config, roster.Policy)
}

// projectDefinitions returns one definition for each different entry that the
// projects declare. Workspaces of one repository share those that are the same.
func (r *Registry) projectDefinitions(ctx context.Context, configured []fleet.Definition, limits config.Limits) ([]fleet.Definition, error) {
	var definitions []fleet.Definition
	for _, id := range slices.Sorted(maps.Keys(r.projects)) {
		project := r.projects[id]
		declared, err := r.defineProject(ctx, project, limits)
		if err != nil {
			return nil, err
		}
		for _, definition := range declared {
			same := slices.IndexFunc(definitions, func(other fleet.Definition) bool { return isSameEntry(&other, &definition) })
			if same < 0 {
				definitions = append(definitions, definition)
			} else {
				definitions[same].Workspaces[id] = &project.Workspace
			}
		}
	}
	nameProjectServers(definitions, configured, r.fleet.Roster())
	return definitions, nil
}

func isSameEntry(a, b *fleet.Definition) bool { return a.ID == b.ID && a.EntryHash == b.EntryHash }

// defineProject returns the definitions of one workspace's servers, without names.
func (r *Registry) defineProject(ctx context.Context, project *Project, limits config.Limits) ([]fleet.Definition, error) {
	file := projectFilePrefix + project.Repository
	approved, err := r.db.ApprovedLaunches(ctx, file)
	if err != nil {
		return nil, err
	}
	var definitions []fleet.Definition
	for _, name := range slices.Sorted(maps.Keys(project.Servers)) {
		entry := project.Servers[name]
		if r.isSelf(entry) {
			continue
		}
		row, err := r.db.EnsureServer(ctx, name+projectRowSeparator+project.Repository)
		if err != nil {
			return nil, err
		}
		definition := r.define(row, asDeclared(entry, limits), file, limits)
		definition.Name = ""
		definition.Alias = name
		definition.Workspaces = map[string]*fleet.Workspace{project.ID: &project.Workspace}
		definition.Quarantined = definition.Quarantined || !slices.Contains(approved, launchID(&definition))
		definitions = append(definitions, definition)
	}
	return definitions, nil
}

// asDeclared returns the part of an entry that a repository may decide. It says
// what runs, but not how far that is trusted or shared.
func asDeclared(entry config.Server, limits config.Limits) config.Server {
	return config.Server{
		Type:     entry.Type,
		Command:  entry.Command,
		Args:     entry.Args,
		Env:      entry.Env,
		Cwd:      entry.Cwd,
		URL:      entry.URL,
		Headers:  entry.Headers,
		Timeout:  min(entry.Timeout, limits.CallTimeout),
		Protocol: entry.Protocol,
		Disabled: entry.Disabled,

		OnlyTools:      entry.OnlyTools,
		HiddenTools:    entry.HiddenTools,
		ConfirmTools:   entry.ConfirmTools,
		AlwaysListed:   entry.AlwaysListed,
		ConnectTimeout: min(entry.ConnectTimeout, limits.CallTimeout),
	}
}

// nameProjectServers gives each definition a name that no other server has. One
// that is already running keeps its name, unless a configured server has taken it.
func nameProjectServers(definitions, configured []fleet.Definition, running *fleet.Roster) {
	if len(definitions) == 0 {
		return
	}
	taken := map[string]bool{config.Self: true}
	for _, definition := range configured {
		taken[definition.Name] = true
	}
	for server := range running.All() {
		for i := range definitions {
			if d := &definitions[i]; isSameEntry(d, &server.Definition) && !taken[server.Name] {
				d.Name = server.Name
				taken[d.Name] = true
			}
		}
	}
	for i := range definitions {
		if d := &definitions[i]; d.Name == "" {
			d.Name = freeName(d, taken)
			taken[d.Name] = true
		}
	}
}

// freeName returns the declared name, or else that with a hash after it.
// Another repository may have declared even that, so it tries until one is free.
func freeName(d *fleet.Definition, taken map[string]bool) string {
	stem := strings.TrimRight(textfile.Clip(d.Alias, maxAliasInName), "-")
	name := d.Alias
	for taken[name] {
		name = fmt.Sprintf("%s-%.4x", stem, sha256.Sum256([]byte(d.ID+d.EntryHash+name)))
	}
	return name
}

// ProjectKeys returns the owner's keys for one of a workspace's approved
// servers. Only that workspace's agent may be given them.
func (r *Registry) ProjectKeys(ctx context.Context, owner, workspace, name string) (map[string]string, error) {
	server := r.fleet.Roster().InWorkspace(fleet.Scope{User: owner, Workspace: workspace})[name]
	if server == nil {
		return nil, fault.NotFound.Errorf("the workspace declares no server %q", name)
	}
	if !server.MayRun() {
		return nil, fault.Forbidden.Errorf("the entry of %q is not approved, or is disabled", name)
	}
	return r.credentials.ConfirmedFields(ctx, server.ForCredentials(), owner)
}
