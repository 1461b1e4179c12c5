package servers

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config/clients"
	"github.com/patchbay/patchbay/internal/gateway/activity"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
)

// A Review is all that an admin should see of a server before approving it.
// It has unreviewed text, so it is never shown to a model.
type Review struct {
	Server      string          `json:"server"`
	Quarantined bool            `json:"quarantined"`
	Origin      string          `json:"origin,omitempty" doc:"The file that has a quarantined entry, or the user who added it."`
	Entry       json.RawMessage `json:"entry,omitempty" doc:"A quarantined server's entry. Keys in its env and headers are masked."`
	Sandbox     string          `json:"sandbox,omitempty" doc:"What a quarantined server's command would be able to reach."`
	Sandboxed   bool            `json:"sandboxed,omitempty" doc:"Whether a quarantined server would run in a sandbox."`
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

	item review.Item
	// heldFor are the owners of the listings in which it is held.
	heldFor []string
}

// Reviews shows admins what waits for their approval, and carries out their decisions.
type Reviews struct {
	Registry *Registry
	Ledger   *review.Ledger
	// Activity records the decisions.
	Activity *activity.Log
}

// Get returns what waits for approval on one server.
func (r *Reviews) Get(ctx context.Context, name string) (Review, error) {
	roster := r.Registry.fleet.Roster()
	server, err := roster.Find(name)
	if err != nil {
		return Review{}, err
	}
	return r.reviewOf(ctx, server, roster.Shadowing())
}

// List returns the reviews that have something to say, in order of name.
func (r *Reviews) List(ctx context.Context) ([]Review, error) {
	roster := r.Registry.fleet.Roster()
	shadowing := roster.Shadowing()
	reviews := []Review{}
	for server := range roster.All() {
		one, err := r.reviewOf(ctx, server, shadowing)
		if err != nil {
			return nil, err
		}
		if one.Quarantined || len(one.Items) > 0 {
			reviews = append(reviews, one)
		}
	}
	return reviews, nil
}

// Pending names the servers that are quarantined or have something held, for
// any user. Unlike List it scans nothing, and so is cheap.
func (r *Reviews) Pending() []string {
	names := []string{}
	for server := range r.Registry.fleet.Roster().All() {
		waits := server.Quarantined
		for offer := range server.Offers() {
			waits = waits || len(offer.Held) > 0
		}
		if waits {
			names = append(names, server.Name)
		}
	}
	return names
}

func (r *Reviews) reviewOf(ctx context.Context, s *fleet.Server, shadowing map[review.ToolName]review.Finding) (Review, error) {
	result := Review{Server: s.Name, Quarantined: s.Quarantined, Items: []ReviewItem{}}
	// The digest is a hash of everything that an approval would admit.
	var toAdmit []string
	if s.Quarantined {
		result.Origin = cmp.Or(s.File, s.AddedBy)
		result.Entry = json.RawMessage(wire.Marshal(clients.Mask(s.Entry)))
		if !s.InProject() {
			result.Sandbox, result.Sandboxed = s.Entry.DescribeSandbox(), s.Entry.Sandbox.IsOn()
		}
		toAdmit = append(toAdmit, s.ID, s.EntryHash)
	}
	for _, candidate := range reviewCandidates(s) {
		candidate.Findings = review.Scan(candidate.item)
		finding, shadows := shadowing[review.ToolName{Server: s.Name, Tool: candidate.item.Name}]
		if shadows && candidate.Kind == review.Tool {
			candidate.Findings = append(candidate.Findings, finding)
		}
		if candidate.Held != "" {
			diff, err := r.Ledger.Diff(ctx, s.ID, candidate.heldFor, candidate.item)
			if err != nil {
				return result, err
			}
			candidate.Diff = diff
			toAdmit = append(toAdmit, candidate.item.Hash)
		}
		if candidate.Held != "" || candidate.Findings != nil {
			result.Items = append(result.Items, candidate)
		}
	}
	if toAdmit != nil {
		sum := sha256.Sum256([]byte(strings.Join(toAdmit, " ")))
		result.Digest = hex.EncodeToString(sum[:16])
	}
	return result, nil
}

// reviewCandidates returns each version of each item that any user is being
// shown or, for a quarantined server, that its inspection found.
func reviewCandidates(s *fleet.Server) []ReviewItem {
	offers := s.Offers()
	if s.Quarantined {
		offers[catalog.NewOffer(s.Name, s.LatestListing())] = review.Everyone
	}
	type itemName struct{ kind, name string }
	byHash := map[string]ReviewItem{}
	for offer, owner := range offers {
		reasons := map[itemName]review.Reason{}
		for _, hold := range offer.Held {
			reasons[itemName{kind: hold.Kind, name: hold.Name}] = review.Reason(hold.Reason)
		}
		for _, item := range fleet.PinnedItems(offer.Listing) {
			held := reasons[itemName{kind: string(item.Kind), name: item.Name}]
			if s.Quarantined {
				held = review.New
			}
			// A version that is held for any user counts as held.
			candidate := byHash[item.Hash]
			if candidate.Held == "" {
				candidate = ReviewItem{Kind: item.Kind, Name: review.Visible(item.Name), Held: held, item: item}
			}
			if held != "" {
				candidate.heldFor = append(candidate.heldFor, owner)
			}
			byHash[item.Hash] = candidate
		}
	}
	return slices.SortedFunc(maps.Values(byHash), func(a, b ReviewItem) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.item.Hash, b.item.Hash))
	})
}
