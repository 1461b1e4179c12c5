package gateway

import (
	"maps"

	"github.com/patchbay/patchbay/internal/access/policy"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/spell"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// inProfiles reports whether each of the caller's profiles passes a test. One
// that has been deleted passes none.
func (v *View) inProfiles(passes func(config.Profile) bool) bool {
	for _, name := range v.caller.Scope.Profiles {
		if p, ok := v.roster.config.Profiles[name]; !ok || !passes(p) {
			return false
		}
	}
	return true
}

// sees reports whether the caller's profiles include any of a server.
func (v *View) sees(s *catalog.Server) bool {
	return v.inProfiles(func(p config.Profile) bool { return policy.HasServer(p, s.Name) })
}

func outsideProfile(s *catalog.Server) error {
	return fault.Forbidden.Errorf("the server %q is not in this caller's profile", s.Name)
}

// CheckProfile returns an error if the configuration has no such profile.
func (g *Gateway) CheckProfile(name string) error { return g.roster.Load().checkProfile(name) }

func (r *roster) checkProfile(name string) error {
	if _, ok := r.config.Profiles[name]; !ok {
		return fault.NotFound.Errorf("there is no profile %q%s", name, spell.Hint(name, maps.Keys(r.config.Profiles)))
	}
	return nil
}

// checkProfiles shuts out a caller whose profile is gone.
func (v *View) checkProfiles() error {
	for _, name := range v.caller.Scope.Profiles {
		switch err := v.roster.checkProfile(name); {
		case err == nil:
		case name == v.caller.Route.Profile:
			return err
		default:
			return fault.Forbidden.Errorf("this token is bound to the profile %q, which no longer exists", name)
		}
	}
	return nil
}
