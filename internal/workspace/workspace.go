// Package workspace owns workspaces: their templates, their lifecycle, who may
// use them, and what passes between them and git. Drivers give them somewhere to
// run, and all work inside one is done by its agent.
package workspace

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/spell"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/replica"
	"github.com/patchbay/patchbay/internal/store/vault"
	"github.com/patchbay/patchbay/internal/workspace/agent"
)

// The states of a workspace. Starting, Stopping and Deleting say what is wanted,
// so a daemon that finds one finishes the job.
const (
	Starting = "starting"
	Running  = "running"
	Stopping = "stopping"
	Stopped  = "stopped"
	Failed   = "failed"
	Deleting = "deleting"
)

// A Workspace is what its owner sees of one.
type Workspace struct {
	ID           string `json:"id"`
	Name         string `json:"name"`
	Organization string `json:"organization"`
	Template     string `json:"template"`
	Driver       string `json:"driver"`
	State        string `json:"state"`
	// Error says why it failed.
	Error string `json:"error,omitempty"`
	// Unconfined says why it has no full sandbox, and is empty if it has one.
	Unconfined string            `json:"unconfined,omitempty"`
	Directory  string            `json:"directory,omitempty"`
	Repo       string            `json:"repo,omitempty"`
	Ref        string            `json:"ref,omitempty"`
	Branch     string            `json:"branch,omitempty"`
	Parameters map[string]string `json:"parameters,omitempty"`
	Task       *store.Task       `json:"task,omitempty"`
	CreatedAt  time.Time         `json:"created_at"`
	UpdatedAt  time.Time         `json:"updated_at"`
}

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

// A Service runs workspaces. Methods name one by its name or id; an empty name
// means the workspace that the caller's token is bound to.
type Service struct {
	opts  Options
	db    *store.DB
	check wake.Flag

	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	work   sync.WaitGroup

	// mu makes a change of state and the start of its job one step.
	mu   sync.Mutex
	jobs map[string]*job

	clients sync.Map // id to *agent.Client
}

// Open returns a running Service, which first takes up the transitions that the
// last daemon left unfinished.
func Open(ctx context.Context, opts Options) (*Service, error) {
	if err := os.RemoveAll(opts.Staging); err != nil {
		return nil, err
	}
	records, err := opts.DB.Workspaces(ctx, "")
	if err != nil {
		return nil, err
	}
	s := &Service{opts: opts, db: opts.DB, check: wake.NewFlag(), jobs: map[string]*job{}}
	if err := s.FileTemplates().PinFirstLoad(ctx); err != nil {
		return nil, err
	}
	if opts.Peers != nil {
		if err := s.db.Claim(ctx, homeClaim(opts.Home), time.Now().AddDate(100, 0, 0)); err != nil {
			return nil, err
		}
	}
	s.ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range records {
		if inTransition(w.State) {
			s.launch(w)
		}
	}
	s.work.Go(s.supervise)
	return s, nil
}

// Close stops the Service's own work. Workspaces keep running.
func (s *Service) Close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.work.Wait()
	s.clients.Range(func(id, _ any) bool {
		s.disconnect(id.(string))
		return true
	})
}

// Changed wakes its readers when any workspace's state or task changes.
func (s *Service) Changed() *wake.Signal { return s.db.Signal(store.TopicWorkspaces) }

// Logged wakes its readers when any workspace's log grows.
func (s *Service) Logged() *wake.Signal { return s.db.Signal(store.TopicWorkspaceLogs) }

// List returns the caller's workspaces by name.
func (s *Service) List(ctx context.Context, c *auth.Identity) ([]Workspace, error) {
	records, err := s.db.Workspaces(ctx, c.UserID)
	list := []Workspace{}
	for _, w := range records {
		if mayUse(c, w) {
			list = append(list, view(w))
		}
	}
	return list, err
}

// Get returns one of the caller's workspaces.
func (s *Service) Get(ctx context.Context, c *auth.Identity, name string) (Workspace, error) {
	w, err := s.find(ctx, c, name)
	return view(w), err
}

// mayUse admits the owner, unless their token is bound to another workspace.
func mayUse(c *auth.Identity, w store.Workspace) bool {
	return c.UserID == w.OwnerID && (c.Scope.Workspace == "" || c.Scope.Workspace == w.ID)
}

func (s *Service) find(ctx context.Context, c *auth.Identity, name string) (store.Workspace, error) {
	if name = cmp.Or(name, c.Scope.Workspace); name == "" {
		return store.Workspace{}, fault.Invalid.Errorf("workspace is required: give the name or id of one from list_workspaces")
	}
	w, err := s.db.WorkspaceOf(ctx, c.UserID, name)
	if err == nil && mayUse(c, w) {
		return w, nil
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return store.Workspace{}, err
	}
	var names []string
	list, _ := s.List(ctx, c) // only for the hint
	for _, w := range list {
		names = append(names, w.Name)
	}
	return store.Workspace{}, fault.NotFound.Errorf("workspace %q not found%s", name,
		cmp.Or(spell.Hint(name, slices.Values(names)), "; list the workspaces to see yours"))
}

func view(w store.Workspace) Workspace {
	return Workspace{
		ID: w.ID, Name: w.Name, State: w.State, CreatedAt: w.CreatedAt, UpdatedAt: w.UpdatedAt,
		Organization: w.Plan.Organization, Template: w.Plan.Template, Parameters: w.Plan.Parameters,
		Driver: specOf(w).Template.Driver, Repo: w.Plan.Repo, Ref: w.Plan.Ref, Branch: branchOf(w),
		Error: w.Status.Error, Unconfined: w.Status.Unconfined, Directory: w.Status.Directory, Task: w.Status.Task,
	}
}

func specOf(w store.Workspace) Spec {
	spec := Spec{ID: w.ID, Home: w.Plan.Home, SecretHash: agent.HashSecret(w.Plan.Secret)}
	_ = json.Unmarshal(w.Plan.Definition, &spec.Template) // Create wrote it; without it, no driver is found
	return spec
}

// branchOf has part of the id, because a name is unique only for one user at one time.
func branchOf(w store.Workspace) string {
	if w.Plan.Repo == "" {
		return ""
	}
	return "patchbay/" + w.Name + "-" + strings.TrimPrefix(w.ID, "ws_")[:6]
}

func (s *Service) driver(name string) (Driver, error) {
	if d, ok := s.opts.Drivers[name]; ok {
		return d, nil
	}
	return nil, fault.Unavailable.Errorf("this daemon has no workspace driver %q: choose another template, or see docs/deploy.md", name)
}
