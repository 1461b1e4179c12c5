package fleet

import (
	"time"

	"github.com/patchbay/patchbay/internal/base/share"
	"github.com/patchbay/patchbay/internal/config"
)

// UserAsSender returns what makes a user's large messages wait for room in [Fleet.Buffers].
func (f *Fleet) UserAsSender(userID string) share.Sender {
	return f.sender(userID, &f.Roster().Config.Limits)
}

// asSender is the same for the instance of a server that a scope has.
func (s *Server) asSender(scope Scope) share.Sender {
	return s.fleet.sender(s.ID+" "+scope.User, &s.Limits)
}

func (f *Fleet) sender(name string, limits *config.Limits) share.Sender {
	return share.Sender{Queue: &f.Buffers, Name: name, Limit: int(limits.BufferedBytes), Patience: time.Duration(limits.CallTimeout)}
}
