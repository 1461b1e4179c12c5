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

// Run follows every running workspace until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	following := map[workspace.Host]func(){}
	for range s.Workspaces.Records.Changed().Changes(ctx, settleTime) {
		hosts, err := s.Workspaces.Hosts.List(ctx)
		for err != nil {
			if !wake.Sleep(ctx, retryEvery) {
				return
			}
			hosts, err = s.Workspaces.Hosts.List(ctx)
		}
		for h, stop := range following {
			if !slices.Contains(hosts, h) {
				stop()
				delete(following, h)
			}
		}
		for _, h := range hosts {
			if following[h] == nil {
				ctx, cancel := context.WithCancel(ctx)
				done := make(chan struct{})
				following[h] = func() { cancel(); <-done }
				wg.Go(func() { defer close(done); s.follow(ctx, h) })
			}
		}
		if err := s.Registry.PruneProjects(ctx, servers.Repositories{InUse: s.Workspaces.Hosts.Repositories, CanReturn: workspace.IsCloned}); err != nil && ctx.Err() == nil {
			slog.Warn("cannot forget the servers of past workspaces", "error", err)
		}
	}
}

// follow keeps a workspace's servers in the gateway, and tries again after any
// failure, until ctx ends.
func (s *Service) follow(ctx context.Context, h workspace.Host) {
	transport := s.transport(h)
	defer transport.CloseIdleConnections()
	for {
		if err := s.mirror(ctx, h, transport); ctx.Err() == nil {
			slog.Debug("lost track of a workspace's servers", "workspace", h.ID, "error", err)
		}
		if !wake.Sleep(ctx, retryEvery) {
			break
		}
	}
	// If this fails, the gateway has still forgotten them for its next change.
	if err := s.Registry.SetProject(context.WithoutCancel(ctx), servers.Project{Workspace: fleet.Workspace{ID: h.ID}}); err != nil {
		slog.Warn("cannot stop a workspace's servers", "workspace", h.ID, "error", err)
	}
}

// mirror passes declarations one way and states the other, until either fails.
func (s *Service) mirror(ctx context.Context, h workspace.Host, transport http.RoundTripper) error {
	ctx, cancel := context.WithCancel(ctx)
	var reporter sync.WaitGroup
	stopReporting := func() {}
	defer func() { cancel(); reporter.Wait() }()
	client, err := s.Workspaces.Hosts.Agent(ctx, h)
	if err != nil {
		return err
	}
	stream, err := client.WatchDeclaredServers(ctx, &agentv1.WatchDeclaredServersRequest{})
	if err != nil {
		return err
	}
	defer stream.Close()
	for reported := false; stream.Receive(); {
		stopReporting()
		reporter.Wait()
		declared := stream.Msg().Servers
		entries, refused := parseDeclared(declared)
		project := servers.Project{
			Workspace:  fleet.Workspace{ID: h.ID, Owner: h.OwnerID, Directory: h.Directory, Spawn: s.spawner(h), Transport: transport},
			Repository: h.Repository,
			Servers:    entries,
		}
		if err := s.Registry.SetProject(ctx, project); err != nil {
			return err
		}
		if reported = reported || len(declared) > 0; !reported {
			continue
		}
		reporting, stop := context.WithCancel(ctx)
		stopReporting = stop
		reporter.Go(func() {
			if s.report(reporting, h, client, declared, refused) != nil && reporting.Err() == nil {
				cancel()
			}
		})
	}
	return stream.Err()
}

// parseDeclared returns the entries that can run, by slug, and why the others cannot.
func parseDeclared(declared []*agentv1.DeclaredServer) (servers map[string]config.Server, refused map[string]error) {
	servers, refused = map[string]config.Server{}, map[string]error{}
	for _, d := range declared {
		slug, badName := config.Slug(d.Name)
		entry, err := config.ParseServer([]byte(d.Entry))
		_, twice := servers[slug]
		switch err = cmp.Or(badName, err, entry.Check()); {
		case err != nil:
			refused[d.Name] = err
		case slug == config.Self || entry.IsPatchbay(): // It is the gateway itself.
		case twice:
			refused[d.Name] = fmt.Errorf("another name also becomes %q", slug)
		case len(servers) == maxServers:
			refused[d.Name] = fmt.Errorf("a project can have at most %d servers", maxServers)
		default:
			servers[slug] = entry
		}
	}
	return servers, refused
}

// report tells the agent how its servers are, whenever that changes.
func (s *Service) report(ctx context.Context, h workspace.Host, client *agent.Client, declared []*agentv1.DeclaredServer, refused map[string]error) error {
	var sent *agentv1.ReportServersRequest
	for range s.Gateway.Changed().Changes(ctx, settleTime) {
		running := s.Gateway.ProjectServers(h.OwnerID, h.ID)
		req := &agentv1.ReportServersRequest{Servers: map[string]*agentv1.ServerReport{}}
		for _, d := range declared {
			if slug, _ := config.Slug(d.Name); refused[d.Name] != nil {
				req.Servers[d.Name] = &agentv1.ServerReport{Error: refused[d.Name].Error()}
			} else if running[slug] != nil {
				req.Servers[d.Name] = reportOf(running[slug])
			}
		}
		if !proto.Equal(req, sent) {
			if _, err := client.ReportServers(ctx, req); err != nil {
				return err
			}
			sent = req
		}
	}
	return nil
}

func reportOf(s *catalog.Server) *agentv1.ServerReport {
	report := &agentv1.ServerReport{}
	if health := s.Health(); s.State != catalog.Ready && s.State != catalog.Connecting {
		report.Error = strings.ToValidUTF8(strings.TrimSpace(health.Summary+"\n"+health.Action), "\uFFFD")
	}
	for _, tool := range s.Offer.All(catalog.Tool) {
		report.Tools = append(report.Tools, &agentv1.ContextTool{Name: strings.ToValidUTF8(tool.Name, "\uFFFD"),
			Description: strings.ToValidUTF8(tool.Description(), "\uFFFD"), InputSchema: strings.ToValidUTF8(string(wire.Get(tool.Raw, "inputSchema")), "\uFFFD")})
	}
	return report
}
