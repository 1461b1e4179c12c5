package gateway

import (
	"context"
	"maps"
	"slices"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// A task is one that a server handed to a caller. A shared server cannot tell
// callers apart, so Patchbay keeps each to the tasks that they started.
type task struct {
	serverID, server string
	id               string // the server's own
	session          string // where it was started
}

// taskOwner has the token too, since another of the user's may be narrower.
func (c *Caller) taskOwner() string { return c.UserID + c.TokenID }

func (g *Gateway) resolveTask(v *View, id string) (target, error) {
	t := target{kind: catalog.Resource, asked: id, member: "taskId"}
	known, _ := g.tasks.get(ownedKey{v.caller.taskOwner(), id})
	if t.server, t.name = v.snapshot.Server(known.server), known.id; t.server == nil || t.server.ID != known.serverID || !v.reaches(t.server) {
		return t, fault.NotFound.Errorf("unknown task %.200q", id)
	}
	return t, nil
}

// adaptTask notes a new task, and names tasks in a result as the caller does.
func (g *Gateway) adaptTask(v *View, t *target, result wire.Object) wire.Object {
	if t.member == "taskId" {
		return renameTask(result, t.name, t.asked)
	}
	id := wire.String(result.Get("task", "taskId"))
	if wire.ResultType(result) == wire.ResultTask {
		id = wire.String(result.Get("taskId"))
	}
	if id == "" {
		return result
	}
	key := ownedKey{v.caller.taskOwner(), id}
	if other, taken := g.tasks.get(key); taken && other.serverID != t.server.ID {
		key.name = t.server.Name + ":" + id
	}
	g.tasks.put(key, task{t.server.ID, t.server.Name, id, v.caller.scope().session})
	return renameTask(result, id, key.name)
}

func renameTask(result wire.Object, from, to string) wire.Object {
	if from == to {
		return result
	}
	id := wire.Quote(to)
	if result.Get("taskId") != nil {
		result = result.With("taskId", id)
	}
	if nested := result.Get("task"); nested != nil {
		result = result.With("task", wire.Split(nested).With("taskId", id).Raw())
	}
	if meta := result.Meta(); meta.Get(wire.MetaRelatedTask) != nil {
		result = result.WithMeta(meta.With(wire.MetaRelatedTask, wire.Object{wire.Field("taskId", id)}.Raw()))
	}
	return result
}

// Tasks answers a legacy tasks/list with those that the caller's session
// started and their servers still have.
func (g *Gateway) Tasks(ctx context.Context, c *Caller) wire.Object {
	own := map[string]bool{}
	for key, t := range g.tasks.all() {
		if key.user == c.taskOwner() && t.session == c.scope().session {
			own[key.name] = true
		}
	}
	var tasks []wire.Raw
	for _, id := range slices.Sorted(maps.Keys(own)) {
		if t, err := g.Do(ctx, c, Request{Method: wire.GetTask, Params: wire.Object{wire.Field("taskId", wire.Quote(id))}}); err == nil {
			tasks = append(tasks, t.Raw())
		}
	}
	return wire.Object{wire.Field("tasks", wire.Array(tasks...))}
}
