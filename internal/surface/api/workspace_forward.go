package api

import (
	"context"
	"net"

	"github.com/coder/websocket"
	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/patchbay/patchbay/internal/base/duplex"
	"github.com/patchbay/patchbay/internal/operation"
)

type forwardQuery struct {
	WorkspacePath
	Port int `query:"port" doc:"The port on the workspace's localhost."`
}

// tunnelRoutes carry one connection into a workspace each.
func (a *API) tunnelRoutes() {
	ops := a.ops.Processes
	e := endpoint{pattern: "GET /workspaces/{workspace}/forward", summary: "Connect to a port inside a workspace, over a WebSocket"}
	tunnelRoute(a, e, ops.Forward, func(q *forwardQuery, serve func(net.Conn)) operation.Forward {
		return operation.Forward{Workspace: q.Workspace, Port: q.Port, Serve: serve}
	})
	e = endpoint{pattern: "GET /workspaces/{workspace}/ssh", summary: "Connect to a workspace's SSH server, over a WebSocket"}
	tunnelRoute(a, e, ops.SSH, func(p *WorkspacePath, serve func(net.Conn)) operation.SSH {
		return operation.SSH{Workspace: p.Workspace, Serve: serve}
	})
}

// tunnelRoute shows an operation that makes a connection, and gives it to serve.
func tunnelRoute[Request, In any](a *API, e endpoint, op operation.Op[In, none], input func(request *Request, serve func(net.Conn)) In) {
	register(a, e, op.Declaration, func(_ context.Context, c operation.Caller, request *Request) (*huma.StreamResponse, error) {
		connect := func(ctx context.Context, serve func(net.Conn)) error {
			_, err := op.Do(ctx, c, input(request, serve))
			return err
		}
		return &huma.StreamResponse{Body: func(hc huma.Context) { a.tunnel(hc, connect) }}, nil
	})
}

// tunnel carries one connection in a WebSocket's binary messages. It connects
// before it accepts the socket, so that a refusal is an ordinary answer.
func (a *API) tunnel(hc huma.Context, connect func(context.Context, func(net.Conn)) error) {
	r, w := humago.Unwrap(hc)
	ctx, cancel := context.WithCancel(hc.Context())
	defer cancel()
	defer context.AfterFunc(a.closing, cancel)()
	serve := func(inside net.Conn) {
		socket, err := websocket.Accept(w, r, nil)
		if err != nil {
			return // Accept has answered.
		}
		defer context.AfterFunc(ctx, func() { inside.Close() })()
		duplex.Join(websocket.NetConn(ctx, socket, websocket.MessageBinary), inside)
	}
	if err := connect(ctx, serve); err != nil {
		WriteProblem(w, problem(ctx, err))
	}
}
