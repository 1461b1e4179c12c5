package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"reflect"
	"strings"

	"connectrpc.com/connect"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/workspace/sources"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// WatchDeclaredServers implements AgentService.
func (s *Server) WatchDeclaredServers(
	ctx context.Context, _ *agentv1.WatchDeclaredServersRequest, stream *connect.ServerStream[agentv1.WatchDeclaredServersResponse],
) error {
	_, err := withContext(s, func(t *sources.Tracker) (*struct{}, error) {
		var sent *[]sources.Declaration
		for snapshot := range t.Snapshots(ctx) {
			declared := snapshot.Declarations()
			if sent != nil && reflect.DeepEqual(declared, *sent) {
				continue
			}
			res := &agentv1.WatchDeclaredServersResponse{}
			for _, d := range declared {
				res.Servers = append(res.Servers, &agentv1.DeclaredServer{Name: d.Name, Entry: string(d.Entry)})
			}
			if err := stream.Send(res); err != nil {
				return nil, err
			}
			sent = &declared
		}
		return nil, nil
	})
	return err
}

// ReportServers implements AgentService.
func (s *Server) ReportServers(_ context.Context, req *agentv1.ReportServersRequest) (*agentv1.ReportServersResponse, error) {
	return withContext(s, func(t *sources.Tracker) (*agentv1.ReportServersResponse, error) {
		states := map[string]sources.ServerState{}
		for name, report := range req.Servers {
			states[name] = sources.ServerState{Tools: toolsFromProto(report.GetTools()), Error: report.GetError()}
		}
		t.SetServers(states)
		return &agentv1.ReportServersResponse{}, nil
	})
}

// serverCommand expands an entry with the workspace's variables and its owner's
// credentials. Those are fetched for each start and never kept, and the secret
// that fetches them is the one on the daemon's call, which no process is given.
func (s *Server) serverCommand(ctx context.Context, server *agentv1.DeclaredServer, authorization string) (*agentv1.Command, error) {
	entry, err := config.ParseServer([]byte(server.Entry))
	values := config.Values{Env: s.lookupEnv, Dir: s.dir}
	if err == nil && len(entry.Credentials(server.Name)) > 0 {
		values.Fields, err = s.fetchCredentials(ctx, server.CredentialsPath, authorization)
	}
	if err == nil {
		entry, err = entry.Expand(server.Name, values)
	}
	if err != nil {
		return nil, connect.NewError(connect.CodeFailedPrecondition, err)
	}
	cmd := &agentv1.Command{Argv: []string{entry.Command}, Env: map[string]string{}, Directory: entry.Cwd}
	for _, arg := range entry.Args {
		cmd.Argv = append(cmd.Argv, string(arg))
	}
	for name, value := range entry.Env {
		cmd.Env[name] = string(value)
	}
	return cmd, nil
}

func (s *Server) lookupEnv(name string) (string, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if value, ok := s.env[name]; ok {
		return value, true
	}
	return config.LookupEnv(name)
}

// Credentials are the body of the route at which an agent fetches them.
type Credentials struct {
	Fields map[string]string `json:"fields"`
}

func (s *Server) fetchCredentials(ctx context.Context, path, authorization string) (map[string]string, error) {
	base, client := Gateway(os.Getenv("PATCHBAY_URL"))
	defer client.CloseIdleConnections()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, base+path, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", authorization)
	resp, err := client.Do(req)
	if err != nil {
		return nil, fmt.Errorf("fetch its credentials: %w", err)
	}
	defer resp.Body.Close()
	var credentials Credentials
	if resp.StatusCode != http.StatusOK || json.NewDecoder(resp.Body).Decode(&credentials) != nil {
		return nil, fmt.Errorf("fetch its credentials: the daemon answered %s", resp.Status)
	}
	fields := map[string]string{}
	for name, value := range credentials.Fields {
		fields[config.VariableName(name)] = value
	}
	return fields, nil
}

// Gateway returns the base URL and the client for a PATCHBAY_URL, which inside
// a workspace may be unix://PATH.
func Gateway(url string) (string, *http.Client) {
	socket, ok := strings.CutPrefix(url, "unix://")
	if !ok {
		return url, http.DefaultClient
	}
	return "http://localhost", &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return Dial(ctx, socket) },
	}}
}
