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

func (a *API) forwardRoute() {
	e := endpoint{pattern: "GET /workspaces/{workspace}/forward", summary: "Connect to a port inside a workspace, over a WebSocket"}
	register(a, e, a.ops.Processes.Forward.Declaration, func(_ context.Context, c operation.Caller, q *forwardQuery) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(hc huma.Context) { a.forward(hc, c, q) }}, nil
	})
}

// forward carries one TCP connection in a WebSocket's binary messages. It
// connects before it accepts the socket, so that a refusal is an ordinary answer.
func (a *API) forward(hc huma.Context, c operation.Caller, q *forwardQuery) {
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
	if _, err := a.ops.Processes.Forward.Do(ctx, c, operation.Forward{Workspace: q.Workspace, Port: q.Port, Serve: serve}); err != nil {
		WriteProblem(w, problem(ctx, err))
	}
}
