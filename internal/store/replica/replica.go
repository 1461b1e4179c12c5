// Package replica finds the other daemons that share a database, and hands a
// request to the one that holds its state in memory.
package replica

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/patchbay/patchbay/internal/store"
)

const (
	heartbeatEvery = 3 * time.Second
	// lifetime is how long a replica counts as alive after its last beat.
	lifetime    = 15 * time.Second
	dialTimeout = 3 * time.Second
	// forwardedBy marks a request that must not be forwarded again.
	forwardedBy = "Patchbay-Forwarded-By"
)

// Peers are the replicas beside this one. A nil *Peers has none.
type Peers struct {
	db        *store.DB
	url       string
	transport *http.Transport
	alive     atomic.Pointer[[]store.Replica]
}

// Join announces a replica that the others reach at url. Run must follow.
func Join(ctx context.Context, db *store.DB, url string, trust *tls.Config) (*Peers, error) {
	p := &Peers{db: db, url: url, transport: &http.Transport{
		DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSClientConfig: trust, TLSHandshakeTimeout: dialTimeout,
		MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Minute, DisableCompression: true,
	}}
	if err := p.heartbeat(ctx); err != nil {
		return nil, err
	}
	db.Notify(store.TopicReplicas)
	return p, nil
}

// Run keeps this replica listed, and its list of the others fresh, until ctx ends.
func (p *Peers) Run(ctx context.Context) {
	for ctx.Err() == nil {
		changed := p.db.Signal(store.TopicReplicas).Wait()
		if err := p.heartbeat(ctx); err != nil && ctx.Err() == nil && !store.IsOutage(err) {
			slog.Error("cannot tell the other replicas that this one is alive", "error", err)
		}
		select {
		case <-changed:
		case <-time.After(heartbeatEvery):
		case <-ctx.Done():
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = p.db.DeleteReplica(ctx, p.db.ReplicaID()) // Otherwise it expires.
	p.transport.CloseIdleConnections()
}

// heartbeat renews this replica's row, and reads which others are alive.
func (p *Peers) heartbeat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lifetime)
	defer cancel()
	if err := p.db.PutReplica(ctx, store.Replica{ID: p.db.ReplicaID(), URL: p.url, AliveUntil: time.Now().Add(lifetime)}); err != nil {
		return err
	}
	alive, err := p.db.Replicas(ctx)
	if err != nil {
		return err
	}
	before := p.alive.Swap(&alive)
	if before != nil && len(*before) != len(alive) {
		p.db.Signal(store.TopicApprovals).Broadcast() // A replica's parked calls go with it.
	}
	return nil
}

// Forward has a request answered by the replica that made handle with
// store.DB.ReplicaHandle. It reports false, having done nothing, if that is this replica
// or one that is gone. body is the request's, or nil if it has not been read.
func (p *Peers) Forward(w http.ResponseWriter, r *http.Request, body []byte, handle string) bool {
	return p != nil && p.forward(w, r, body, store.ReplicaOfHandle(handle))
}

// ForwardClaimed is Forward to the replica that last claimed a name with
// store.DB.Claim. It is for state whose handle someone else chooses.
func (p *Peers) ForwardClaimed(w http.ResponseWriter, r *http.Request, name string) bool {
	if p == nil {
		return false
	}
	id, err := p.db.ReplicaOfClaim(r.Context(), name)
	return err == nil && p.forward(w, r, nil, id)
}

// forward proxies a request to the replica with this id. It reports false if it
// wrote nothing because that replica is this one, is gone or cannot be dialled,
// or because the request was forwarded once already.
func (p *Peers) forward(w http.ResponseWriter, r *http.Request, body []byte, id string) (answered bool) {
	if id == "" || id == p.db.ReplicaID() || r.Header.Get(forwardedBy) != "" {
		return false
	}
	target := p.address(id)
	if target == nil {
		return false
	}
	answered = true
	(&httputil.ReverseProxy{
		Transport: p.transport, ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
		Rewrite: func(pr *httputil.ProxyRequest) {
			pr.SetURL(target)
			pr.SetXForwarded()
			pr.Out.Host = pr.In.Host
			pr.Out.Header.Set(forwardedBy, p.db.ReplicaID())
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if e, ok := errors.AsType[*net.OpError](err); ok && e.Op == "dial" {
				answered = false
			} else if r.Context().Err() == nil {
				slog.Warn("a forwarded request failed", "replica", target.Host, "error", err)
				http.Error(w, "The replica that held this request's state stopped answering. The request may have run.", http.StatusBadGateway)
			}
		},
	}).ServeHTTP(w, forProxy(r, body))
	return answered
}

// forProxy returns a copy of r whose body a proxy can close, since after a
// failure it is still to be read.
func forProxy(r *http.Request, body []byte) *http.Request {
	r = r.WithContext(r.Context())
	var content io.Reader = r.Body
	if body != nil {
		content, r.ContentLength = bytes.NewReader(body), int64(len(body))
	} else if r.ContentLength > 0 {
		// A transport reads once more after the last byte. If the answer has begun
		// by then the server has closed the body, and that error would cut it off.
		content = io.LimitReader(content, r.ContentLength)
	}
	r.Body = io.NopCloser(content)
	return r
}

// URLOfClaim returns the address of the replica that last claimed a name with
// store.DB.Claim, or "" if that is gone.
func (p *Peers) URLOfClaim(ctx context.Context, name string) (string, error) {
	id, err := p.db.ReplicaOfClaim(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	alive, err := p.db.Replicas(ctx) // The last beat may have missed one that has just joined.
	for _, r := range alive {
		if r.ID == id {
			return r.URL, nil
		}
	}
	return "", err
}

// Client returns a client for the other replicas' addresses.
func (p *Peers) Client() *http.Client { return &http.Client{Transport: p.transport} }

// address returns where a living replica is, or nil.
func (p *Peers) address(id string) *url.URL {
	for _, r := range *p.alive.Load() {
		if r.ID == id {
			u, _ := url.Parse(r.URL) // Its owner checked it.
			return u
		}
	}
	return nil
}
