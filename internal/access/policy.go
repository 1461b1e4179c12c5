package access

import (
	"fmt"
	"maps"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/policy"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/spell"
	"github.com/patchbay/patchbay/internal/config"
)

// A Policy is what one configuration says about access: its profiles and its
// rules. It never changes, and a reload makes a new one.
type Policy struct {
	profiles map[string]config.Profile
	rules    policy.Rules
}

// NewPolicy checks and compiles the profiles and rules of a configuration.
func NewPolicy(cfg *config.Config) (*Policy, error) {
	rules, err := policy.Compile(cfg.Rules)
	if err == nil {
		err = policy.CheckProfiles(cfg.Profiles)
	}
	if err != nil {
		return nil, fault.Invalid.Errorf("%s: %w", cfg.Path, err)
	}
	return &Policy{profiles: cfg.Profiles, rules: rules}, nil
}

// Warnings names what the rules say that compiles, but cannot be meant.
func (p *Policy) Warnings() []string { return p.rules.Warnings() }

// CheckProfile returns an error if the configuration has no such profile.
func (p *Policy) CheckProfile(name string) error {
	if _, exists := p.profiles[name]; !exists {
		return fault.NotFound.Errorf("there is no profile %q%s", name, spell.Hint(name, maps.Keys(p.profiles)))
	}
	return nil
}

// everyProfile reports whether each of the subject's profiles passes a test.
// A profile that has been deleted from the configuration passes none.
func (p *Policy) everyProfile(subject *auth.Identity, passes func(config.Profile) bool) bool {
	for _, name := range subject.Scope.Profiles {
		profile, exists := p.profiles[name]
		if !exists || !passes(profile) {
			return false
		}
	}
	return true
}

// ruleUser returns the subject as a rule's condition sees it.
func ruleUser(subject *auth.Identity) policy.User {
	return policy.User{Name: subject.UserName, Role: string(subject.Role), Agent: subject.Scope.Agent, Organizations: subject.Organizations()}
}

// An Audience is a set of subjects for whom a policy lists the same things, so
// that a list which was computed for one of them can be kept for the rest.
type Audience struct {
	anonymous bool
	// limits spells out the profiles and the tool patterns of a limited token.
	limits string
	// verdicts says how each rule's condition comes out for them.
	verdicts string
}

// AudienceOf returns the audience that a subject belongs to.
func (p *Policy) AudienceOf(subject *auth.Identity) (audience Audience) {
	if isLimited(subject) {
		audience.limits = fmt.Sprintf("%q %q", subject.Scope.Profiles, subject.Scope.Tools)
	}
	audience.anonymous = subject.IsAnonymous()
	audience.verdicts = p.rules.Verdicts(ruleUser(subject))
	return audience
}

// Endpoint is the MCP endpoint as a whole. A subject who is bound to a profile
// that no longer exists is shut out of it.
type Endpoint struct {
	Policy *Policy
	// Profile is the one that the subject's route names, if any.
	Profile string
}

func (e Endpoint) decide(subject *auth.Identity, _ Right) Decision {
	for _, name := range subject.Scope.Profiles {
		err := e.Policy.CheckProfile(name)
		switch {
		case err == nil:
		case name == e.Profile:
			return denied(err)
		default:
			return forbidden("this token is bound to the profile %q, which no longer exists", name)
		}
	}
	return allowed
}
