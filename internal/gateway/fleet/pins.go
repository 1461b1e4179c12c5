package fleet

import (
	"cmp"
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

// pinsTimeout bounds the check of one listing against its pins.
const pinsTimeout = 30 * time.Second

// PinnedItems returns the parts of a listing that are pinned: those that a
// model reads as instructions.
func PinnedItems(listing *upstream.Listing) []review.Item {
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

// checkPins turns a listing into an offer, which has all of it that the pins
// admit. If the pins cannot be read, everything is held until they can.
func (s *Server) checkPins(owner string, listing *upstream.Listing) *catalog.Offer {
	s.latestListing.Store(listing)
	newOffer := catalog.NewOffer
	if s.Entry.LinkedBy != "" {
		newOffer = catalog.NewLinkOffer
	}
	offer := newOffer(s.Alias, listing)
	if s.Entry.Trust == config.TrustAuto {
		return offer
	}

	ctx, cancel := context.WithTimeout(s.fleet.closing, pinsTimeout)
	defer cancel()
	items := PinnedItems(listing)
	shadowing := sync.OnceValue(s.fleet.Roster().Shadowing)
	reasons, err := s.fleet.ledger.Check(ctx, review.List{
		ServerID: s.ID,
		Viewer:   owner,
		Trust:    s.Entry.Trust,
		Items:    items,
		Shadows:  func(tool string) bool { return shadowing()[review.ToolName{Server: s.Name, Tool: tool}].Check != "" },
	})
	if err != nil {
		if s.fleet.closing.Err() == nil {
			slog.Error("cannot check a server's tools against their pins", "server", s.Name, "error", err)
		}
		reasons = slices.Repeat([]review.Reason{review.Unchecked}, len(items))
	}

	var holds []catalog.Hold
	for i, reason := range reasons {
		if reason != "" {
			holds = append(holds, catalog.Hold{Kind: string(items[i].Kind), Name: items[i].Name, Reason: string(reason)})
		}
	}
	offer.Withhold(holds)
	if len(holds) > 0 {
		s.Log.Printf("holding %d of what it lists for approval", len(holds))
	}
	return offer
}

// Shadowing finds the tools that are named like another server's.
func (r *Roster) Shadowing() map[review.ToolName]review.Finding {
	toolsByServer := map[string][]string{}
	for name, server := range r.servers {
		if listing := server.LatestListing(); listing != nil {
			for _, tool := range listing.Tools {
				toolsByServer[name] = append(toolsByServer[name], tool.Name)
			}
		}
	}
	return review.Shadowing(toolsByServer)
}

// listsAny reports whether an offer shows callers one of these names, which are held for someone else.
func listsAny(offer *catalog.Offer, holds map[catalog.Hold]bool) bool {
	for hold := range holds {
		if offer.Get(catalog.Tool, hold.Name) != nil || offer.Get(catalog.Prompt, hold.Name) != nil || hold.Kind == string(review.Instructions) {
			return true
		}
	}
	return false
}

// RecheckPins releases whatever has been approved since it was held, and holds
// for every user what has been held for one.
func (s *Server) RecheckPins() {
	s.pinsMu.Lock()
	defer s.pinsMu.Unlock()
	s.recheckQueued.Store(false)
	rechecked := map[*upstream.Listing]*catalog.Offer{}
	offers, holds := s.Offers(), map[catalog.Hold]bool{}
	for offer := range offers {
		for _, hold := range offer.Held {
			holds[hold] = true
		}
	}
	for offer, owner := range offers {
		if len(offer.Held) > 0 || offer != catalog.Unknown && listsAny(offer, holds) {
			rechecked[offer.Listing] = s.checkPins(owner, offer.Listing)
		}
	}
	if len(rechecked) == 0 {
		return
	}

	defer s.fleet.invalidate()
	s.mu.Lock()
	defer s.mu.Unlock()
	for owner, offer := range s.offers {
		s.offers[owner] = cmp.Or(rechecked[offer.Listing], offer)
	}
	for _, slot := range s.slots {
		if offer := rechecked[slot.offer.Load().Listing]; offer != nil {
			slot.offer.Store(offer)
		}
	}
}

// recheckPinsSoon runs RecheckPins in the background, since this server's pins
// may be stuck behind a slow write.
func (s *Server) recheckPinsSoon() {
	if s.recheckQueued.CompareAndSwap(false, true) {
		s.fleet.background.Go(s.RecheckPins)
	}
}
