package sso

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/store"
)

// CheckOrganizations reports what is wrong with the settings' Organizations.
func (s *Settings) CheckOrganizations() error {
	for _, mapping := range s.Organizations {
		group, organization := splitMapping(mapping)
		if group == "" {
			return fmt.Errorf("--oidc-org %q must be GROUP=ORG, as in engineering=backend", mapping)
		}
		if err := auth.CheckOrganizationName(organization); err != nil {
			return fmt.Errorf("--oidc-org %q: for the organization, %w", mapping, err)
		}
	}
	return nil
}

// splitMapping cuts at the last "=", since a directory's name for a group may have others.
func splitMapping(mapping string) (group, organization string) {
	i := strings.LastIndex(mapping, "=")
	return strings.TrimSpace(mapping[:max(i, 0)]), strings.TrimSpace(mapping[i+1:])
}

// syncOrganizations sets a user's membership of each mapped organization from
// their groups. An access token may be older than the last sign-in, so it counts
// as of when it was issued, and not at all if it has no groups.
func (s *Service) syncOrganizations(ctx context.Context, u store.User, c claims, isSignIn bool) (store.User, error) {
	listed := c[s.groupsClaim()]
	if len(s.Organizations) == 0 || listed == nil && !isSignIn {
		return u, nil
	}
	groups, wanted := stringsOfClaim(listed), map[string]bool{}
	for _, mapping := range s.Organizations {
		group, organization := splitMapping(mapping)
		wanted[organization] = wanted[organization] || slices.Contains(groups, group)
	}
	// A token says when it was issued only to the second, and one that does not say counts as new.
	asOf := time.Now().Truncate(time.Second)
	if issued, err := strconv.ParseFloat(string(c["iat"]), 64); err == nil && !isSignIn && issued < float64(asOf.Unix()) {
		asOf = time.Unix(int64(issued), 0)
	}
	return s.enroller().SyncMemberships(ctx, u, wanted, asOf)
}
