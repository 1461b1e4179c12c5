package api

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/upstream"
)

// A ServerList is the body of GET /servers and of servers.changed.
type ServerList struct {
	Servers []gateway.Status `json:"servers"`
	Page
}

// A NewServer is a server to add.
type NewServer struct {
	Name  string          `json:"name"`
	Entry json.RawMessage `json:"entry" doc:"The server's entry, as it would stand in the configuration."`
}

// A ServerLog is the end of a server's log.
type ServerLog struct {
	Lines []upstream.Line `json:"lines"`
}

// ServerPath names a server in a route.
type ServerPath struct {
	Name string `path:"name"`
}

func (a *API) view(ctx context.Context, by *auth.Identity) *gateway.View {
	return a.Gateway.Discover(ctx, &gateway.Caller{Identity: by})
}

func (a *API) serverStatus(ctx context.Context, by *auth.Identity, name string) (gateway.Status, error) {
	view := a.Gateway.Probe(ctx, &gateway.Caller{Identity: by}, name)
	s, err := view.Server(name)
	if err != nil {
		return gateway.Status{}, err
	}
	return view.Status(s), nil
}

func (a *API) serverRoutes() {
	publish(a, "servers.changed", a.Gateway.Changed(), func(ctx context.Context, by *auth.Identity) (ServerList, error) {
		return ServerList{Servers: a.view(ctx, by).Statuses()}, nil
	})
	route(a, op{pattern: "GET /servers", right: auth.Read, summary: "List the servers"},
		func(ctx context.Context, by *auth.Identity, in *Paging) (list ServerList, err error) {
			list.Servers, list.Page, err = page(a.view(ctx, by).Statuses(), *in, func(s gateway.Status) string { return s.Name })
			return list, err
		})
	route(a, op{pattern: "GET /servers/{name}", right: auth.Read, summary: "Describe a server"},
		func(ctx context.Context, by *auth.Identity, in *ServerPath) (gateway.Status, error) {
			return a.serverStatus(ctx, by, in.Name)
		})
	route(a, op{pattern: "POST /servers", right: auth.Own, summary: "Add a server; a member's is quarantined", status: http.StatusCreated},
		func(ctx context.Context, by *auth.Identity, in *body[NewServer]) (gateway.Status, error) {
			entry, err := config.ParseServer(in.Body.Entry)
			if err != nil {
				return gateway.Status{}, fault.Invalid.Errorf("%w", err)
			}
			name, err := a.Registry.Add(ctx, by, in.Body.Name, entry)
			if err != nil {
				return gateway.Status{}, err
			}
			return a.serverStatus(ctx, by, name)
		})
	action(a, op{pattern: "DELETE /servers/{name}", right: auth.Administer, summary: "Remove a server"},
		func(ctx context.Context, by *auth.Identity, in *ServerPath) error {
			return a.Registry.Remove(ctx, by, in.Name)
		})
	a.serverAction("enable", "Enable a server", a.Registry.Enable)
	a.serverAction("disable", "Disable a server", a.Registry.Disable)
	a.serverAction("restart", "Restart a server", a.Registry.Restart)
	route(a, op{pattern: "GET /servers/{name}/logs", right: auth.Audit, summary: "Read the end of a server's log"},
		func(_ context.Context, by *auth.Identity, in *struct {
			ServerPath
			After int64 `query:"after" doc:"Only lines with a higher seq."`
			Limit int   `query:"limit" default:"100" minimum:"1"`
		}) (ServerLog, error) {
			lines, err := a.Registry.Logs(by, in.Name, in.After, in.Limit)
			return ServerLog{append([]upstream.Line{}, lines...)}, err
		})
}

// serverAction adds an admin's route that changes a server and describes it.
func (a *API) serverAction(verb, summary string, change func(context.Context, *auth.Identity, string) error) {
	route(a, op{pattern: "POST /servers/{name}/" + verb, right: auth.Administer, summary: summary},
		func(ctx context.Context, by *auth.Identity, in *ServerPath) (gateway.Status, error) {
			if err := change(ctx, by, in.Name); err != nil {
				return gateway.Status{}, err
			}
			return a.serverStatus(ctx, by, in.Name)
		})
}
