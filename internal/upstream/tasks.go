package upstream

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
)

// The two eras' tasks differ too much to be mapped one to one. For a client of
// the other era, or of none, Patchbay waits for the task and returns its
// result as that of an ordinary call.

// runLegacyTask calls a tool that a legacy server runs only as a task, and
// waits for the task's result.
func (c *Conn) runLegacyTask(ctx context.Context, r *Request) (wire.Object, error) {
	client := *r.Client
	client.Modern = false // For a modern client, forward would drop the task member.
	created, err := c.forward(ctx, &Request{Method: r.Method, Client: &client}, wire.LegacyParams(r.Params).With("task", wire.Raw("{}")))
	id := created.Get("task", "taskId")
	if err != nil || id == nil {
		return created, err
	}
	result, err := c.askTask(ctx, r, wire.TaskResult, id)
	if err != nil {
		return nil, c.abandonTask(r, id, err)
	}
	return result.WithMeta(result.Meta().Without(wire.MetaRelatedTask)), nil
}

// awaitModernTask polls a modern server's task until it ends. Meanwhile it puts
// the task's questions to the client, and reports each poll as progress.
func (c *Conn) awaitModernTask(ctx context.Context, r *Request, task wire.Object) (wire.Object, error) {
	id := task.Get("taskId")
	var answered []string
	for polls := int64(1); ; polls++ {
		switch wire.String(task.Get("status")) {
		case "completed":
			if result := task.Get("result"); result != nil {
				return wire.Split(result), nil
			}
		case "failed":
			if failure := task.Get("error"); failure != nil {
				return nil, wire.ParseError(failure)
			}
		case "cancelled":
			return nil, errors.New("the server cancelled its task")
		case "input_required":
			if requests := wire.Split(task.Get("inputRequests")).Without(answered...); len(requests) > 0 {
				responses, err := c.collectInput(ctx, r.Client, requests)
				if err == nil {
					_, err = c.askTask(ctx, r, wire.UpdateTask, id, wire.Field("inputResponses", responses.Raw()))
				}
				if err != nil {
					return nil, c.abandonTask(r, id, err)
				}
				for _, request := range requests {
					answered = append(answered, request.Name())
				}
			}
		}
		if token := r.Params.Get("_meta", "progressToken"); wire.Present(token) {
			r.Client.notify(&wire.Message{Method: wire.NotifyProgress, Params: wire.Object{wire.Field("progressToken", token),
				wire.Field("progress", wire.Int(polls)), wire.Field("message", wire.Quote(wire.String(task.Get("statusMessage"))))}})
		}
		ms, ok := wire.ParseInt(task.Get("pollIntervalMs"))
		if !ok {
			ms = 500
		}
		if !wake.Sleep(ctx, time.Duration(min(max(ms, 10), 30_000))*time.Millisecond) {
			return nil, c.abandonTask(r, id, context.Cause(ctx))
		}
		var err error
		task, err = c.askTask(ctx, r, wire.GetTask, id)
		if err != nil {
			return nil, c.abandonTask(r, id, err)
		}
	}
}

func (c *Conn) askTask(ctx context.Context, r *Request, method string, id wire.Raw, more ...wire.Member) (wire.Object, error) {
	return c.forward(ctx, &Request{Method: method, Client: r.Client}, slices.Concat(wire.Object{wire.Field("taskId", id)}, more))
}

// abandonTask cancels a task that nobody waits for any more, and returns cause.
func (c *Conn) abandonTask(r *Request, id wire.Raw, cause error) error {
	c.goUnlessClosed(func() {
		ctx, cancel := context.WithTimeout(c.ctx, c.spec.connectTimeout())
		defer cancel()
		_, _ = c.askTask(ctx, &Request{Client: &Client{ID: r.Client.ID, Capabilities: r.Client.Capabilities}}, wire.CancelTask, id) // It may have ended.
	})
	return mayHaveRun(cause)
}
