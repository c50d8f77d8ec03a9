package database

import (
	"context"

	"github.com/ingot-ci/ingot/internal/fleet/database/topic"
)

// Subscribe returns a channel that is ready whenever a topic has changed since the channel was last read.
func (db *DB) Subscribe(name topic.Name) (changed <-chan struct{}, stop func()) {
	return db.conn.Subscribe(name)
}

// Wake wakes a topic's subscribers on this replica alone.
func (db *DB) Wake(name topic.Name) { db.conn.Wake(name) }

// Listen passes the notifications of other replicas on to this replica's subscribers, until the context ends.
func (db *DB) Listen(ctx context.Context) { db.conn.Listen(ctx) }
