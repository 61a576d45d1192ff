package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/internal/fair"
)

// A wake takes its place under no lock but its own instance's:
//
//  1. It commits a reservation that is not granted yet, which everyone who counts later sees.
//  2. It counts. Of several that race, the last to count sees them all, so no more are granted than fit.
//  3. If there is no room, it hibernates an idle instance, which leaves the count as it was.
//
// Only one that is about to be refused takes capacityLock, and counts again. So those that race for the last
// places give up one at a time, until the rest fit. A create takes the lock too, having no row for step 1.
const capacityLock = "pilotlight/capacity"

const (
	// reservationTTL is ample for a pod to show in the status, and frees the room that a start took and never used.
	reservationTTL = 30 * time.Second
	// maxReserveAttempts bounds those of a wake whose reservation others keep removing.
	maxReserveAttempts = 3
)

var (
	// ErrFull means that as many instances hold a pod as may, or that a workspace is at one of its Caps.
	ErrFull = errors.New("MAX_CONTAINERS is reached")
	// ErrIdleSoon comes with ErrFull if a pod has only just had its last call. In a moment it may make room.
	ErrIdleSoon = errors.New("a pod may be idle in a moment")

	errNoRoom          = fmt.Errorf("%w: wait for an instance to sleep, or raise the limit", ErrFull)
	errReservationGone = errors.New("the reservation is gone")
)

// HasRoom returns ErrFull if the instance could not have a pod now. It reserves nothing.
func (s *Store) HasRoom(ctx context.Context, id string, maxPods int) error {
	return s.HasRoomIn(ctx, "", id, maxPods)
}

// HasRoomIn is HasRoom with the caps of a workspace, for an instance that may not exist yet.
func (s *Store) HasRoomIn(ctx context.Context, workspace, id string, maxPods int) error {
	if err := checkInstanceCap(ctx, s.db, workspace, id); err != nil {
		return err
	}
	r, err := countRoom(ctx, s.db, workspace, id, maxPods)
	if err != nil || r.shortage() == fair.None {
		return err
	}
	if victims, _, err := r.victims(ctx, s.db); err != nil || len(victims) > 0 {
		return err
	}
	return r.refusal()
}

// Reserve takes room for an instance that is about to get a pod, or returns ErrFull. It takes no other's pod.
func (s *Store) Reserve(ctx context.Context, id string, maxPods int) error {
	_, err := s.reserve(ctx, id, maxPods, false)
	return err
}

// Wake is Reserve for a pod that someone waits for. It takes the place of an idle one if the Policy allows,
// and ends the instance's own hibernation. restored says that there was one, even if another wake ended it.
func (s *Store) Wake(ctx context.Context, id string, maxPods int) (restored bool, err error) {
	return s.reserve(ctx, id, maxPods, true)
}

func (s *Store) reserve(ctx context.Context, id string, maxPods int, awaited bool) (restored bool, err error) {
	for range maxReserveAttempts {
		if restored, err = s.tryReserve(ctx, id, maxPods, awaited); !errors.Is(err, errReservationGone) {
			return restored, err
		}
	}
	return false, errNoRoom
}

func (s *Store) tryReserve(ctx context.Context, id string, maxPods int, awaited bool) (restored bool, _ error) {
	workspace, found, err := postgres.One(ctx, s.db, pgx.RowTo[string], `
		INSERT INTO pilotlight.pod_reservations AS old
		SELECT id, now() + $2, false FROM pilotlight.instances WHERE id = $1
		ON CONFLICT (id) DO UPDATE
		SET granted = old.granted AND old.expires_at > now(), expires_at = excluded.expires_at
		RETURNING (SELECT workspace_id FROM pilotlight.instances WHERE id = $1)`, id, reservationTTL)
	if err != nil || !found {
		return false, err
	}
	// Whoever has the lock now may have counted without this reservation, and may be taking one place.
	unlocked, err := postgres.Value[bool](ctx, s.db,
		`SELECT pg_try_advisory_xact_lock_shared(hashtextextended($1, 0))`, capacityLock)
	if err != nil {
		return false, err
	}
	var refusal error
	err = s.db.Transaction(ctx, func(ctx context.Context, tx postgres.DB) error {
		if err := tx.Lock(ctx, instanceLock(id)); err != nil {
			return err
		}
		r, err := countRoom(ctx, tx, workspace, id, maxPods)
		if err != nil {
			return err
		}
		if !r.Placed && !r.Reserved {
			return errReservationGone
		}
		r.Evict = r.Evict && awaited
		switch refusal = r.take(ctx, tx, unlocked); {
		case errors.Is(refusal, ErrFull):
			return tx.Exec(ctx, `DELETE FROM pilotlight.pod_reservations WHERE id = $1`, id)
		case refusal != nil:
			return refusal
		}
		restored, err = grant(ctx, tx, id, awaited)
		return err
	})
	if err != nil {
		return false, err
	}
	return restored, refusal
}

// grant keeps a reservation only for an instance whose status does not show a pod yet.
func grant(ctx context.Context, tx postgres.DB, id string, awaited bool) (restored bool, err error) {
	var batch pgx.Batch
	batch.Queue(`UPDATE pilotlight.pod_reservations SET granted = true WHERE id = $1`, id)
	if awaited {
		batch.Queue(saveUse, []string{id})
		batch.Queue(`WITH woken AS (
				UPDATE pilotlight.instances SET hibernated_at = NULL
				WHERE id = $1 AND hibernated_at IS NOT NULL RETURNING id)
			SELECT EXISTS (SELECT FROM woken) OR EXISTS (SELECT FROM pilotlight.instance_status
				WHERE id = $1 AND (status->>'phase' = 'hibernated' OR status ? 'restoring'))`,
			id).QueryRow(func(row pgx.Row) error { return row.Scan(&restored) })
	}
	batch.Queue(`DELETE FROM pilotlight.pod_reservations WHERE id = $1
		AND EXISTS (SELECT FROM pilotlight.instance_status WHERE id = $1 AND status @> '{"holds_pod": true}')`, id)
	err = tx.Batch(ctx, &batch)
	return restored, err
}

// lockRoom makes room for an instance that may have no row yet. The answer holds until the transaction ends.
func lockRoom(ctx context.Context, tx postgres.DB, workspace, id string, maxPods int) error {
	if err := tx.Lock(ctx, capacityLock); err != nil {
		return err
	}
	r, err := countRoom(ctx, tx, workspace, id, maxPods)
	if err != nil || r.shortage() == fair.None {
		return err
	}
	return r.evict(ctx, tx)
}

func saveReservation(ctx context.Context, tx postgres.DB, id string) error {
	return tx.Exec(ctx, `
		INSERT INTO pilotlight.pod_reservations SELECT id, now() + $2 FROM pilotlight.instances WHERE id = $1
		ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at, granted = true`, id, reservationTTL)
}
