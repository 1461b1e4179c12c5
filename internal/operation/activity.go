package operation

import (
	"context"
	"time"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/store"
)

// A Period is a stretch of time, in steps.
type Period struct {
	Since time.Time
	Step  time.Duration
}

// A Client is the MCP client that a user last connected to this replica.
type Client struct {
	Connected bool
	// Name is empty if the client gave none.
	Name string
}

// Activity has the operations on the log of calls. Admins and auditors see
// everyone's calls, and anyone else only their own.
type Activity struct {
	Calls        Op[store.CallFilter, []store.Call]
	Traffic      Op[Period, []store.Traffic]
	LatestClient Op[None, Client]
}

func declareActivity(s *Set) (ops Activity) {
	log := s.services.Activity
	ops.Calls = declare(s, Spec{Name: "read the activity log", Right: access.Read},
		func(ctx context.Context, c Caller, filter store.CallFilter) ([]store.Call, error) {
			return log.Calls(ctx, c.Identity, filter)
		})
	ops.Traffic = declare(s, Spec{Name: "sum up the activity log", Right: access.Read},
		func(ctx context.Context, c Caller, in Period) ([]store.Traffic, error) {
			return log.Traffic(ctx, c.Identity, in.Since, in.Step)
		})
	ops.LatestClient = declare(s, Spec{Name: "name the latest client", Right: access.Read},
		func(_ context.Context, c Caller, _ None) (Client, error) {
			name, connected := s.services.Gateway.LatestClient(c.UserID)
			return Client{Connected: connected, Name: name}, nil
		})
	return ops
}
