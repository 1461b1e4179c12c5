package workspace

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/replica"
	"github.com/patchbay/patchbay/internal/store/vault"
)

// Options are what a Service depends on.
type Options struct {
	DB    *store.DB
	Auth  *auth.Service
	Vault *vault.Vault
	// Home is the id of this daemon's home, and Peers are the other replicas, or nil.
	Home  string
	Peers *replica.Peers
	// Drivers are keyed by the names in config.Drivers.
	Drivers map[string]Driver
	// Config returns the current configuration.
	Config func() *config.Config
	// ReviewTemplates says that agents can edit the configuration file, so that a
	// template that appears or changes after its first load waits for approval.
	ReviewTemplates bool
	// Staging is a private directory for clones on their way in or out. Open empties it.
	Staging string
	// CheckEvery is how often to look for idle and dead workspaces: 15 seconds by default.
	CheckEvery time.Duration
}

// A Service holds the parts that run workspaces, each of which does one job.
// Their methods take a workspace's name or id. An empty name means the
// workspace that the caller's token is bound to.
type Service struct {
	Records   *Records
	Templates *Templates
	Lifecycle *Lifecycle
	Commands  *Commands
	Files     *Files
	Git       *Git
	Agents    *Agents
	Hosts     *Hosts
	Drivers   *Drivers

	jobs *jobs
}

// Open returns a running Service, which first takes up the transitions that the
// last daemon left unfinished.
func Open(ctx context.Context, opts Options) (*Service, error) {
	if err := os.RemoveAll(opts.Staging); err != nil {
		return nil, err
	}
	db := opts.DB
	existing, err := db.Workspaces(ctx, "")
	if err != nil {
		return nil, err
	}
	templates := &Templates{db: db, config: opts.Config, review: opts.ReviewTemplates}
	if err := templates.FromFile().PinFirstLoad(ctx); err != nil {
		return nil, err
	}
	if opts.Peers != nil {
		if err := db.Claim(ctx, homeClaim(opts.Home), time.Now().AddDate(100, 0, 0)); err != nil {
			return nil, err
		}
	}

	lifetime, cancel := context.WithCancel(context.WithoutCancel(ctx))
	drivers := &Drivers{ctx: lifetime, db: db, vault: opts.Vault, peers: opts.Peers, home: opts.Home, byName: opts.Drivers}
	records := &Records{db: db, drivers: drivers}
	agents := &Agents{records: records, drivers: drivers, lostContact: wake.NewFlag()}
	git := &Git{db: db, vault: opts.Vault, staging: opts.Staging, records: records, agents: agents}
	jobs := &jobs{
		db: db, auth: opts.Auth, records: records, drivers: drivers, agents: agents, git: git,
		ctx: lifetime, cancel: cancel, latest: map[string]*job{},
	}
	supervisor := &supervisor{db: db, records: records, agents: agents, jobs: jobs, interval: cmp.Or(opts.CheckEvery, 15*time.Second)}
	jobs.resume(existing)
	jobs.work.Go(func() { supervisor.run(lifetime) })
	return &Service{
		Records:   records,
		Templates: templates,
		Lifecycle: &Lifecycle{
			db: db, config: opts.Config, home: opts.Home,
			records: records, templates: templates, drivers: drivers, git: git, jobs: jobs, supervisor: supervisor,
		},
		Commands: &Commands{records: records, agents: agents},
		Files:    &Files{agents: agents},
		Git:      git,
		Agents:   agents,
		Hosts:    &Hosts{db: db, agents: agents},
		Drivers:  drivers,
		jobs:     jobs,
	}, nil
}

// Close stops the Service's own work. Workspaces keep running.
func (s *Service) Close() {
	s.jobs.close()
	s.Agents.disconnectUnless(func(string) bool { return false })
}
