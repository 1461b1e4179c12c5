package project

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/agent"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

const (
	// maxServers keeps one repository from burying the admin in reviews.
	maxServers = 32
	settleTime = 20 * time.Millisecond
	retryEvery = time.Second
)

// Run keeps the servers of every running workspace in the registry, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var followers sync.WaitGroup
	defer followers.Wait()
	// stops has, for each workspace that is followed, the function that stops its follower and waits for it.
	stops := map[workspace.Host]func(){}
	for range s.Workspaces.Records.Changed().Changes(ctx, settleTime) {
		hosts, ok := s.runningWorkspaces(ctx)
		if !ok {
			return
		}
		for host, stop := range stops {
			if !slices.Contains(hosts, host) {
				stop()
				delete(stops, host)
			}
		}
		for _, host := range hosts {
			if stops[host] != nil {
				continue
			}
			ctx, cancel := context.WithCancel(ctx)
			done := make(chan struct{})
			stops[host] = func() {
				cancel()
				<-done
			}
			followers.Go(func() {
				defer close(done)
				s.follow(ctx, host)
			})
		}
		err := s.Registry.PruneProjects(ctx, servers.Repositories{InUse: s.Workspaces.Hosts.Repositories, CanReturn: workspace.IsCloned})
		if err != nil && ctx.Err() == nil {
			slog.Warn("cannot forget the servers of past workspaces", "error", err)
		}
	}
}

// runningWorkspaces asks until the database answers. It reports false if ctx ends first.
func (s *Service) runningWorkspaces(ctx context.Context) ([]workspace.Host, bool) {
	for {
		hosts, err := s.Workspaces.Hosts.List(ctx)
		if err == nil {
			return hosts, true
		}
		if !wake.Sleep(ctx, retryEvery) {
			return nil, false
		}
	}
}

// follow keeps a workspace's servers in the registry, and tries again after any
// failure, until ctx ends.
func (s *Service) follow(ctx context.Context, host workspace.Host) {
	transport := s.transport(host)
	defer transport.CloseIdleConnections()
	for {
		err := s.syncServers(ctx, host, transport)
		if ctx.Err() == nil {
			slog.Debug("lost track of a workspace's servers", "workspace", host.ID, "error", err)
		}
		if !wake.Sleep(ctx, retryEvery) {
			break
		}
	}
	s.Gateway.Fleet.EndWorkspace(host.ID)
	// Even if this fails, the registry has forgotten them for its next change.
	if err := s.Registry.SetProject(context.WithoutCancel(ctx), servers.Project{Workspace: fleet.Workspace{ID: host.ID}}); err != nil {
		slog.Warn("cannot stop a workspace's servers", "workspace", host.ID, "error", err)
	}
}

// syncServers passes what the workspace's agent declares to the registry, and the
// servers' states back to the agent, until either fails.
func (s *Service) syncServers(ctx context.Context, host workspace.Host, transport http.RoundTripper) error {
	var reporter sync.WaitGroup
	defer reporter.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	client, err := s.Workspaces.Hosts.Agent(ctx, host)
	if err != nil {
		return err
	}
	stream, err := client.WatchDeclaredServers(ctx, &agentv1.WatchDeclaredServersRequest{})
	if err != nil {
		return err
	}
	defer stream.Close()

	stopReporting := func() {}
	everDeclared := false
	for stream.Receive() {
		stopReporting()
		reporter.Wait()
		declared := stream.Msg().Servers
		entries, refused := parseDeclared(declared)
		project := servers.Project{
			Workspace:  fleet.Workspace{ID: host.ID, Owner: host.OwnerID, Directory: host.Directory, Spawn: s.spawner(host), Transport: transport},
			Repository: host.Repository,
			Servers:    entries,
		}
		if err := s.Registry.SetProject(ctx, project); err != nil {
			return err
		}
		everDeclared = everDeclared || len(declared) > 0
		if !everDeclared {
			continue // There is nothing to report, and nothing to take back.
		}
		reporting, stop := context.WithCancel(ctx)
		stopReporting = stop
		reporter.Go(func() {
			err := s.reportStates(reporting, host, client, declared, refused)
			if err != nil && reporting.Err() == nil {
				cancel()
			}
		})
	}
	return stream.Err()
}

// parseDeclared returns the entries that can run, by slug, and why the others cannot.
func parseDeclared(declared []*agentv1.DeclaredServer) (entries map[string]config.Server, refused map[string]error) {
	entries, refused = map[string]config.Server{}, map[string]error{}
	for _, server := range declared {
		slug, badName := config.Slug(server.Name)
		entry, badEntry := config.ParseServer([]byte(server.Entry))
		err := cmp.Or(badName, badEntry, entry.Check())
		_, isTaken := entries[slug]
		switch {
		case err != nil:
			refused[server.Name] = err
		case slug == config.Self || entry.IsPatchbay(): // It is the gateway itself.
		case isTaken:
			refused[server.Name] = fmt.Errorf("another name also becomes %q", slug)
		case len(entries) == maxServers:
			refused[server.Name] = fmt.Errorf("a project can have at most %d servers", maxServers)
		default:
			entries[slug] = entry
		}
	}
	return entries, refused
}

// reportStates tells the agent how its servers are, whenever that changes.
func (s *Service) reportStates(
	ctx context.Context, host workspace.Host, client *agent.Client, declared []*agentv1.DeclaredServer, refused map[string]error,
) error {
	var lastSent *agentv1.ReportServersRequest
	for range s.Gateway.Changed().Changes(ctx, settleTime) {
		running := s.Gateway.ProjectServers(host.OwnerID, host.ID)
		request := &agentv1.ReportServersRequest{Servers: map[string]*agentv1.ServerReport{}}
		for _, server := range declared {
			slug, _ := config.Slug(server.Name) // One without a slug has been refused.
			if err := refused[server.Name]; err != nil {
				request.Servers[server.Name] = &agentv1.ServerReport{Error: err.Error()}
			} else if running[slug] != nil {
				request.Servers[server.Name] = reportOf(running[slug])
			}
		}
		if proto.Equal(request, lastSent) {
			continue
		}
		if _, err := client.ReportServers(ctx, request); err != nil {
			return err
		}
		lastSent = request
	}
	return nil
}

func reportOf(server *catalog.Server) *agentv1.ServerReport {
	// Protocol buffers refuse a string that is not UTF-8, and a server may send one.
	valid := func(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
	report := &agentv1.ServerReport{}
	if server.State != catalog.Ready && server.State != catalog.Connecting {
		health := server.Health()
		report.Error = valid(strings.TrimSpace(health.Summary + "\n" + health.Action))
	}
	for _, tool := range server.Offer.All(catalog.Tool) {
		report.Tools = append(report.Tools, &agentv1.ContextTool{
			Name:        valid(tool.Name),
			Description: valid(tool.Description()),
			InputSchema: valid(string(wire.Get(tool.Raw, "inputSchema"))),
		})
	}
	return report
}
