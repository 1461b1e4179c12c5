// Package daemon wires the services together, and starts, reloads and stops them.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/patchbay/patchbay/internal/access/sso"
	"github.com/patchbay/patchbay/internal/base/redact"
	"github.com/patchbay/patchbay/internal/base/version"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store/replica"
	"github.com/patchbay/patchbay/internal/telemetry"
)

// DefaultListen is where a daemon listens unless told otherwise.
const DefaultListen = "127.0.0.1:7420"

// drainTime leaves room, within ten seconds, for servers to be stopped.
const drainTime = 7 * time.Second

// Options say how to run a daemon.
type Options struct {
	Home Home
	// Config is the configuration file, if not the home's own.
	Config string
	Listen string
	NoAuth bool
	// Secrets, if set, learns the secrets that the daemon handles, so that the
	// caller can keep them out of the log.
	Secrets *redact.Set
	Team
}

// A Daemon is a running Patchbay.
type Daemon struct {
	operation.Services
	Operations *operation.Set
	// Peers are the other replicas, or nil.
	Peers *replica.Peers

	options   Options
	url       string
	private   bool // it listens on loopback only
	builtAt   time.Time
	startedAt time.Time

	// listenURL and peerURL are the listener as this machine and others reach it.
	listenURL, peerURL string
	certificate        *certificate // nil without TLS
	sso                *sso.Service // nil without a provider
	cluster            cluster
	metrics            *telemetry.Metrics
	unfinished         unfinishedRequests
	integrity          integrityCheck
	lockFile           os.FileInfo // as it was at the start

	// stopping ends when a shutdown begins.
	stopping    context.Context
	stop        context.CancelFunc
	cleanups    []func() error
	configError atomic.Pointer[error]
}

// Start starts a daemon, which runs until ctx ends or it is stopped. Wait must
// follow.
func Start(ctx context.Context, o Options) (_ *Daemon, err error) {
	if err := o.checkTeam(); err != nil {
		return nil, err
	}
	d := &Daemon{options: o, builtAt: BuiltAt(), startedAt: time.Now()}
	d.stopping, d.stop = context.WithCancel(ctx)
	defer func() {
		if err != nil {
			d.Stop()
			err = errors.Join(err, d.Wait())
		}
	}()
	if err := o.Home.Create(); err != nil {
		return nil, err
	}
	lock, err := o.Home.lock(ctx)
	if err != nil {
		return nil, err
	}
	d.onExit(lock.Close)
	if d.lockFile, err = lock.Stat(); err != nil {
		return nil, err
	}
	if err := os.RemoveAll(o.Home.scratchDir()); err != nil { // A daemon that was killed left it.
		return nil, err
	}
	if last := o.Home.Record(); last.URL != "" { // It was killed, and its address may be anyone's now.
		if err := o.Home.setRecord(Record{Config: last.Config, Listen: last.Listen, Path: last.Path, Team: last.Team}); err != nil {
			return nil, err
		}
	}
	path, err := filepath.Abs(cmp.Or(o.Config, o.Home.Path("config.json")))
	if err != nil {
		return nil, err
	}
	cfg, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	listener, err := d.listen()
	if err != nil {
		return nil, err
	}
	d.onExit(func() error { listener.Close(); return nil }) // The server has closed it, if it ran.
	listener = d.unfinished.watch(listener)
	listeners := []net.Listener{listener}
	if o.TLSCert != "" {
		if listeners, err = d.secure(listener); err != nil {
			return nil, err
		}
		d.onExit(func() error { listeners[0].Close(); return nil })
	}
	if err := d.openServices(ctx, cfg); err != nil {
		return nil, err
	}
	d.background(func(ctx context.Context) { config.Watch(ctx, path, d.reload) })
	d.serve(listeners)

	record := Record{Listen: o.Listen, Path: os.Getenv("PATH"), Team: o.inUse()}
	if o.Config != "" {
		record.Config = path
	}
	d.onExit(func() error { return o.Home.setRecord(record) })
	running := record
	running.URL, running.PID = d.url, os.Getpid()
	return d, o.Home.setRecord(running)
}

// onExit adds a step to the shutdown. The last one added runs first.
func (d *Daemon) onExit(cleanup func() error) { d.cleanups = append(d.cleanups, cleanup) }

// background runs a service until its turn in the shutdown, and waits for it.
func (d *Daemon) background(run func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { run(ctx) })
	d.onExit(func() error { cancel(); wg.Wait(); return nil })
}

// URL is the address at which this machine reaches the daemon.
func (d *Daemon) URL() string { return d.url }

// Stop begins a shutdown.
func (d *Daemon) Stop() { d.stop() }

// Wait blocks until a shutdown begins, and carries it out.
func (d *Daemon) Wait() error {
	<-d.stopping.Done()
	var errs []error
	for _, cleanup := range slices.Backward(d.cleanups) {
		errs = append(errs, cleanup())
	}
	d.cleanups = nil
	return errors.Join(errs...)
}

func (d *Daemon) listen() (net.Listener, error) {
	address, err := net.ResolveTCPAddr("tcp", cmp.Or(d.options.Listen, DefaultListen))
	if err != nil {
		return nil, fmt.Errorf("--listen must be HOST:PORT: %w", err)
	}
	d.private = address.IP.IsLoopback()
	if d.options.NoAuth && !d.private {
		return nil, fmt.Errorf("--no-auth needs a loopback address, and other machines can reach %s", d.options.Listen)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	local := *listener.Addr().(*net.TCPAddr)
	scheme, peer := "http://", local.String()
	if d.options.TLSCert != "" {
		scheme = "https://"
	}
	if local.IP.IsUnspecified() {
		host, _ := os.Hostname() // Without one, --replica-url is needed.
		local.IP, peer = net.IPv4(127, 0, 0, 1), net.JoinHostPort(host, strconv.Itoa(local.Port))
	}
	d.listenURL, d.peerURL = scheme+local.String(), scheme+peer
	d.url = d.listenURL
	return listener, nil
}

func (d *Daemon) serve(listeners []net.Listener) {
	mux := http.NewServeMux()
	mcp := d.mount(mux)
	requests, cancelRequests := context.WithCancel(context.Background())
	server := &http.Server{
		Handler:     d.checkOrigin(mux),
		BaseContext: func(net.Listener) context.Context { return requests },
		ErrorLog:    slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),

		MaxHeaderBytes: maxHeaderBytes,
		ConnState:      d.unfinished.noteState,
	}
	// Other machines can vanish without closing their connections. The timer costs a quick call a little.
	if !d.private {
		server.IdleTimeout = 10 * time.Minute
	}
	var wg sync.WaitGroup
	for _, listener := range listeners {
		wg.Go(func() {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				slog.Error("the listener failed", "error", err)
				d.Stop()
			}
		})
	}
	wg.Go(func() { d.serveWorkspaces(server) })
	d.onExit(func() error {
		drain, cancel := context.WithTimeout(context.Background(), drainTime)
		defer cancel()
		wg.Go(func() { mcp.Close(drain) })
		if server.Shutdown(drain) != nil {
			// Cut the calls short, and give them a moment to say so and be logged.
			last, cancel := context.WithTimeout(context.Background(), 300*time.Millisecond)
			defer cancel()
			time.AfterFunc(50*time.Millisecond, cancelRequests)
			_ = server.Shutdown(last) // Close deals with what is left.
			server.Close()
		}
		wg.Wait()
		cancelRequests()
		return nil
	})
}

// Status describes the daemon.
func (d *Daemon) Status() operation.DaemonStatus {
	cfg := d.Gateway.Config()
	s := operation.DaemonStatus{Version: version.String(), BuiltAt: d.builtAt, StartedAt: d.startedAt.UTC(), URL: d.PublicURL(),
		PID: os.Getpid(), Config: cfg.Path, Warnings: slices.Concat(cfg.Warnings, d.Gateway.Fleet.Roster().Policy.Warnings())}
	if d.DB.Down() {
		s.Warnings = append(slices.Clip(s.Warnings), "the database is not answering")
	}
	if err := d.storageProblem(); err != nil {
		s.StorageError = err.Error()
	}
	if err := d.configError.Load(); err != nil {
		s.ConfigError = (*err).Error()
	}
	return s
}

// BuiltAt returns when this program's file was written, or zero if unknown.
func BuiltAt() time.Time {
	path, _ := os.Executable()
	if info, err := os.Stat(path); err == nil {
		return info.ModTime().UTC()
	}
	return time.Time{}
}
