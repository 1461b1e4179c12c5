package gateway

import (
	"context"
	"slices"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// A task is one that a server handed to a caller. A shared server cannot tell
// callers apart, so Patchbay keeps each caller to the tasks that they started.
type task struct {
	serverID, serverName string
	// id is the server's own, and session is the one in which the task was started.
	id, session string
}

// taskOwner has the token too, since another of the user's may be narrower.
func (c *Caller) taskOwner() string { return c.UserID + c.TokenID }

// resolveTask finds the server that has one of the caller's tasks.
func (v *View) resolveTask(id string) (target, error) {
	known, _ := v.gateway.tasks.get(ownedName{owner: v.caller.taskOwner(), name: id})
	t := target{server: v.snapshot.Server(known.serverName), kind: catalog.Resource, calledAs: id, name: known.id, nameMember: "taskId"}
	if t.server == nil || t.server.ID != known.serverID || !v.mayUseResources(t.server) {
		return t, fault.NotFound.Errorf("unknown task %.200q", id)
	}
	return t, nil
}

// rewriteTask notes a task that a result has started, and gives the tasks in a
// result the ids by which the caller knows them.
func (v *View) rewriteTask(t *target, result wire.Object) wire.Object {
	if t.nameMember == "taskId" {
		return renameTask(result, t.name, t.calledAs)
	}
	id := wire.String(result.Get("task", "taskId"))
	if wire.ResultType(result) == wire.ResultTask {
		id = wire.String(result.Get("taskId"))
	}
	if id == "" {
		return result
	}
	key := ownedName{owner: v.caller.taskOwner(), name: id}
	if other, isTaken := v.gateway.tasks.get(key); isTaken && other.serverID != t.server.ID {
		key.name = t.server.Name + ":" + id
	}
	v.gateway.tasks.put(key, task{serverID: t.server.ID, serverName: t.server.Name, id: id, session: v.caller.scope().Session})
	return renameTask(result, id, key.name)
}

// renameTask replaces a task's id in each place where a result can have one.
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
// started, and that their servers still have.
func (g *Gateway) Tasks(ctx context.Context, caller *Caller) wire.Object {
	var ids []string
	for key, known := range g.tasks.all() {
		if key.owner == caller.taskOwner() && known.session == caller.scope().Session {
			ids = append(ids, key.name)
		}
	}
	slices.Sort(ids)
	var tasks []wire.Raw
	for _, id := range ids {
		result, err := g.Do(ctx, caller, Request{Method: wire.GetTask, Params: wire.Object{wire.Field("taskId", wire.Quote(id))}})
		if err == nil {
			tasks = append(tasks, result.Raw())
		}
	}
	return wire.Object{wire.Field("tasks", wire.Array(tasks...))}
}
