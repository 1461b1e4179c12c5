package gateway

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/upstream"
)

const judgeTimeout = 30 * time.Second

// itemsOf returns what is pinned of a listing.
func itemsOf(listing *upstream.Listing) []review.Item {
	var items []review.Item
	if text := listing.Hello.Instructions; text != "" {
		items = append(items, review.NewInstructions(text))
	}
	for _, tool := range listing.Tools {
		items = append(items, review.NewItem(review.Tool, tool.Name, tool.Raw))
	}
	for _, prompt := range listing.Prompts {
		items = append(items, review.NewItem(review.Prompt, prompt.Name, prompt.Raw))
	}
	return items
}

// index turns what a lister was shown into what callers are offered: all of it
// that the pins admit. If they cannot be read, it all waits until they can.
func (s *server) index(lister string, listing *upstream.Listing) *catalog.Offer {
	offer := catalog.NewOffer(s.alias, listing)
	if s.latest.Store(listing); s.entry.Trust == config.TrustAuto {
		return offer
	}
	s.gateway.pinning.Lock()
	defer s.gateway.pinning.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), judgeTimeout)
	defer cancel()
	items, shadows := itemsOf(listing), sync.OnceValue(s.gateway.shadows)
	reasons, err := s.gateway.ledger.Judge(ctx, review.List{ServerID: s.id, Viewer: lister, Trust: s.entry.Trust, Items: items,
		Shadows: func(tool string) bool { return shadows()[review.ToolName{Server: s.name, Tool: tool}].Check != "" }})
	if err != nil {
		slog.Error("cannot check a server's tools against their pins", "server", s.name, "error", err)
		reasons = slices.Repeat([]review.Reason{review.Unchecked}, len(items))
	}
	var holds []catalog.Hold
	for i, reason := range reasons {
		if reason != "" {
			holds = append(holds, catalog.Hold{Kind: string(items[i].Kind), Name: items[i].Name, Reason: string(reason)})
		}
	}
	if offer.Withhold(holds); len(holds) > 0 {
		s.log.Printf("holding %d of what it lists for approval", len(holds))
	}
	return offer
}

// shadows finds the tools that are named like another server's.
func (g *Gateway) shadows() map[review.ToolName]review.Finding {
	names := map[string][]string{}
	for name, s := range g.roster.Load().servers {
		if listing := s.latest.Load(); listing != nil {
			for _, tool := range listing.Tools {
				names[name] = append(names[name], tool.Name)
			}
		}
	}
	return review.Shadowing(names)
}

// rejudge releases what has been approved since it was held. The caller invalidates.
func (s *server) rejudge() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.judging.Lock()
	defer s.judging.Unlock()
	again := map[*catalog.Offer]*catalog.Offer{}
	fresh := func(lister string, offer *catalog.Offer) *catalog.Offer {
		if len(offer.Held) == 0 {
			return offer
		}
		if again[offer] == nil {
			again[offer] = s.index(lister, offer.Listing)
		}
		return again[offer]
	}
	for lister, offer := range s.known {
		s.known[lister] = fresh(lister, offer)
	}
	for sc, sl := range s.slots {
		sl.offer.Store(fresh(s.lister(sc), sl.offer.Load()))
	}
}

// heldError explains that what the caller asked for is held, or returns nil.
func (v *View) heldError(kind catalog.Kind, s *catalog.Server, asked string) error {
	for _, h := range s.Offer.Held {
		name := h.Label(s.Name)
		if v.caller.Route.Server != "" {
			name = h.Name
		}
		if h.Kind == kind.String() && name == asked {
			return forbid("The %s %q is held (%s) until an admin approves it, so the call did not run.\n%s",
				kind, asked, h.Reason, s.ReviewAction())
		}
	}
	return nil
}
