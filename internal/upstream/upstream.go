// Package upstream speaks MCP towards servers: the transports, both protocol
// eras, and the supervision that keeps a server connected.
package upstream

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/patchbay/patchbay/internal/base/redact"
	"github.com/patchbay/patchbay/internal/base/share"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
)

// The failures that callers tell apart.
var (
	// ErrNotSent marks a request that provably never reached the server, and
	// so may be sent again.
	ErrNotSent = errors.New("the request was not sent")
	// ErrStopped is returned by an instance that was stopped.
	ErrStopped = errors.New("the server was stopped")
	// ErrNoDirectory marks an entry whose cwd is not a directory.
	ErrNoDirectory = errors.New("the working directory does not exist")
	// ErrUnauthorized marks a refusal of the credentials, or of their absence.
	ErrUnauthorized = errors.New("the server refused the credentials")
)

// notSent marks an error as ErrNotSent and keeps its text.
type notSent struct{ error }

func (e notSent) Unwrap() []error { return []error{e.error, ErrNotSent} }

// A Spec says how to reach one instance of a server.
type Spec struct {
	// Entry has its variables expanded.
	Entry  config.Server
	Limits config.Limits
	// Spawn starts the entry's command.
	Spawn func(ctx context.Context, entry config.Server, stderr io.Writer) (Process, error)
	// Transport carries requests to the entry's URL.
	Transport http.RoundTripper
	// Log receives stderr and whatever else no caller is there to hear.
	Log *Log
	// Keys are taken out of what the server lists, if it repeats them there.
	Keys *redact.Set
	// Root is the directory given to the server as its only root, if any.
	Root string
	// Owner is the only client of the instance, if it has only one.
	Owner *Client
	// Sender makes the server's large messages wait for room in the daemon's memory.
	Sender share.Sender
}

func (s *Spec) connectTimeout() time.Duration {
	return time.Duration(cmp.Or(s.Entry.ConnectTimeout, s.Limits.ConnectTimeout))
}

// A Client is the party on whose behalf a request is made.
type Client struct {
	// ID is equal for requests that come from one conversation. Requests with
	// an empty ID are taken to come from different ones.
	ID string
	// Modern clients get input requests and tasks as the server sent them. For
	// all others those are seen through to a final result.
	Modern       bool
	Capabilities wire.Raw
	Info         wire.Raw
	LogLevel     string
	// Link reaches the client. It is nil if the client only takes a result.
	Link Link
}

// A Link carries messages from a server back to a client.
type Link interface {
	// Notify may block; only the client's own request waits for it.
	Notify(method string, params wire.Object)
	// Ask puts a server's request to the client, and returns its result.
	Ask(ctx context.Context, method string, params wire.Object) (wire.Object, error)
}

// A Request is one MCP request, in the terms of the client's era.
type Request struct {
	Method string
	Params wire.Object
	Client *Client
	// Tool is the tool that a tools/call names.
	Tool *Item
	// Header has the client's Mcp-Param headers, which are passed on.
	Header http.Header
	// User is whose share of the instance's call slots the request takes.
	User string
	// Keeper, if set, takes over the room that a large result holds. Otherwise
	// the room is released as the result is returned.
	Keeper Keeper
}

// A Keeper releases a result's room once it has passed the result on.
type Keeper interface{ Keep(*share.Lease) }

// A transport moves messages between a Conn and its server.
type transport interface {
	// send delivers a message or queues it; it never waits on the server for a
	// request. owner is the call that the message opens, or nil.
	send(m *wire.Message, owner *call) error
	// close ends the transport and waits for its goroutines. It returns what it
	// knows of the cause beyond cause itself.
	close(cause error) error
	// neverRead reports, after close, that the server never saw the call.
	neverRead(*call) bool
}
