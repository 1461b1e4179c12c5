package workspace

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/patchbay/patchbay/internal/store"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// cacheID names the caches that a workspace shares. Whoever can write to a cache
// can run code in every workspace that uses it, so all of these must be the same.
func cacheID(w store.Workspace, driver string) string {
	sum := sha256.Sum256([]byte(strings.Join([]string{w.OwnerID, w.Plan.Organization, w.Plan.Template, driver, w.Plan.Repo}, "\x00")))
	return hex.EncodeToString(sum[:16])
}

// prepareHome configures git in a workspace's home and attaches its caches. It
// returns the variables that lead to caches. The workspace works without either,
// so what fails inside it is only logged.
func (js *jobs) prepareHome(ctx context.Context, w store.Workspace, author store.Author) (env map[string]string, err error) {
	places := specOf(w).Template.Caches
	request := &agentv1.PrepareHomeRequest{GitConfig: gitConfigFor(author)}
	for _, name := range slices.Sorted(maps.Keys(places)) {
		request.Caches = append(request.Caches, &agentv1.Cache{Name: name, Link: places[name].InHome()})
	}
	prepared, err := js.agents.of(w).PrepareHome(ctx, request)
	if connect.CodeOf(err) == connect.CodeUnimplemented {
		return map[string]string{}, nil // A pod's image may have an older agent.
	} else if err != nil {
		return nil, err
	}
	js.records.appendLog(ctx, w.ID, strings.Join(prepared.Problems, "\n"))
	env = map[string]string{}
	for name, path := range prepared.CachePaths {
		if variable := places[name].Variable(); variable != "" {
			env[variable] = path
		}
	}
	return env, nil
}
