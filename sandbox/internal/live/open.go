package live

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/sandbox/schema"
)

const (
	// rereadInterval bounds how long a lost notification goes unnoticed.
	rereadInterval = 30 * time.Second
	retryInterval  = time.Second
)

// Get returns a sandbox, or ErrNotFound. It resumes nothing.
func (s *Sandboxes) Get(ctx context.Context, id string) (Sandbox, error) {
	if running, _, found := s.cache.get(id); found {
		return running.Sandbox, nil
	}
	r, err := s.read(ctx, id)
	if err == nil && r.State == StateRunning {
		_, err = s.remember(r)
	}
	return r.Sandbox, err
}

// Open returns a running sandbox, ErrNotFound or ErrPaused. It resumes one that has AutoResume.
func (s *Sandboxes) Open(ctx context.Context, id string) (Running, error) {
	if running, _, found := s.cache.get(id); found {
		return running, nil
	}
	r, err := s.read(ctx, id)
	if err == nil && r.State == StatePaused {
		if !r.AutoResume {
			return Running{}, ErrPaused
		}
		r, err = s.autoResume(ctx, id)
	}
	if err != nil {
		return Running{}, err
	}
	return s.remember(r)
}

// Select returns the id of the sandbox that matches, among those that Open could return, or ErrNotFound.
func (s *Sandboxes) Select(ctx context.Context, matches func(id string) bool) (string, error) {
	ids := s.cache.ids()
	if i := slices.IndexFunc(ids, matches); i >= 0 {
		return ids[i], nil
	}
	s.selecting.Lock()
	defer s.selecting.Unlock()
	if err := ctx.Err(); err != nil {
		return "", err
	}
	ids, err := schema.All(ctx, s.DB, pgx.RowTo[string],
		`SELECT id FROM pilotlight.live_sandboxes WHERE `+isRunning+` OR auto_resume AND `+isListed)
	if err != nil {
		return "", err
	}
	if i := slices.IndexFunc(ids, matches); i >= 0 {
		return ids[i], nil
	}
	return "", ErrNotFound
}

// remember caches a running sandbox until it no longer has that pod.
func (s *Sandboxes) remember(r record) (Running, error) {
	env, err := s.openEnv(r)
	if err != nil {
		return Running{}, err
	}
	gone, end := context.WithCancelCause(s.Life)
	e := &entry{
		Running: Running{Sandbox: r.Sandbox, Pod: s.Leases.Client(r.Machine), Env: env, Gone: gone},
		end:     end, changed: make(chan struct{}, 1),
	}
	running, added := s.cache.add(e)
	if !added {
		end(nil)
		return running, nil
	}
	go func() {
		defer s.cache.remove(e)
		end(s.follow(e, r.ID, r.Machine.LeaseID))
	}()
	go s.commitWhenChanged(gone, r.Task(), e.changed)
	return running, nil
}

func topic(id string) string { return "live " + id }

// follow keeps an entry as its row is, and returns why it has ended. While the database is away, the entry stays.
func (s *Sandboxes) follow(e *entry, id, leaseID string) error {
	changed, stop := s.Replica.Subscribe(topic(id))
	defer stop()
	for {
		wait := retryInterval
		switch r, err := s.read(s.Life, id); {
		case errors.Is(err, ErrNotFound):
			return err
		case err != nil:
		case r.State != StateRunning || r.Machine.LeaseID != leaseID:
			return ErrPaused
		default:
			s.cache.update(e, r.Sandbox)
			wait = min(r.left, rereadInterval)
		}
		if !clock.Await(s.Life, wait, changed) {
			return context.Cause(s.Life)
		}
	}
}
