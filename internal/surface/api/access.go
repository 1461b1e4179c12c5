package api

import (
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/operation"
)

type accessQuery struct {
	User      string `query:"user" doc:"A name or an id. Defaults to the caller."`
	Tool      string `query:"tool" required:"true" example:"files/read_file"`
	Arguments string `query:"arguments" doc:"The call's arguments, as JSON."`
	Agent     bool   `query:"agent" doc:"Ask about the user's agent."`
}

func (a *API) accessRoutes() {
	route(a, endpoint{pattern: "GET /access/check", summary: "Say whether a user may call a tool, and why"}, a.ops.CheckAccess,
		func(q *accessQuery) operation.AccessQuestion {
			question := operation.AccessQuestion{User: q.User, Tool: q.Tool, Agent: q.Agent}
			if q.Arguments != "" {
				question.Arguments = wire.Raw(q.Arguments)
			}
			return question
		})
}
