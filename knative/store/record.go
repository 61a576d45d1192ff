package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"

	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
)

// Record is one instance's record while its lock is held. Intent changes through nothing else, so what
// is read here still holds when it is written. The instance need not exist.
type Record struct {
	id string
	tx postgres.DB
}

// WithLock runs work in one transaction under an instance's lock, and returns the instance as it then is, if
// there is one. If work fails, nothing is written. Work must reach the database only through the record.
func (s *Store) WithLock(
	ctx context.Context, id string, work func(context.Context, Record) error,
) (result *instance.Instance, err error) {
	err = s.db.Transaction(ctx, func(ctx context.Context, tx postgres.DB) (err error) {
		// A row lock would not cover a row that does not exist yet.
		if err := tx.Lock(ctx, instanceLock(id)); err != nil {
			return fmt.Errorf("lock instance %q: %w", id, err)
		}
		record := Record{id: id, tx: tx}
		if err := work(ctx, record); err != nil {
			return err
		}
		result, err = record.Get(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}

func instanceLock(id string) string { return "pilotlight/instance/" + id }

// ID returns the instance's id.
func (r Record) ID() string { return r.id }

// Transaction returns the transaction that holds the lock, for reading other tables under it.
func (r Record) Transaction() postgres.DB { return r.tx }

// Get returns the instance, or nil if there is none.
func (r Record) Get(ctx context.Context) (*instance.Instance, error) {
	found, err := selectOne(ctx, r.tx, `WHERE id = $1 AND NOT deleted`, r.id)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return found, err
}

// Create does what Store.Create says. After a refusal the transaction can go on.
func (r Record) Create(ctx context.Context, want *instance.Instance, maxPods int) error {
	have, err := r.Get(ctx)
	if err != nil {
		return err
	}
	if have != nil && have.WorkspaceID != want.WorkspaceID {
		return ErrOtherWorkspace
	}
	if have == nil {
		if err := checkInstanceCap(ctx, r.tx, want.WorkspaceID, r.id); err != nil {
			return err
		}
	}
	needsPod := want.Spec.Source() != spec.FromRemote && (have == nil || have.Stopped)
	if needsPod {
		if err := lockRoom(ctx, r.tx, want.WorkspaceID, r.id, maxPods); err != nil {
			return err
		}
	}
	if have == nil {
		err = r.insert(ctx, want)
	} else {
		err = r.replace(ctx, have, want)
	}
	if err != nil || !needsPod {
		return err
	}
	return saveReservation(ctx, r.tx, r.id)
}

func (r Record) insert(ctx context.Context, i *instance.Instance) error {
	if err := r.tx.Exec(ctx, `DELETE FROM pilotlight.instances WHERE id = $1`, r.id); err != nil {
		return err
	}
	// The new key tells the reconciler which objects a deleted instance of the same id left behind.
	key := make([]byte, 32)
	_, _ = rand.Read(key) // It never fails.
	return r.tx.Exec(ctx, `INSERT INTO pilotlight.instances
		(id, name, service_name, workspace_id, slug, namespace, mode, default_idle_timeout, spec, key, row_digest)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)`,
		r.id, i.Name, i.ServiceName, i.WorkspaceID, i.Slug, i.Namespace, i.Mode, i.DefaultIdleTimeout,
		i.Spec, key, i.RowDigest)
}

// replace gives an instance the wanted names and spec, and ends its stop. If that changes nothing, it writes nothing.
func (r Record) replace(ctx context.Context, have, want *instance.Instance) error {
	next := *have
	next.Name, next.ServiceName, next.Spec = want.Name, want.ServiceName, want.Spec
	next.RowDigest = cmp.Or(want.RowDigest, have.RowDigest)
	next.Stopped = false
	// A start passes the stored record, which has a version, and keeps its image.
	// A repeated create of a stopped instance passes a new one, and resolves the tag afresh.
	if have.Stopped && want.Version.Number == 0 && want.RowDigest == "" && have.Version.Image != "" {
		next.Refreshes++
	}
	if reflect.DeepEqual(&next, have) {
		return nil
	}
	return r.Save(ctx, &next)
}

// Save writes the names, mode, spec and stop of an instance that Get returned, as a new generation.
// It cancels an update that is under way. A changed spec is a new version, whose tag is resolved afresh.
// A change of the rules for tools alone is neither, since only the gateways read those.
// It ends a hibernation, unless the change comes from the Python API's row, for which nobody waits.
func (r Record) Save(ctx context.Context, i *instance.Instance) error {
	have, err := r.Get(ctx)
	if err != nil || have == nil {
		return err
	}
	if have.Update == nil && differsOnlyInToolRules(have, i) {
		return r.tx.Exec(ctx, `UPDATE pilotlight.instances SET spec = $2, row_digest = $3, updated_at = now()
			WHERE id = $1`, r.id, i.Spec, i.RowDigest)
	}
	before := have.Snapshot()
	if err := r.remember(ctx, before); err != nil {
		return err
	}
	if err := r.CancelUpdate(ctx, have); err != nil {
		return err
	}
	version := have.Version
	if i.Stopped && before.Served && have.RowDigest == "" {
		version = before.Version // With its digest, so that a start brings back what was stopped.
	}
	if i.Refreshes != have.Refreshes || !i.Spec.RunsLike(have.Spec) {
		if version, err = r.numbered(ctx, instance.Version{Origin: instance.ByEdit}); err != nil {
			return err
		}
	}
	hibernates := have.Hibernated && i.RowDigest != have.RowDigest && !i.Stopped && i.Spec.Source() != spec.FromRemote
	return r.tx.Exec(ctx, `UPDATE pilotlight.instances
		SET name = $2, service_name = $3, mode = $4, default_idle_timeout = $5, spec = $6, row_digest = $7,
			stopped = $8, refreshes = $9, version = $10, generation = DEFAULT, updated_at = now(),
			hibernated_at = CASE WHEN $11 THEN hibernated_at END
		WHERE id = $1`,
		r.id, i.Name, i.ServiceName, i.Mode, i.DefaultIdleTimeout, i.Spec, i.RowDigest, i.Stopped, i.Refreshes, version,
		hibernates)
}

func differsOnlyInToolRules(a, b *instance.Instance) bool {
	sameNames := a.Name == b.Name && a.ServiceName == b.ServiceName
	sameSleep := a.Mode == b.Mode && a.DefaultIdleTimeout == b.DefaultIdleTimeout &&
		a.Spec.IdleTimeout == b.Spec.IdleTimeout
	sameWorkload := a.Stopped == b.Stopped && a.Refreshes == b.Refreshes && a.Spec.RunsLike(b.Spec)
	return sameNames && sameSleep && sameWorkload && !a.Spec.SameToolRules(b.Spec)
}

// Delete does what Store.Delete says.
func (r Record) Delete(ctx context.Context) error {
	return r.tx.Exec(ctx, `WITH forgotten AS (DELETE FROM pilotlight.instance_versions WHERE id = $1)
		UPDATE pilotlight.instances
		SET deleted = true, spec = '{}', package = '{}', pending_update = NULL, generation = DEFAULT, updated_at = now(),
			hibernated_at = NULL
		WHERE id = $1 AND NOT deleted`, r.id)
}
