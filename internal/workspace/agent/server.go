// Package agent owns the program that runs inside a workspace: a Unix socket
// that serves one directory's processes, terminals and files, and its client.
package agent

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/patchbay/patchbay/internal/workspace/sources"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// maxMessage bounds one request or response.
const maxMessage = 64 << 20

// Options configure a Server.
type Options struct {
	// Dir is the directory to serve.
	Dir string
	// SecretHash, if set, is the HashSecret of the bearer token that every call
	// must carry. The agent is given only the hash because the processes that it
	// runs can read its arguments.
	SecretHash string
	// Context, if set, is watched and served by the context RPCs.
	Context *sources.Tracker
}

// Server implements AgentService for one directory.
type Server struct {
	dir        string
	root       *os.Root
	secretHash string
	tracker    *sources.Tracker
	loopback   *loopback

	// writing keeps two edits of a file from losing one of them.
	writing sync.Mutex
	// work counts calls and the goroutines of processes, for Serve to wait on.
	work sync.WaitGroup

	mu     sync.Mutex
	closed bool
	env    map[string]string
	// processes has the oldest first.
	processes []*process
	// busy counts what keeps the workspace from being idle.
	busy     int
	lastUsed time.Time
}

// New returns a Server, which Serve runs and then releases.
func New(opts Options) (*Server, error) {
	dir, err := filepath.Abs(opts.Dir)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("open the directory to serve: %w", err)
	}
	return &Server{dir: dir, root: root, secretHash: opts.SecretHash, tracker: opts.Context, loopback: newLoopback(), lastUsed: time.Now()}, nil
}

// HashSecret gives the value of Options.SecretHash that admits secret.
func HashSecret(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// Serve answers HTTP/1.1 and HTTP/2 on ln until ctx ends. It ends every process
// before it closes ln, so a socket that is gone means that they are too.
func (s *Server) Serve(ctx context.Context, ln net.Listener) error {
	defer s.root.Close()
	reserveThreads(spareThreads)
	mux := http.NewServeMux()
	mux.Handle(agentv1.NewAgentServiceHandler(s,
		connect.WithReadMaxBytes(maxMessage),
		connect.WithCompression("gzip", nil, nil))) // A local socket gains nothing by it.
	srv := &http.Server{
		Handler:           s.authenticate(mux),
		Protocols:         new(http.Protocols),
		ReadHeaderTimeout: time.Minute,
	}
	srv.Protocols.SetHTTP1(true)
	srv.Protocols.SetUnencryptedHTTP2(true)

	ctx, stopWatching := context.WithCancel(ctx)
	if s.tracker != nil {
		s.work.Go(func() { s.tracker.Watch(ctx) })
	}
	served := make(chan error, 1)
	s.work.Go(func() { served <- srv.Serve(ln) })
	var err error
	select {
	case err = <-served:
	case <-ctx.Done():
	}
	stopWatching()
	s.endProcesses()
	err = errors.Join(err, srv.Close())
	s.work.Wait()
	return err
}

// authenticate checks the secret, and counts the call as work.
func (s *Server) authenticate(next http.Handler) http.Handler {
	errs := connect.NewErrorWriter()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := s.beginCall(r); err != nil {
			_ = errs.Write(w, r, err) // It fails only if the caller has gone.
			return
		}
		defer s.work.Done()
		next.ServeHTTP(w, r)
	})
}

func (s *Server) beginCall(r *http.Request) error {
	secret := strings.TrimSpace(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer"))
	switch {
	case s.secretHash == "" && secret != "":
		// A workspace could link its socket to this one, and have the daemon run its commands here.
		return errorf(connect.CodeUnauthenticated, "this agent is standalone: call it without a secret")
	case s.secretHash != "" && subtle.ConstantTimeCompare([]byte(HashSecret(secret)), []byte(s.secretHash)) != 1:
		return errorf(connect.CodeUnauthenticated, "this agent answers only the daemon that started it: use `patchbay workspaces`")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return stopping()
	}
	s.work.Add(1)
	return nil
}

// GetInfo implements AgentService.
func (s *Server) GetInfo(context.Context, *agentv1.GetInfoRequest) (*agentv1.GetInfoResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	info := &agentv1.GetInfoResponse{Directory: s.dir, Pid: int32(os.Getpid())}
	if s.busy == 0 {
		info.IdleMs = time.Since(s.lastUsed).Milliseconds()
	}
	return info, nil
}

// SetEnvironment implements AgentService.
func (s *Server) SetEnvironment(_ context.Context, req *agentv1.SetEnvironmentRequest) (*agentv1.SetEnvironmentResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.env = req.Env
	return &agentv1.SetEnvironmentResponse{}, nil
}

// markUsed restarts the idle clock, and adds busy to the count of what holds it at zero.
func (s *Server) markUsed(busy int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.busy += busy
	s.lastUsed = time.Now()
}

func errorf(code connect.Code, format string, args ...any) error {
	return connect.NewError(code, fmt.Errorf(format, args...))
}

func stopping() error { return errorf(connect.CodeUnavailable, "the agent is stopping") }
