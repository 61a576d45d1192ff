package replica

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/internal/clock"
)

// handoverDelay is how long a replica waits before it retakes a lock that another was waiting for.
const handoverDelay = 20 * time.Millisecond

// Locked runs work while no other caller, on any replica, has a lock of that name.
// The context of work ends if the lock is lost.
func (r *Replica) Locked(ctx context.Context, name string, work func(context.Context) error) error {
	return r.LockedWith(ctx, name, func(*pgx.Batch) {}, func(ctx context.Context, _ *pgx.Batch) error {
		return work(ctx)
	})
}

// LockedWith is Locked for work that begins or ends with statements, which then share the lock's round trips.
// Those that read queues run after each attempt to take the lock, so they must change nothing.
// Those that work queues in last are committed as the lock is freed, even if work fails.
func (r *Replica) LockedWith(ctx context.Context, name string, read func(*pgx.Batch),
	work func(ctx context.Context, last *pgx.Batch) error,
) (err error) {
	s := r.Session()
	ctx, cancel := s.Bind(ctx)
	defer cancel()
	unlockLocal, err := r.local.lock(ctx, name)
	if err != nil {
		return err
	}
	// Also after a failed attempt, which may have taken effect.
	var last pgx.Batch
	defer func() {
		if uncommitted := r.unlock(ctx, s, name, &last, unlockLocal); uncommitted != nil {
			err = errors.Join(err, uncommitted)
		}
	}()

	freed, stop := r.Subscribe("lock " + name)
	defer stop()
	for {
		var (
			attempt pgx.Batch
			holder  string
		)
		attempt.Queue(`
			INSERT INTO pilotlight.locks VALUES ($1, $2)
			ON CONFLICT (name) DO UPDATE SET wanted = true RETURNING replica`, name, s.ID,
		).QueryRow(func(row pgx.Row) error { return row.Scan(&holder) })
		read(&attempt)
		switch err := r.db.Statements().Batch(ctx, &attempt); {
		case err != nil:
			return err
		case holder == s.ID:
			return work(ctx, &last)
		case !clock.Await(ctx, heartbeatInterval, freed):
			return context.Cause(ctx)
		}
	}
}

// IsLocked reports whether a caller on any replica has the lock now.
func (r *Replica) IsLocked(ctx context.Context, name string) (bool, error) {
	return r.IsLockedWith(ctx, name, func(*pgx.Batch) {})
}

// IsLockedWith is IsLocked, and then in the same round trip the statements that read queues.
func (r *Replica) IsLockedWith(ctx context.Context, name string, read func(*pgx.Batch)) (locked bool, err error) {
	var batch pgx.Batch
	batch.Queue(`SELECT EXISTS (SELECT FROM pilotlight.locks WHERE name = $1)`, name).
		QueryRow(func(row pgx.Row) error { return row.Scan(&locked) })
	read(&batch)
	err = r.db.Statements().Batch(ctx, &batch)
	return locked, err
}

// unlock fails only if last has statements. The lock is freed in any case.
func (r *Replica) unlock(ctx context.Context, s *Session, name string, last *pgx.Batch, unlockLocal func()) error {
	const sql = `DELETE FROM pilotlight.locks WHERE name = $1 AND replica = $2 RETURNING wanted`
	hasStatements, wanted := last.Len() > 0, false
	last.Queue(sql, name, s.ID).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, []any{&wanted}, func() error { return nil })
		return err
	})
	switch err := r.db.Statements().Batch(ctx, last); {
	case err != nil:
		r.Insist(s, unlockLocal, sql, name, s.ID)
		if hasStatements {
			return err
		}
	case wanted:
		// Otherwise a stream of requests here would starve the other replica.
		time.AfterFunc(handoverDelay, unlockLocal)
	default:
		unlockLocal()
	}
	return nil
}

// localLocks queue this replica's callers, so that only one for each name asks the database.
type localLocks struct {
	mu     sync.Mutex
	byName map[string]*localLock
}

type localLock struct {
	taken chan struct{}
	// users counts the holder and those who wait. localLocks.mu guards it.
	users int
}

func (t *localLocks) lock(ctx context.Context, name string) (unlockLocal func(), err error) {
	t.mu.Lock()
	if t.byName == nil {
		t.byName = map[string]*localLock{}
	}
	l := t.byName[name]
	if l == nil {
		l = &localLock{taken: make(chan struct{}, 1)}
		t.byName[name] = l
	}
	l.users++
	t.mu.Unlock()

	leave := func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		l.users--
		if l.users == 0 {
			delete(t.byName, name)
		}
	}
	select {
	case l.taken <- struct{}{}:
		return func() {
			<-l.taken
			leave()
		}, nil
	case <-ctx.Done():
		leave()
		return nil, context.Cause(ctx)
	}
}
