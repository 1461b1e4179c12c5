package gateway

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config/clients"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/store"
)

// A Review is all that an admin should see of a server before approving it.
// It has unreviewed text, so it is never shown to a model.
type Review struct {
	Server      string          `json:"server"`
	Quarantined bool            `json:"quarantined"`
	Origin      string          `json:"origin,omitempty" doc:"The file that has a quarantined entry, or the user who added it."`
	Entry       json.RawMessage `json:"entry,omitempty" doc:"A quarantined server's entry. Keys in its env and headers are masked."`
	Items       []ReviewItem    `json:"items"`
	Digest      string          `json:"digest" doc:"Identifies what approval would admit. Empty if nothing waits."`
}

// A ReviewItem is a tool, a prompt or instructions that is held, or that the
// scan objects to.
type ReviewItem struct {
	Kind     review.Kind      `json:"kind" enum:"tool,prompt,instructions"`
	Name     string           `json:"name" doc:"With invisible characters spelt out."`
	Held     review.Reason    `json:"held,omitempty" enum:"changed,new,flagged,unchecked"`
	Findings []review.Finding `json:"findings,omitempty"`
	Diff     string           `json:"diff,omitempty" doc:"A unified diff from the approved version."`

	item   review.Item
	lister string
}

// Review returns what waits for approval on one server.
func (g *Gateway) Review(ctx context.Context, by *auth.Identity, name string) (Review, error) {
	if err := by.Require(auth.Administer); err != nil {
		return Review{}, err
	}
	s, err := g.roster.Load().find(name)
	if err != nil {
		return Review{}, err
	}
	return s.review(ctx, g.shadows())
}

// Reviews returns the reviews that have something to say, in order of name.
func (g *Gateway) Reviews(ctx context.Context, by *auth.Identity) ([]Review, error) {
	if err := by.Require(auth.Administer); err != nil {
		return nil, err
	}
	reviews, servers, shadows := []Review{}, g.roster.Load().servers, g.shadows()
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		r, err := servers[name].review(ctx, shadows)
		if err != nil {
			return nil, err
		}
		if r.Quarantined || len(r.Items) > 0 {
			reviews = append(reviews, r)
		}
	}
	return reviews, nil
}

// AwaitingReview names the servers that are quarantined or have something held,
// for any user. Unlike Reviews it scans nothing, and so is cheap.
func (g *Gateway) AwaitingReview(by *auth.Identity) ([]string, error) {
	if err := by.Require(auth.Administer); err != nil {
		return nil, err
	}
	names := []string{}
	for name, s := range g.roster.Load().servers {
		waits := s.quarantined
		for offer := range s.listers() {
			waits = waits || len(offer.Held) > 0
		}
		if waits {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

func (s *server) review(ctx context.Context, shadows map[review.ToolName]review.Finding) (r Review, err error) {
	r = Review{Server: s.name, Quarantined: s.quarantined, Items: []ReviewItem{}}
	var waiting []string
	if s.quarantined {
		r.Origin, r.Entry = cmp.Or(s.file, s.addedBy), json.RawMessage(wire.Marshal(clients.Mask(s.entry)))
		waiting = append(waiting, s.id, s.entryHash)
	}
	for _, it := range s.reviewItems() {
		it.Findings = review.Scan(it.item)
		if shadow, ok := shadows[review.ToolName{Server: s.name, Tool: it.item.Name}]; ok && it.Kind == review.Tool {
			it.Findings = append(it.Findings, shadow)
		}
		if it.Held != "" {
			waiting = append(waiting, it.item.Hash)
			if it.Diff, err = s.gateway.ledger.Diff(ctx, s.id, it.lister, it.item); err != nil {
				return r, err
			}
		}
		if it.Held != "" || it.Findings != nil {
			r.Items = append(r.Items, it)
		}
	}
	if waiting != nil {
		sum := sha256.Sum256([]byte(strings.Join(waiting, " ")))
		r.Digest = hex.EncodeToString(sum[:16])
	}
	return r, nil
}

// listers returns what any user is being shown, and for whom it was listed.
func (s *server) listers() map[*catalog.Offer]string {
	listers := map[*catalog.Offer]string{}
	s.mu.Lock()
	for lister, offer := range s.known {
		listers[offer] = lister
	}
	for sc, sl := range s.slots {
		listers[sl.offer.Load()] = s.lister(sc)
	}
	s.mu.Unlock()
	return listers
}

// reviewItems returns each version of each item that any user is being shown
// or, for a quarantined server, that its inspection found.
func (s *server) reviewItems() []ReviewItem {
	listers := s.listers()
	if s.quarantined {
		listers[catalog.NewOffer(s.name, s.latest.Load())] = review.Everyone
	}
	byHash := map[string]ReviewItem{}
	for offer, lister := range listers {
		reasons := map[catalog.Hold]string{}
		for _, h := range offer.Held {
			reasons[catalog.Hold{Kind: h.Kind, Name: h.Name}] = h.Reason
		}
		for _, it := range itemsOf(offer.Listing) {
			held := review.Reason(reasons[catalog.Hold{Kind: string(it.Kind), Name: it.Name}])
			if s.quarantined {
				held = review.New
			}
			if byHash[it.Hash].Held == "" {
				byHash[it.Hash] = ReviewItem{Kind: it.Kind, Name: review.Visible(it.Name), Held: held, item: it, lister: lister}
			}
		}
	}
	return slices.SortedFunc(maps.Values(byHash), func(a, b ReviewItem) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.item.Hash, b.item.Hash))
	})
}

// Approve releases a server from quarantine, and admits what it has held. With
// a review's digest it approves just what that review showed, or nothing.
func (g *Gateway) Approve(ctx context.Context, by *auth.Identity, name, digest string) error {
	return g.manage(ctx, by, name, func(s *server) error {
		r, err := s.review(ctx, nil)
		switch {
		case err != nil:
			return err
		case digest != "" && digest != r.Digest:
			return fault.Conflict.Errorf(`%q has changed since it was shown, so nothing was approved; run "patchbay servers approve %[1]s" again`, s.name)
		case r.Digest == "":
			return nil
		}
		var items []review.Item
		var names []string
		for _, it := range r.Items {
			if it.Held != "" {
				items, names = append(items, it.item), append(names, it.Name)
			}
		}
		if err := g.ledger.Approve(ctx, s.id, items); err != nil {
			return err
		}
		if s.quarantined && g.OutsideHome(s.file) {
			if err := g.db.ApproveLaunches(ctx, s.file, s.launch()); err != nil {
				return err
			}
		}
		if err := g.db.SetServerQuarantined(ctx, s.id, false); err != nil {
			return err
		}
		g.recordReview(by, "approve", s.name, strings.Join(names, ", "))
		return nil
	})
}

// recordReview logs an admin's decision about a server.
func (g *Gateway) recordReview(by *auth.Identity, verb, server, detail string) {
	g.activity.Record(store.Call{At: time.Now(), User: by.UserName, TokenID: by.TokenID, Method: "servers/" + verb,
		Server: server, Outcome: store.OutcomeOK, Arguments: clipName(detail)})
}
