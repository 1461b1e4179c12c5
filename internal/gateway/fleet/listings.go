package fleet

import (
	"context"
	"log/slog"
	"time"

	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/upstream"
)

// storeTimeout bounds the writing of one listing.
const storeTimeout = 10 * time.Second

// loadListings gives a new server the offers that earlier instances of the
// same entry made, so that it need not run to be listed.
func (s *Server) loadListings(ctx context.Context) error {
	rows, err := s.fleet.db.Listings(ctx, s.ID, s.EntryHash)
	if err != nil {
		return err
	}
	for _, row := range rows {
		listing, err := upstream.DecodeListing(row.Data)
		if err != nil {
			continue // The server will be listed again.
		}
		s.offers[row.UserID] = s.checkPins(row.UserID, listing)
	}
	return nil
}

// storeListing keeps a listing for loadListings.
func (s *Server) storeListing(owner string, listing *upstream.Listing) {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	row := store.Listing{ServerID: s.ID, UserID: owner, EntryHash: s.EntryHash, Data: listing.Encode()}
	if err := s.fleet.db.PutListing(ctx, row); err != nil {
		slog.Warn("cannot store a server's tools", "server", s.Name, "error", err)
	}
}

// LatestListing returns what any instance, or an inspection, last listed. It
// is nil if the server has never been listed.
func (s *Server) LatestListing() *upstream.Listing { return s.latestListing.Load() }

// Offers returns each offer that any caller is being shown, with its listing owner.
func (s *Server) Offers() map[*catalog.Offer]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	owners := map[*catalog.Offer]string{}
	for owner, offer := range s.offers {
		owners[offer] = owner
	}
	for scope, slot := range s.slots {
		owners[slot.offer.Load()] = s.listingOwner(scope)
	}
	return owners
}
