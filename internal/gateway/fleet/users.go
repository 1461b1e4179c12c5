package fleet

import (
	"maps"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/config"
)

// HasRestricted reports whether any server is limited to some organizations, or to one user.
func (r *Roster) HasRestricted() bool { return r.hasRestricted }

// FindFor is [Roster.Find] among the servers that exist for a subject.
func (r *Roster) FindFor(subject *auth.Identity, name string) (*Server, error) {
	known := &Roster{servers: maps.Clone(r.servers)}
	maps.DeleteFunc(known.servers, func(_ string, s *Server) bool { return !access.KnowsOf(subject, access.RestrictionOf(&s.Entry)) })
	return known.Find(name)
}

// RunningFor returns the ids of the users who have instances of their own, by server.
func (f *Fleet) RunningFor() map[*Server][]string {
	users := map[*Server][]string{}
	for server := range f.Roster().All() {
		server.mu.Lock()
		for scope := range server.slots {
			if scope.User != "" {
				users[server] = append(users[server], scope.User)
			}
		}
		server.mu.Unlock()
	}
	return users
}

// StopFor stops a user's own instances.
func (s *Server) StopFor(userID string) {
	if s.stopWhere(func(scope Scope) bool { return scope.User == userID }) {
		s.fleet.invalidate()
	}
}

// runsPerUser reports whether the scopes of the server's instances name a user.
// A session's instance of a restricted server does, so that it can be stopped
// when that user loses the server.
func (s *Server) runsPerUser() bool {
	return s.Personal || s.Share == config.ShareUser || s.Share == config.ShareSession && s.Entry.Organizations != nil
}
