package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/base/share"
	"github.com/patchbay/patchbay/internal/base/wire"
)

// maxQuestions bounds the requests that one server has open towards clients.
const maxQuestions = 1024

// A question is a server's request that a client is answering.
type question struct {
	call     *call
	withdraw context.CancelFunc
}

// receive handles bytes from the server. origin is the call on whose HTTP
// response they came, if any, and room is what they hold. It never blocks.
func (c *Conn) receive(data []byte, origin *call, room *share.Lease) {
	defer func() { room.Release() }()
	c.received.Add(1)
	c.timedOut.Store(false)
	for raw := range wire.Batch(data) {
		m, err := wire.Parse(raw, c.spec.Limits.JSONDepth)
		switch {
		case err != nil:
			c.rejectMessage(m.ID, m.Method, errors.New(err.Message), origin)
		case m.IsRequest():
			c.handleRequest(m, origin)
		case !m.IsResponse():
			c.handleNotification(m, origin)
		default:
			call := c.findCall(m.ID)
			if m.ID == nil {
				call = origin
			}
			if call != nil && call.keeper != nil && room != nil {
				call.keeper.Keep(room)
				room = nil
			}
			if call != nil && m.Error != nil {
				c.finish(call, nil, m.Error)
			} else if call != nil {
				c.finish(call, m.Result, nil)
			}
		}
	}
}

// rejectMessage deals with a message that cannot be used, so that whoever waits
// on it is told. A message without an id may be mere noise, such as a JSON log
// line.
func (c *Conn) rejectMessage(id wire.Raw, method string, cause error, origin *call) {
	c.spec.Log.Printf("ignored a message from the server: %v", cause)
	if method != "" {
		if id != nil {
			c.respond(id, nil, wire.Errorf(wire.CodeInvalidRequest, "%v", cause))
		}
		return
	}
	call := c.findCall(id)
	if call == nil && errors.As(cause, new(*wire.TooLargeError)) {
		call = origin
	}
	if call != nil {
		c.finish(call, nil, fmt.Errorf("its answer was refused: %w", cause))
	}
}

// handleNotification acts on a server's notification, or passes it to the
// client whose call caused it.
func (c *Conn) handleNotification(m *wire.Message, origin *call) {
	switch m.Method {
	case wire.NotifyToolsChanged, wire.NotifyPromptsChanged, wire.NotifyResourcesChanged:
		c.listChanged.Raise()
	case wire.NotifyResourceUpdated:
		c.notifySubscribers(m.Params)
	case wire.NotifyListening:
		if call := c.findCall(m.Params.Get("_meta", wire.MetaSubscription)); call != nil && call.onAcknowledged != nil {
			call.onAcknowledged()
		}
	case wire.NotifyCancelled:
		id := m.Params.Get("requestId")
		c.mu.Lock()
		q := c.questions[string(id)]
		c.mu.Unlock()
		if q != nil {
			q.withdraw()
		} else if call := c.findCall(id); call != nil && call.onAcknowledged != nil {
			c.finish(call, nil, nil) // This is how a server ends a listen on stdio.
		}
	case wire.NotifyProgress:
		if call := c.findCall(m.Params.Get("progressToken")); call != nil && call.progressToken != nil {
			m.Params = m.Params.With("progressToken", call.progressToken)
			c.queueNotification(call, m)
		}
	default:
		if call, _ := c.findCause(m, origin); call != nil {
			c.queueNotification(call, m)
		} else if c.spec.Owner != nil {
			c.spec.Owner.notify(m)
		} else if m.Method == wire.NotifyLog {
			c.spec.Log.Printf("%s: %s", wire.String(m.Params.Get("level")), m.Params.Get("data"))
		}
	}
}

// queueNotification hands a notification to a call. If its client is too far behind, the
// oldest go: the latest progress matters most.
func (c *Conn) queueNotification(call *call, m *wire.Message) {
	size := func(m *wire.Message) int { return 100 + len(m.Method) + m.Params.Len() }
	c.mu.Lock()
	if m.Method == wire.NotifyProgress && !c.closed {
		c.resetDeadline(call)
	}
	for len(call.notifications) > 0 && call.notificationBytes > maxNotificationBytes {
		call.notificationBytes -= size(call.notifications[0])
		call.notifications = call.notifications[1:]
	}
	call.notifications, call.notificationBytes = append(call.notifications, m), call.notificationBytes+size(m)
	c.mu.Unlock()
	call.wake.Raise()
}

// findCause finds the call that caused a server's request or notification. Only
// Streamable HTTP and tasks say which call that is. Otherwise the cause is
// certain only while every call belongs to one client, and ambiguous is set if
// they do not.
func (c *Conn) findCause(m *wire.Message, origin *call) (cause *call, ambiguous bool) {
	if origin != nil && origin.client != nil {
		return origin, false
	}
	task := wire.String(m.Params.Get("_meta", wire.MetaRelatedTask, "taskId"))
	if m.Method == wire.NotifyTaskStatus {
		task = wire.String(m.Params.Get("taskId"))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	isOtherClient := func(client string) bool { return c.spec.Owner == nil && (client == "" || client != cause.client.ID) }
	for _, call := range c.calls {
		switch {
		case call.client == nil || task != "" && call.task != task:
		case cause != nil && isOtherClient(call.client.ID):
			return nil, true
		case cause == nil || call.id > cause.id:
			cause = call
		}
	}
	if cause != nil && task == "" && slices.ContainsFunc(c.cancelled, func(d cancelledCall) bool {
		return isOtherClient(d.client) && time.Now().Before(d.until)
	}) {
		return nil, true
	}
	return cause, false
}

// handleRequest handles a request from a legacy server.
func (c *Conn) handleRequest(m *wire.Message, origin *call) {
	if m.Method == wire.Ping {
		c.respond(m.ID, nil, nil)
		return
	}
	call, ambiguous := c.findCause(m, origin)
	client := c.spec.Owner
	if call != nil {
		client = call.client
	}
	if ambiguous && (m.Method != wire.ListRoots || c.spec.Root == "") {
		c.respond(m.ID, nil, wire.Errorf(wire.CodeInvalidRequest,
			`several clients are using this server, so Patchbay cannot tell whom to ask; set "share": "session" in its entry`))
		return
	}
	started := c.startQuestion(m, call, client)
	if !started {
		c.respond(m.ID, nil, wire.Errorf(wire.CodeInternal, "no client can take this request now"))
	}
}

// startQuestion has a client answer a request, and reports whether it could.
func (c *Conn) startQuestion(m *wire.Message, call *call, client *Client) bool {
	key := string(m.ID)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || len(c.questions) >= maxQuestions || c.questions[key] != nil || call != nil && call.done {
		return false
	}
	ctx, withdraw := context.WithCancel(c.ctx)
	c.questions[key] = &question{call: call, withdraw: withdraw}
	turn := make(chan struct{}) // A question does not overtake the progress before it.
	if call == nil {
		close(turn)
	} else {
		call.openQuestions++
		call.waitingQuestions = append(call.waitingQuestions, turn)
		call.wake.Raise()
	}
	c.wg.Go(func() {
		defer withdraw()
		select {
		case <-turn:
		case <-ctx.Done():
		}
		result, err := c.ask(ctx, client, m.Method, m.Params)
		c.mu.Lock()
		delete(c.questions, key)
		if call != nil {
			call.openQuestions--
			call.deadline = time.Now().Add(c.callTimeout())
		}
		c.mu.Unlock()
		c.respond(m.ID, result, err)
	})
	return true
}

// ask puts a server's request to a client, which may be nil.
func (c *Conn) ask(ctx context.Context, client *Client, method string, params wire.Object) (wire.Object, error) {
	capability := wire.CapabilityFor(method)
	able := client != nil && client.Link != nil && (capability == "" || wire.Get(client.Capabilities, capability) != nil)
	switch {
	case method == wire.ListRoots && c.spec.Root != "":
		uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(c.spec.Root), "/")}
		root := wire.Object{wire.Field("uri", wire.Quote(uri.String())), wire.Field("name", wire.Quote(filepath.Base(c.spec.Root)))}
		return wire.Object{wire.Field("roots", wire.Array(root.Raw()))}, nil
	case able:
		return client.Link.Ask(ctx, method, params)
	case method == wire.ListRoots:
		return wire.Object{wire.Field("roots", wire.Array())}, nil
	case client == nil:
		return nil, wire.Errorf(wire.CodeMethodNotFound,
			`no call is in flight, so there is no client to take %s; set "share": "session" in the server's entry`, method)
	}
	return nil, wire.Errorf(wire.CodeMethodNotFound, "the client does not support %s", method)
}

// respond answers a server's request with a result or an error.
func (c *Conn) respond(id wire.Raw, result wire.Object, err error) {
	m := &wire.Message{ID: id, Result: result}
	if err != nil && !errors.As(err, &m.Error) {
		m.Error = wire.Errorf(wire.CodeInternal, "%v", err)
	}
	_ = c.transport.send(m, nil) // A connection that failed reports that itself.
}

// notify passes on a notification that the client wants. A modern client hears
// logs only if it asked; a legacy one, unless it asked for less.
func (cl *Client) notify(m *wire.Message) {
	if cl.Link == nil {
		return
	}
	if m.Method == wire.NotifyLog {
		if cl.Modern && cl.LogLevel == "" || wire.Severity(wire.String(m.Params.Get("level"))) < wire.Severity(cl.LogLevel) {
			return
		}
	}
	cl.Link.Notify(m.Method, m.Params)
}
