package store

import (
	"context"
	"time"
)

// eventRetention is how late an event can come and still be known for an old one.
const eventRetention = 7 * 24 * time.Hour

// RememberEvent reports whether an event is newer than all earlier ones about the instance, and if so remembers
// it: so one replica acts on it, once. At the same instant a deletion is the newer.
func (r Record) RememberEvent(ctx context.Context, at time.Time, deleted bool) (isNew bool, err error) {
	return r.tx.Affected(ctx, `
		WITH forgotten AS (
			DELETE FROM pilotlight.instance_events WHERE id IN (
				SELECT id FROM pilotlight.instance_events
				WHERE id <> $1 AND received_at < now() - $4::interval FOR UPDATE SKIP LOCKED))
		INSERT INTO pilotlight.instance_events AS last (id, happened_at, deleted) VALUES ($1, $2, $3)
		ON CONFLICT (id) DO UPDATE SET happened_at = $2, deleted = $3, received_at = now()
		WHERE (last.happened_at, last.deleted) < ($2, $3)`, r.id, at, deleted, eventRetention)
}

// ClaimEvent is Record.RememberEvent in a transaction of its own.
//
// Deprecated: if acting on the event then fails, its repeat is dropped. Do both within WithLock.
func (s *Store) ClaimEvent(ctx context.Context, id string, at time.Time, deleted bool) (isNew bool, err error) {
	_, err = s.WithLock(ctx, id, func(ctx context.Context, record Record) (err error) {
		isNew, err = record.RememberEvent(ctx, at, deleted)
		return err
	})
	return isNew && err == nil, err
}

// Unannounced is UnannouncedIn for the ids of all the Python API's rows.
func (s *Store) Unannounced(ctx context.Context, ids []string) ([]string, error) {
	return s.UnannouncedIn(ctx, RowPage{IDs: ids, Last: true})
}
