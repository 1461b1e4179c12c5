package gateway

import (
	"context"
	"iter"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// favorites are a user's most used tools, as they were when one conversation
// began. They stay so, because a list that changed would empty the model's prompt cache.
type favorites struct {
	// paths has the most used first.
	paths []string
	// lastUsed is when the conversation last listed or searched, in Unix seconds.
	lastUsed atomic.Int64
}

func (c *Caller) conversation() ownedName { return ownedName{owner: c.UserID, name: c.scope().Session} }

// fixFavorites chooses the favorites of a caller's conversation, if it needs them
// and has none. For a caller without a session, a long pause ends a conversation.
func (v *View) fixFavorites(ctx context.Context) {
	if v.chosenMode() != ModeLean || v.LeanListsAll() {
		return
	}
	chosen, now := v.favorites(), time.Now()
	isOver := chosen != nil && v.caller.Session == nil &&
		now.Sub(time.Unix(chosen.lastUsed.Load(), 0)) > time.Duration(v.roster.Config.Limits.SessionTimeout)
	if chosen == nil || isOver {
		paths, err := v.gateway.Activity.MostUsed(ctx, v.caller.UserName)
		if err != nil {
			slog.Warn("a lean list goes without its user's most used tools", "error", err)
		}
		chosen = &favorites{paths: paths}
		v.gateway.favorites.put(v.caller.conversation(), chosen)
	}
	chosen.lastUsed.Store(now.Unix())
}

// favorites returns those of the caller's conversation, or nil.
func (v *View) favorites() *favorites {
	if v.chosenMode() != ModeLean {
		return nil
	}
	chosen, _ := v.gateway.favorites.get(v.caller.conversation())
	return chosen
}

// leanRoom returns how many of the servers' tools a lean list should have at
// most, and how many the client can take.
func (v *View) leanRoom() (wanted, possible int) {
	possible = math.MaxInt
	if limit := v.caller.Route.MaxTools; limit > 0 {
		possible = max(limit-LeanBuiltins, 0)
	}
	return min(v.roster.Config.Limits.ListedTools, possible), possible
}

// serverTools yields the caller's tools that are not built in.
func (v *View) serverTools() iter.Seq[catalog.Offered] {
	return func(yield func(catalog.Offered) bool) {
		for server, tool := range v.Entries(catalog.Tool) {
			if !server.IsBuiltin() && !yield(catalog.Offered{Server: server, Entry: tool}) {
				return
			}
		}
	}
}

// LeanListsAll reports whether the mode lean has room for all of the servers' tools.
func (v *View) LeanListsAll() bool {
	room, _ := v.leanRoom()
	for range v.serverTools() {
		if room--; room < 0 {
			return false
		}
	}
	return true
}

// leanTools returns the servers' tools that the mode lean lists, in their usual order.
func (v *View) leanTools() []catalog.Offered {
	all := slices.Collect(v.serverTools())
	wanted, possible := v.leanRoom()
	if len(all) <= wanted {
		return all
	}
	isChosen := map[string]bool{}
	choose := func(limit int, path string) {
		if len(isChosen) < limit {
			isChosen[path] = true
		}
	}
	// Those that a client asks about come first, since they cannot be called in any other way.
	for _, needs := range []func(*config.Server, string) bool{(*config.Server).ConfirmsTool, (*config.Server).AlwaysLists} {
		for _, tool := range all {
			if needs(tool.Server.Entry, tool.Name) {
				choose(possible, tool.Path)
			}
		}
	}
	if used := v.favorites(); used != nil {
		isOffered := map[string]bool{}
		for _, tool := range all {
			isOffered[tool.Path] = true
		}
		for _, path := range used.paths {
			if isOffered[path] {
				choose(wanted, path)
			}
		}
	}
	return slices.DeleteFunc(all, func(tool catalog.Offered) bool { return !isChosen[tool.Path] })
}

// unlistedBuiltins returns the line that names the built-in tools which the mode lean leaves out, or "".
func (v *View) unlistedBuiltins() string {
	var names []string
	builtin := v.snapshot.Builtin()
	for _, tool := range builtin.Offer.All(catalog.Tool) {
		if !leadsToOthers(builtin, tool) && v.isListed(builtin, tool) {
			names = append(names, tool.Name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return "Patchbay has more tools, which search_tools and describe_tool explain and call_tool_* call: " + strings.Join(names, ", ") + "."
}
