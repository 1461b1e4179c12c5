package api

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/upstream"
)

// A ServerList is the body of GET /servers and of servers.changed.
type ServerList struct {
	Servers []gateway.Status `json:"servers"`
	Page
}

// A NewServer is a server to add.
type NewServer struct {
	Name    string          `json:"name"`
	Entry   json.RawMessage `json:"entry" doc:"The server's entry, as it would stand in the configuration."`
	OwnKeys bool            `json:"own_keys,omitempty" doc:"Store its keys as the caller's own credentials. Otherwise they serve every user."`
}

// A ServerLog is the end of a server's log.
type ServerLog struct {
	Lines []upstream.Line `json:"lines"`
}

// ServerPath names a server in a route.
type ServerPath struct {
	Name string `path:"name"`
}

func (p *ServerPath) serverName() operation.ServerName { return operation.ServerName{Name: p.Name} }

type entryPatch struct {
	ServerPath
	Body json.RawMessage `doc:"A JSON merge patch (RFC 7396). A mask from the entry stands for its secret."`
}

func (p *entryPatch) change() operation.EntryChange {
	return operation.EntryChange{Name: p.Name, Patch: wire.Raw(p.Body)}
}

// encodeEntry writes an entry as the configuration has it.
func encodeEntry(entry config.Server) json.RawMessage { return json.RawMessage(wire.Marshal(entry)) }

type serverLogQuery struct {
	ServerPath
	After int64 `query:"after" doc:"Only lines with a higher seq."`
	Limit int   `query:"limit" default:"100" minimum:"1"`
}

func (a *API) serverRoutes() {
	ops := a.ops.Servers
	publish(a, "servers.changed", ops.List, none{},
		func(view *gateway.View) ServerList { return ServerList{Servers: view.Statuses()} }, a.ops.Changes.Servers)

	jsonRoute(a, endpoint{pattern: "GET /servers", summary: "List the servers"}, ops.List.Declaration,
		func(ctx context.Context, c operation.Caller, paging *Paging) (list ServerList, err error) {
			view, err := ops.List.Do(ctx, c, none{})
			if err != nil {
				return list, err
			}
			list.Servers, list.Page, err = page(view.Statuses(), *paging, func(s gateway.Status) string { return s.Name })
			return list, err
		})
	routeGiving(a, endpoint{pattern: "GET /servers/{name}", summary: "Describe a server"}, ops.Get, (*ServerPath).serverName, operation.Server.Status)
	jsonRoute(a, endpoint{pattern: "POST /servers", summary: "Add a server; a member's is quarantined", status: http.StatusCreated}, ops.Add.Declaration,
		func(ctx context.Context, c operation.Caller, r *body[NewServer]) (gateway.Status, error) {
			entry, err := config.ParseServer(r.Body.Entry)
			if err != nil {
				return gateway.Status{}, fault.Invalid.Errorf("%w", err)
			}
			return ops.Add.Do(ctx, c, operation.NewServer{Name: r.Body.Name, Entry: entry, OwnKeys: r.Body.OwnKeys})
		})
	routeGiving(a, endpoint{pattern: "GET /servers/{name}/entry", summary: "Read a server's entry, with its secrets masked"},
		ops.Entry, (*ServerPath).serverName, encodeEntry)
	routeGiving(a, endpoint{pattern: "PATCH /servers/{name}/entry", summary: "Change a server's entry, and keep its keys and pins"},
		ops.Edit, (*entryPatch).change, encodeEntry)
	action(a, endpoint{pattern: "DELETE /servers/{name}", summary: "Remove a server"}, ops.Remove, (*ServerPath).serverName)
	route(a, endpoint{pattern: "POST /servers/{name}/enable", summary: "Enable a server"}, ops.Enable, (*ServerPath).serverName)
	route(a, endpoint{pattern: "POST /servers/{name}/disable", summary: "Disable a server"}, ops.Disable, (*ServerPath).serverName)
	route(a, endpoint{pattern: "POST /servers/{name}/restart", summary: "Restart a server"}, ops.Restart, (*ServerPath).serverName)
	routeGiving(a, endpoint{pattern: "GET /servers/{name}/logs", summary: "Read the end of a server's log"}, ops.Logs,
		func(q *serverLogQuery) operation.ServerLogQuery {
			return operation.ServerLogQuery{Name: q.Name, After: q.After, Limit: q.Limit}
		},
		func(lines []upstream.Line) ServerLog { return ServerLog{Lines: append([]upstream.Line{}, lines...)} })
}
