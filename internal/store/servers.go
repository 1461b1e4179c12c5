package store

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// The topics of the upstream servers.
const (
	TopicServers  Topic = "servers"
	topicListings Topic = "listings"
)

// A Server is what is stored about an upstream server.
type Server struct {
	ID   string
	Name string
	// Definition is the server's entry, or nil if the configuration file has it.
	Definition  []byte
	Disabled    bool
	Quarantined bool
	// SignsIn is set once anyone has signed in to it with OAuth.
	SignsIn   bool
	AddedBy   string
	CreatedAt time.Time
}

const selectServers = `SELECT id, name, definition, disabled, quarantined, signs_in, added_by, created_at FROM servers `

func (s *Server) fields() []any {
	return []any{&s.ID, &s.Name, &s.Definition, &s.Disabled, &s.Quarantined, &s.SignsIn, &s.AddedBy, (*micros)(&s.CreatedAt)}
}

// Servers lists the stored servers by name.
func (db *DB) Servers(ctx context.Context) ([]Server, error) {
	return queryAll[Server](ctx, db.read, selectServers+`ORDER BY name`)
}

// CreateServer stores a server, under a new id unless it has one.
func (db *DB) CreateServer(ctx context.Context, s Server) error {
	id := cmp.Or(s.ID, NewID("srv"))
	return db.execAndNotify(ctx, TopicServers, `INSERT INTO servers (id, name, definition, disabled, quarantined, added_by, created_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7)`, id, s.Name, s.Definition, s.Disabled, s.Quarantined, s.AddedBy, micros(now()))
}

// SetServerDefinition replaces the entry of a stored server.
func (db *DB) SetServerDefinition(ctx context.Context, id string, definition []byte) error {
	return db.execAndNotify(ctx, TopicServers, `UPDATE servers SET definition = $2 WHERE id = $1`, id, definition)
}

// SetServerDisabled disables or enables a server.
func (db *DB) SetServerDisabled(ctx context.Context, id string, disabled bool) error {
	return db.execAndNotify(ctx, TopicServers, `UPDATE servers SET disabled = $2 WHERE id = $1`, id, disabled)
}

// UpdateServer replaces a stored server's entry, and says whether it is disabled, in one step.
func (db *DB) UpdateServer(ctx context.Context, id string, definition []byte, disabled bool) error {
	return db.execAndNotify(ctx, TopicServers, `UPDATE servers SET definition = $2, disabled = $3 WHERE id = $1`, id, definition, disabled)
}

// SetServerSignsIn notes that a server uses OAuth.
func (db *DB) SetServerSignsIn(ctx context.Context, id string) error {
	return db.execAndNotify(ctx, TopicServers, `UPDATE servers SET signs_in = TRUE WHERE id = $1`, id)
}

// DeleteServer deletes a server and all that hangs on its id.
func (db *DB) DeleteServer(ctx context.Context, id string) error {
	return db.execAndNotify(ctx, TopicServers, `DELETE FROM servers WHERE id = $1`, id)
}

// A Listing is what a server last offered to one user, or to everyone.
type Listing struct {
	ServerID string
	UserID   string
	// EntryHash tells which version of the server's entry gave the listing.
	EntryHash string
	Data      []byte
}

func (l *Listing) fields() []any { return []any{&l.ServerID, &l.UserID, &l.EntryHash, &l.Data} }

// Listings returns the listings that one version of a server's entry gave.
func (db *DB) Listings(ctx context.Context, serverID, entryHash string) ([]Listing, error) {
	return queryAll[Listing](ctx, db.read, `SELECT server_id, user_id, entry_hash, listing FROM listings
		WHERE server_id = $1 AND entry_hash = $2`, serverID, entryHash)
}

// PutListing stores a listing in place of the one before.
func (db *DB) PutListing(ctx context.Context, l Listing) error {
	return db.execAndNotify(ctx, topicListings, `INSERT INTO listings (server_id, user_id, entry_hash, listing) VALUES ($1, $2, $3, $4)
		ON CONFLICT (server_id, user_id) DO UPDATE SET entry_hash = excluded.entry_hash, listing = excluded.listing`,
		l.ServerID, l.UserID, l.EntryHash, l.Data)
}

// DeleteListing deletes what a server listed for one user, if anything.
func (db *DB) DeleteListing(ctx context.Context, serverID, userID string) error {
	_, err := db.write.ExecContext(ctx, `DELETE FROM listings WHERE server_id = $1 AND user_id = $2`, serverID, userID)
	return err
}

// ReplaceServer stores a server in place of any row that an entry of the file
// left behind under its name, so that it inherits nothing from that entry.
func (db *DB) ReplaceServer(ctx context.Context, s Server) error {
	if _, err := db.write.ExecContext(ctx, `DELETE FROM servers WHERE name = $1 AND definition IS NULL`, s.Name); err != nil {
		return err
	}
	return db.CreateServer(ctx, s)
}

// EnsureServer returns the row of this name, which it creates if need be.
func (db *DB) EnsureServer(ctx context.Context, name string) (Server, error) {
	s, err := queryOne[Server](ctx, db.read, selectServers+`WHERE name = $1`, name)
	if !errors.Is(err, ErrNotFound) {
		return s, err
	}
	if err := db.CreateServer(ctx, Server{Name: name}); err != nil && !errors.Is(err, ErrExists) {
		return s, err
	}
	return queryOne[Server](ctx, db.read, selectServers+`WHERE name = $1`, name)
}
