package chat

import (
	"context"
	"crypto/subtle"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/chat/acp"
	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/store"
)

// A running agent reaches the model and the gateway's tools through a port inside
// its workspace. That port leads to this worker alone, and closes when the agent ends.

// serveAgent serves the model proxy and the gateway's tools to whoever has the token.
// The function that it returns stops the agent's work, and waits for the requests to end.
func (h *Harness) serveAgent(listener net.Listener, token string, c store.Chat, r *recorder, approvals *approvalQueue) (stop func()) {
	tools, endTools := h.ServeTools(func(ctx context.Context) (*gateway.Caller, error) {
		caller, err := h.Workspaces.Tools.lastingCallerOf(ctx, c)
		caller.Parked = approvals.watchParked
		return caller, err
	})
	proxy := llm.NewProxy(modelAccount{models: h.Models, chat: c, recorder: r})

	// Each request holds serving for reading, so that taking it waits for them all.
	var serving sync.RWMutex
	requests, endRequests := context.WithCancel(context.Background())
	server := &http.Server{
		BaseContext:       func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		serving.RLock()
		defer serving.RUnlock()
		switch {
		case requests.Err() != nil || !hasToken(req, token):
			llm.WriteError(w, http.StatusUnauthorized, "this address is for one chat's agent, and needs its token")
		case strings.HasPrefix(req.URL.Path, "/mcp"):
			tools.ServeHTTP(w, req)
		default:
			proxy.ServeHTTP(w, req)
		}
	})
	const maxConnections = 128
	var accepting sync.WaitGroup
	accepting.Go(func() { _ = server.Serve(netutil.LimitListener(listener, maxConnections)) }) // It ends with an error when it is closed.
	return func() {
		r.stop()
		endRequests()
		server.Close()
		accepting.Wait()
		endTools()
		serving.Lock()
		defer serving.Unlock()
		approvals.watchers.Wait()
	}
}

// hasToken looks for the token in the two places where the vendors' clients put a key.
func hasToken(r *http.Request, token string) bool {
	matches := func(given string) bool { return subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1 }
	return matches(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")) || matches(r.Header.Get("X-Api-Key"))
}

// A modelAccount is the [llm.Account] that counts an agent's requests to the model as the steps of its chat's turn.
type modelAccount struct {
	models *Models
	// chat is as it was when the agent started.
	chat     store.Chat
	recorder *recorder
}

// Target looks the model up for each request, so that disabling it or removing a key takes effect at once.
func (a modelAccount) Target(ctx context.Context) (llm.Target, error) {
	m, err := a.models.resolveFor(ctx, a.chat)
	if err != nil && fault.KindOf(err) == fault.Internal {
		return llm.Target{}, errors.New("the model could not be looked up")
	} else if err != nil {
		a.recorder.endTurn(turnFailed(err))
	}
	return llm.Target{Provider: m.provider, Model: acp.RequestedModel(m.Model), Limits: m.limits}, err
}

// Admit implements [llm.Account].
func (a modelAccount) Admit(context.Context) error { return a.recorder.admitStep() }

// Record implements [llm.Account].
func (a modelAccount) Record(ctx context.Context, usage llm.Usage, stop llm.Stop) {
	a.recorder.recordStep(ctx, usage)
	if stop != llm.Finished {
		a.recorder.endTurn(cutReply(stop, a.recorder.model.limits))
	}
}

// KeyRefused ends the turn, since an agent would try again for minutes and then ask to be logged in.
func (a modelAccount) KeyRefused(failure *llm.Error) {
	a.recorder.endTurn(modelFailed(a.chat, failure))
}
