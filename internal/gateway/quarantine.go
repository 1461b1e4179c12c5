package gateway

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/upstream"
)

// maxQuarantined keeps an agent in a loop from burying the admin.
const maxQuarantined = 100

// launch identifies what an entry runs or connects to. Its environment and
// headers count, since they can make a program run other code or send a secret.
func (d *definition) launch() string {
	e := config.Server{Command: d.entry.Command, Args: d.entry.Args, Env: d.entry.Env, Cwd: d.entry.Cwd, URL: d.entry.URL, Headers: d.entry.Headers, OAuth: d.entry.OAuth}
	return d.id + ":" + e.Hash()
}

// quarantineEdits holds back the entries that appeared or changed in a file
// outside the home, which an agent may have edited, after its first load.
func (g *Gateway) quarantineEdits(ctx context.Context, file string, definitions []definition) error {
	if !g.OutsideHome(file) {
		return nil
	}
	approved, err := g.db.ApprovedLaunches(ctx, file)
	if err != nil {
		return err
	}
	firstLoad := []string{""} // so that an empty file counts as loaded too
	for i := range definitions {
		if d := &definitions[i]; d.file != "" {
			firstLoad = append(firstLoad, d.launch())
			d.quarantined = d.quarantined || len(approved) > 0 && !slices.Contains(approved, d.launch())
		}
	}
	if len(approved) > 0 {
		return nil
	}
	return g.db.ApproveLaunches(ctx, file, firstLoad...)
}

// checkProposal refuses a server that someone who is not an admin may not add.
func (r *roster) checkProposal() error {
	waiting := 0
	for _, s := range r.servers {
		if s.quarantined && !s.inProject() {
			waiting++
		}
	}
	if waiting >= maxQuarantined {
		return fault.Exhausted.Errorf("%d servers already wait for approval; ask an admin to approve or remove them", waiting)
	}
	return nil
}

// Quarantine stops a server and hides it until it is approved.
func (g *Gateway) Quarantine(ctx context.Context, by *auth.Identity, name string) error {
	return g.manage(ctx, by, name, func(s *server) error {
		err := g.db.SetServerQuarantined(ctx, s.id, true)
		if err == nil {
			g.recordReview(by, "quarantine", s.name, "")
		}
		return err
	})
}

// Inspect runs a quarantined server just long enough to list it for its
// review. It gets no credentials, and nothing of the daemon's environment.
func (g *Gateway) Inspect(ctx context.Context, by *auth.Identity, name string) (Review, error) {
	if err := by.Require(auth.Administer); err != nil {
		return Review{}, err
	}
	s, err := g.roster.Load().find(name)
	if err != nil {
		return Review{}, err
	}
	if !s.quarantined {
		return Review{}, fault.Conflict.Errorf(`%q is not quarantined; run "patchbay tools list %[1]s"`, s.name)
	}
	g.recordReview(by, "inspect", s.name, "")
	listing, err := s.listOnce(ctx)
	if err != nil {
		return Review{}, fault.Unavailable.Errorf("cannot list the tools of %q: %w", s.name, err)
	}
	s.latest.Store(listing)
	g.changed.Broadcast()
	return g.Review(ctx, by, name)
}

func (s *server) listOnce(ctx context.Context) (*upstream.Listing, error) {
	// Many servers want a key to be set, and do not use it to list their tools.
	values := config.Values{Fields: map[string]string{}, Env: func(string) (string, bool) { return "", true }, Dir: s.dir()}
	for _, c := range s.entry.Credentials(s.alias) {
		values.Fields[c.Field] = "placeholder"
	}
	entry, err := s.entry.Expand(s.alias, values)
	if err != nil {
		return nil, err
	}
	if !filepath.IsAbs(entry.Cwd) && isDir(values.Dir) {
		entry.Cwd = filepath.Join(values.Dir, entry.Cwd)
	}
	spec := upstream.Spec{Entry: entry, Limits: s.limits, Spawn: s.gateway.host.Spawn, Transport: s.gateway.transport, Log: s.log}
	if s.inProject() {
		entry.Cwd = s.entry.Cwd
		if err := s.inWorkspace(&spec, s.hostWhere(func(*Project) bool { return true }), entry); err != nil {
			return nil, err
		}
	}
	instance := upstream.Start(spec, nil, nil, func(*upstream.State) {})
	defer func() { <-instance.Stop() }()
	state, err := instance.Await(ctx)
	if errors.Is(err, upstream.ErrUnauthorized) {
		return nil, fmt.Errorf("%w, and gets none until it is approved", err)
	} else if err != nil {
		return nil, err
	}
	return state.Listing, nil
}
