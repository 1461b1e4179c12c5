package store

import (
	"context"
	"database/sql"

	"github.com/patchbay/patchbay/internal/base/share"
)

// userReaders is how many queries a lone user runs at once. With the reserve
// for other users that is twice as many, and each pool has room beyond that for
// the daemon's own queries, such as the check of a token.
const userReaders = 4

type userKey struct{}

// ForUser returns a context whose queries take turns within a user's share of the database's readers.
func ForUser(ctx context.Context, userID string) context.Context {
	return context.WithValue(ctx, userKey{}, userID)
}

// A readPool is the connections that run queries.
type readPool struct {
	*sql.DB
	turns *share.Queue
}

// awaitTurn waits until the user of ctx, if it has one, may run a query on q.
func awaitTurn(ctx context.Context, q querier) (*share.Lease, error) {
	pool, isPool := q.(readPool)
	user, hasUser := ctx.Value(userKey{}).(string)
	if !isPool || !hasUser {
		return nil, nil
	}
	return pool.turns.Take(ctx, user, 1, userReaders)
}
