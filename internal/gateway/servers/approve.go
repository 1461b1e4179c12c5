package servers

import (
	"context"
	"strings"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
)

// Quarantine stops a server and hides it until it is approved.
func (r *Reviews) Quarantine(ctx context.Context, by *auth.Identity, name string) error {
	return r.Registry.changeServer(ctx, name, func(s *fleet.Server) error {
		if err := r.Registry.db.SetServerQuarantined(ctx, s.ID, true); err != nil {
			return err
		}
		r.Activity.RecordChange(by, "servers/quarantine", s.Name, "")
		return nil
	})
}

// Inspect runs a quarantined server just long enough to list it, and returns
// its review with what it listed.
func (r *Reviews) Inspect(ctx context.Context, by *auth.Identity, name string) (Review, error) {
	server, err := r.Registry.fleet.Roster().Find(name)
	if err != nil {
		return Review{}, err
	}
	if !server.Quarantined {
		return Review{}, fault.Conflict.Errorf(`%q is not quarantined; run "patchbay tools list %[1]s"`, server.Name)
	}
	r.Activity.RecordChange(by, "servers/inspect", server.Name, "")
	if err := server.Inspect(ctx); err != nil {
		return Review{}, fault.Unavailable.Errorf("cannot list the tools of %q: %w", server.Name, err)
	}
	return r.Get(ctx, name)
}

// Approve releases a server from quarantine, and admits what it has held. With
// a review's digest it approves just what that review showed, or nothing.
func (r *Reviews) Approve(ctx context.Context, by *auth.Identity, name, digest string) error {
	return r.approve(ctx, by, name, digest, false)
}

// ApproveWithoutSandbox is Approve for a proposed server that is to run with all the rights of the daemon's user.
func (r *Reviews) ApproveWithoutSandbox(ctx context.Context, by *auth.Identity, name, digest string) error {
	return r.approve(ctx, by, name, digest, true)
}

func (r *Reviews) approve(ctx context.Context, by *auth.Identity, name, digest string, withoutSandbox bool) error {
	return r.Registry.changeServer(ctx, name, func(s *fleet.Server) error {
		current, err := r.reviewOf(ctx, s, nil)
		switch {
		case err != nil:
			return err
		case digest != "" && digest != current.Digest:
			return fault.Conflict.Errorf(`%q has changed since it was shown, so nothing was approved; run "patchbay servers approve %[1]s" again`, s.Name)
		case current.Digest == "" && !withoutSandbox:
			return nil
		}
		if err := r.Registry.settleSandbox(ctx, s, withoutSandbox); err != nil {
			return err
		}

		var items []review.Item
		var names []string
		for _, reviewed := range current.Items {
			if reviewed.Held != "" {
				items = append(items, reviewed.item)
				names = append(names, reviewed.Name)
			}
		}
		if err := r.Ledger.Approve(ctx, s.ID, items); err != nil {
			return err
		}
		if s.Quarantined && r.Registry.OutsideHome(s.File) {
			if err := r.Registry.saveGrant(ctx, &s.Definition); err != nil {
				return err
			}
			if err := r.Registry.db.ApproveLaunches(ctx, s.File, launchID(&s.Definition)); err != nil {
				return err
			}
		}
		if err := r.Registry.db.SetServerQuarantined(ctx, s.ID, false); err != nil {
			return err
		}
		s.RecheckPins()
		if withoutSandbox {
			names = append(names, "without a sandbox")
		}
		r.Activity.RecordChange(by, "servers/approve", s.Name, strings.Join(names, ", "))
		return nil
	})
}
