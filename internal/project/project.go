// Package project serves a project's context to callers, wherever the project
// is, and runs the MCP servers that a workspace's repository declares.
package project

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/agent"
	"github.com/patchbay/patchbay/internal/workspace/sources"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// A Context is the instructions, skills and servers of one project.
type Context interface {
	Sources(ctx context.Context) ([]sources.Source, error)
	Add(ctx context.Context, path string) (sources.Source, error)
	Remove(ctx context.Context, path string) error
	// Snapshot returns the latest, or with resync reads everything again.
	Snapshot(ctx context.Context, resync bool) (*sources.Snapshot, error)
	// Read is sources.Snapshot.Read.
	Read(ctx context.Context, q sources.Query) (sources.Document, error)
}

// A Service finds callers' projects. Run must be running for their servers to.
type Service struct {
	Gateway    *gateway.Gateway
	Registry   *servers.Registry
	Workspaces *workspace.Service
	// Home is the daemon's.
	Home string
}

// Open returns the context of one of the caller's workspaces. Without a name it
// is the workspace that the caller is bound to, or else their local project.
func (s *Service) Open(ctx context.Context, c *gateway.Caller, name string) (Context, error) {
	if name == "" && c.Scope.Workspace == "" {
		if c.Project == "" {
			return nil, fault.Invalid.Errorf("name a workspace: only `patchbay mcp` on the daemon's own machine has a project without one")
		}
		tracker, err := OpenTracker(c.Project, s.Home)
		return Local{Tracker: tracker}, err
	}
	client, err := s.Workspaces.Agents.Client(ctx, c.Identity, name)
	return Remote{Agent: client, Explain: s.Workspaces.Agents.Error}, err
}

// Servers describes every server that a caller inside a workspace has: the
// configured ones, and the project's own.
func (s *Service) Servers(ctx context.Context, c *gateway.Caller, name string) ([]gateway.Status, error) {
	w, err := s.Workspaces.Records.Get(ctx, c.Identity, name)
	if err != nil {
		return nil, err
	}
	inside := c.AsAgent()
	inside.Scope.Workspace = w.ID
	return s.Gateway.View(&gateway.Caller{Identity: inside}).Statuses(), nil
}

// OpenTracker reads a directory of this machine. Its added sources and version
// are kept in Patchbay's home, if there is one, and so out of its repository.
func OpenTracker(dir, home string) (*sources.Tracker, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	opts := sources.Options{Dir: dir}
	opts.Home, _ = os.UserHomeDir() // A service account may have none.
	if resolved, err := filepath.EvalSymlinks(dir); err == nil && home != "" {
		opts.State = filepath.Join(home, "context", fmt.Sprintf("%.8x", sha256.Sum256([]byte(resolved))))
	}
	return sources.Open(opts)
}

// Local is the Context of a directory of this machine.
type Local struct{ Tracker *sources.Tracker }

// Sources implements Context.
func (l Local) Sources(context.Context) ([]sources.Source, error) { return l.Tracker.Sources(), nil }

// Add implements Context.
func (l Local) Add(_ context.Context, path string) (sources.Source, error) {
	return l.Tracker.Add(path)
}

// Remove implements Context.
func (l Local) Remove(_ context.Context, path string) error { return l.Tracker.Remove(path) }

// Snapshot implements Context.
func (l Local) Snapshot(_ context.Context, resync bool) (*sources.Snapshot, error) {
	if resync {
		return l.Tracker.Resync(), nil
	}
	return l.Tracker.Snapshot(), nil
}

// Read implements Context.
func (l Local) Read(_ context.Context, q sources.Query) (sources.Document, error) {
	return l.Tracker.Snapshot().Read(q)
}

// Remote is the Context that an agent serves.
type Remote struct {
	Agent *agent.Client
	// Explain turns the error of an RPC, or nil, into one for the caller.
	Explain func(error) error
}

func source(s *agentv1.ContextSource) sources.Source {
	return sources.Source{Path: s.GetPath(), Builtin: s.GetBuiltin()}
}

// Sources implements Context.
func (r Remote) Sources(ctx context.Context) (list []sources.Source, err error) {
	res, err := r.Agent.ContextSources(ctx, &agentv1.ContextSourcesRequest{})
	for _, s := range res.GetSources() {
		list = append(list, source(s))
	}
	return list, r.Explain(err)
}

// Add implements Context.
func (r Remote) Add(ctx context.Context, path string) (sources.Source, error) {
	res, err := r.Agent.AddContextSource(ctx, &agentv1.AddContextSourceRequest{Path: path})
	return source(res.GetSource()), r.Explain(err)
}

// Remove implements Context.
func (r Remote) Remove(ctx context.Context, path string) error {
	_, err := r.Agent.RemoveContextSource(ctx, &agentv1.RemoveContextSourceRequest{Path: path})
	return r.Explain(err)
}

// Snapshot implements Context.
func (r Remote) Snapshot(ctx context.Context, resync bool) (*sources.Snapshot, error) {
	if resync {
		res, err := r.Agent.ResyncContext(ctx, &agentv1.ResyncContextRequest{})
		return agent.SnapshotFromProto(res.GetSnapshot()), r.Explain(err)
	}
	res, err := r.Agent.GetContextSnapshot(ctx, &agentv1.GetContextSnapshotRequest{})
	return agent.SnapshotFromProto(res.GetSnapshot()), r.Explain(err)
}

// Read implements Context.
func (r Remote) Read(ctx context.Context, q sources.Query) (sources.Document, error) {
	res, err := r.Agent.ReadContext(ctx, &agentv1.ReadContextRequest{Name: q.Name, File: q.File, Offset: q.Offset})
	return sources.Document{
		Path: res.GetPath(), Content: res.GetContent(), Files: res.GetFiles(), NextOffset: res.GetNextOffset(), Manual: res.GetManual(),
	}, r.Explain(err)
}
