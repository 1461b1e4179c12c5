package workspace

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/panics"
)

// The files of a local or container workspace lie in the home of the replica
// that created it. The other replicas ask that one to call its driver for them.

// ReplicaPath is the route on which a Service takes the orders of other replicas.
const ReplicaPath = "/replica/workspaces"

const (
	orderLabel    = "workspace order"
	orderLifetime = time.Minute
)

var errHomeAway = fmt.Errorf("%w, because the replica that has its files is not running", ErrOutOfReach)

func homeClaim(home string) string { return "home " + home }

// An order names a method of Driver. It is sealed, so only a replica can give one.
type order struct {
	Verb, Workspace string
	Expires         time.Time
}

// An outcome answers an order. After that of Dial, the connection is the agent's.
type outcome struct{ Error string }

// remoteDriver is the Driver of the workspaces in other replicas' homes.
type remoteDriver struct{ local *Drivers }

func (rd remoteDriver) Start(ctx context.Context, spec Spec) error { return rd.do(ctx, "Start", spec) }
func (rd remoteDriver) Stop(ctx context.Context, spec Spec) error  { return rd.do(ctx, "Stop", spec) }
func (rd remoteDriver) Delete(ctx context.Context, spec Spec) error {
	return rd.do(ctx, "Delete", spec)
}

// Unconfined is for the other replica to judge, as it starts a workspace.
func (remoteDriver) Unconfined() string { return "" }

func (rd remoteDriver) Dial(ctx context.Context, spec Spec) (net.Conn, error) {
	conn, err := rd.send(ctx, "Dial", spec)
	if err != nil {
		return nil, err
	}
	return websocket.NetConn(context.WithoutCancel(ctx), conn, websocket.MessageBinary), nil
}

func (rd remoteDriver) do(ctx context.Context, verb string, spec Spec) error {
	conn, err := rd.send(ctx, verb, spec)
	if err == nil {
		_ = conn.CloseNow() // The other end may have been first.
	}
	return err
}

// send sends an order, and returns its connection if it was carried out.
func (rd remoteDriver) send(ctx context.Context, verb string, spec Spec) (*websocket.Conn, error) {
	address, err := rd.local.peers.URLOfClaim(ctx, homeClaim(spec.Home))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrOutOfReach, err)
	} else if address == "" {
		return nil, errHomeAway
	}
	plain, _ := json.Marshal(order{Verb: verb, Workspace: spec.ID, Expires: time.Now().Add(orderLifetime)}) // Every field encodes.
	header := http.Header{"Authorization": {"Bearer " + base64.RawURLEncoding.EncodeToString(rd.local.vault.Seal(plain, orderLabel))}}
	options := &websocket.DialOptions{HTTPClient: rd.local.peers.Client(), HTTPHeader: header}
	conn, _, err := websocket.Dial(ctx, address+ReplicaPath, options) //nolint:bodyclose // Dial closes it.
	if err != nil {
		return nil, fmt.Errorf("%w, because the replica that has its files does not answer: %w", ErrOutOfReach, err)
	}
	var result outcome
	if err = wsjson.Read(ctx, conn, &result); err != nil {
		err = fmt.Errorf("%w, because the replica that has its files stopped answering: %w", ErrOutOfReach, err)
	} else if result.Error != "" {
		err = errors.New(result.Error)
	}
	if err != nil {
		_ = conn.CloseNow() // The cause is known.
		return nil, err
	}
	return conn, nil
}

// ServeReplica carries out another replica's order. It is for ReplicaPath.
func (ds *Drivers) ServeReplica(w http.ResponseWriter, r *http.Request) {
	var o order
	sealed, _ := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")) // Then it does not unseal.
	if plain, err := ds.vault.Unseal(sealed, orderLabel); err != nil || json.Unmarshal(plain, &o) != nil || time.Now().After(o.Expires) {
		http.Error(w, "This route is for replicas that share a master key.", http.StatusUnauthorized)
		return
	}
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has answered.
	}
	defer conn.CloseNow() //nolint:errcheck // The other end may have been first.
	ctx, cancel := context.WithCancel(ds.ctx)
	defer cancel()
	if o.Verb != "Dial" {
		ctx = conn.CloseRead(ctx) // The work ends if the other replica gives up on it.
	}
	agent, err := ds.runOrder(ctx, o)
	var result outcome
	if err != nil {
		result.Error = err.Error()
	}
	_ = wsjson.Write(ctx, conn, result) // The other replica has gone.
	if agent != nil {
		splice(agent, websocket.NetConn(ctx, conn, websocket.MessageBinary))
	}
}

// runOrder calls the method of the local driver that an order names. It returns a connection only for Dial.
func (ds *Drivers) runOrder(ctx context.Context, o order) (net.Conn, error) {
	w, err := ds.db.Workspace(ctx, o.Workspace)
	if err != nil {
		return nil, err
	}
	spec := specOf(w)
	d, err := ds.named(spec.Template.Driver)
	if err != nil {
		return nil, err
	}
	switch o.Verb {
	case "Start":
		if _, err := ds.checkConfinement(ctx, spec.Template.Driver); err != nil {
			return nil, err
		}
		return nil, d.Start(ctx, spec)
	case "Stop":
		return nil, d.Stop(ctx, spec)
	case "Delete":
		return nil, d.Delete(ctx, spec)
	case "Dial":
		return d.Dial(ctx, spec)
	}
	return nil, fault.Invalid.Errorf("this replica is too old to %s a workspace", o.Verb)
}

// splice copies both ways until either side ends, and closes both.
func splice(a, b net.Conn) {
	var wg sync.WaitGroup
	for _, ends := range [][2]net.Conn{{a, b}, {b, a}} {
		wg.Go(func() {
			defer ends[0].Close()
			_ = panics.Catch("a connection between replicas", func() error { // Only the end of the copy matters.
				_, err := io.Copy(ends[0], ends[1])
				return err
			})
		})
	}
	wg.Wait()
}
