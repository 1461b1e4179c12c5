// Package workspace owns workspaces: their templates, their lifecycle, who may
// use them, and what passes between them and git. Drivers give them somewhere to
// run, and all work inside one is done by its agent.
package workspace

import (
	"cmp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/patchbay/patchbay/internal/store"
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
	Unconfined string         `json:"unconfined,omitempty"`
	Sandbox    *store.Sandbox `json:"sandbox,omitempty"`
	Directory  string         `json:"directory,omitempty"`
	Repo       string         `json:"repo,omitempty"`
	Ref        string         `json:"ref,omitempty"`
	Branch     string         `json:"branch,omitempty"`
	// LeftBehind describes the repository's uncommitted changes that were not brought in.
	LeftBehind string            `json:"left_behind,omitempty"`
	Parameters map[string]string `json:"parameters,omitempty"`
	Task       *store.Task       `json:"task,omitempty"`
	CreatedAt  time.Time         `json:"created_at"`
	UpdatedAt  time.Time         `json:"updated_at"`
}

func view(w store.Workspace) Workspace {
	return Workspace{
		ID: w.ID, Name: w.Name, State: w.State, CreatedAt: w.CreatedAt, UpdatedAt: w.UpdatedAt,
		Organization: w.Plan.Organization, Template: w.Plan.Template, Parameters: w.Plan.Parameters,
		Driver: specOf(w).Template.Driver, Repo: w.Plan.Repo, Ref: w.Plan.Ref, Branch: branchOf(w),
		Error: w.Status.Error, Unconfined: w.Status.Unconfined, Sandbox: w.Status.Sandbox,
		Directory: w.Status.Directory, Task: w.Status.Task, LeftBehind: w.Status.LeftBehind,
	}
}

func specOf(w store.Workspace) Spec {
	spec := Spec{ID: w.ID, Home: w.Plan.Home, SecretHash: agent.HashSecret(w.Plan.Secret)}
	_ = json.Unmarshal(w.Plan.Definition, &spec.Template) // Create wrote it. Without it, no driver is found.
	if len(spec.Template.Caches) > 0 {
		spec.CacheID = cacheID(w, spec.Template.Driver)
	}
	return spec
}

// branchOf returns a workspace's git branch. It has part of the id in it, because
// a name is unique only for one user at one time.
func branchOf(w store.Workspace) string {
	if w.Plan.Repo == "" {
		return ""
	}
	return cmp.Or(w.Plan.Branch, "patchbay/"+w.Name+"-"+strings.TrimPrefix(w.ID, "ws_")[:6])
}
