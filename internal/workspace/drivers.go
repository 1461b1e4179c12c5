package workspace

import (
	"context"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/replica"
	"github.com/patchbay/patchbay/internal/store/vault"
)

// Drivers finds the driver of a workspace, on this replica or on another, and
// decides whether a driver that cannot confine its workspaces may be used.
type Drivers struct {
	// ctx ends when the Service closes.
	ctx    context.Context
	db     *store.DB
	vault  *vault.Vault
	peers  *replica.Peers
	home   string
	byName map[string]Driver
}

func (ds *Drivers) named(name string) (Driver, error) {
	if d, ok := ds.byName[name]; ok {
		return d, nil
	}
	return nil, fault.Unavailable.Errorf("this daemon has no workspace driver %q: choose another template, or see docs/templates.md", name)
}

// of returns the driver that reaches a workspace from this replica.
func (ds *Drivers) of(spec Spec) (Driver, error) {
	if ds.peers != nil && spec.Home != "" && spec.Home != ds.home {
		return remoteDriver{local: ds}, nil
	}
	return ds.named(spec.Template.Driver)
}

// checkConfinement returns why a driver's workspaces are unconfined, and refuses them
// unless an admin has allowed it.
func (ds *Drivers) checkConfinement(ctx context.Context, driver string) (unconfined string, err error) {
	d, err := ds.named(driver)
	if err != nil {
		return "", err
	}
	unconfined = d.Unconfined()
	if unconfined == "" {
		return "", nil
	}
	allowed, err := ds.db.UnconfinedAllowed(ctx, driver)
	if err == nil && !allowed {
		err = fault.Forbidden.Errorf("the workspace would be unconfined: %s. Use a template with the container driver, "+
			"or have an admin accept this once with `patchbay workspaces allow-unconfined`", unconfined)
	}
	return unconfined, err
}

// AllowUnconfined gives or withdraws permission to run local workspaces where
// they cannot be confined.
func (ds *Drivers) AllowUnconfined(ctx context.Context, c *auth.Identity, allow bool) error {
	return ds.db.AllowUnconfined(ctx, "local", c.UserID, allow)
}
