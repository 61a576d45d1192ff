package catalog

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/knative/instance"
)

const (
	// claimTTL outlasts a reading, and is how long a replica that died delays the next.
	claimTTL = readTimeout + 30*time.Second
	// minReadInterval is the least time between two readings of one instance.
	minReadInterval = time.Second
	// After this many failures in a row a serverless instance is left alone until
	// its next wake, since every attempt would keep it awake.
	maxFailures         = 3
	failedRetryInterval = 5 * time.Minute
)

// claim is one replica's right to read one instance's catalog.
type claim struct {
	Instance, Workspace string
	// The rest is from the previous reading.
	Revision string
	Summary  []byte
	Changes  int64
	// Failed says that its entries may lack a list, even if the summary is the same.
	Failed bool
}

func (c claim) previous() (s Summary, ok bool) {
	err := json.Unmarshal(c.Summary, &s)
	return s, err == nil
}

// claimDue notes which instances have slept, and claims up to limit whose catalog is to be read:
// one of each workspace that is not busy. One that sleeps is due only if its Revision fell asleep
// before anyone read it. It looks at the given ids, or if they are nil at all that are not hibernated.
func (s *Store) claimDue(ctx context.Context, ids, busy []string, limit int) (claims []claim, err error) {
	chosen := `s.id = ANY($1)`
	if ids == nil {
		// The phases are named, since the index cannot find all but one.
		chosen = `$1::text[] IS NULL AND s.status->>'phase' IN
			('starting', 'running', 'sleeping', 'waking', 'failed', 'stopping', 'stopped', 'remote')`
	}
	var b pgx.Batch
	// Once one instance in some hundred is chosen, Postgres would rather read all rows than look those up.
	b.Queue(`SELECT set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true)`)
	b.Queue(`INSERT INTO pilotlight.catalogs (instance) SELECT s.id FROM pilotlight.instance_status s
		WHERE `+chosen+` AND NOT EXISTS (SELECT FROM pilotlight.catalogs WHERE instance = s.id)
		ORDER BY s.id ON CONFLICT DO NOTHING`, ids)
	b.Queue(`UPDATE pilotlight.catalogs SET slept = true, failures = 0 WHERE instance IN (
		SELECT instance FROM pilotlight.catalogs c JOIN pilotlight.instance_status s ON s.id = c.instance
		WHERE `+chosen+` AND NOT slept AND s.status->>'phase' != $2 FOR UPDATE OF c SKIP LOCKED)`, ids, instance.Running)
	b.Queue(`UPDATE pilotlight.catalogs SET claimed_until = now() + $3, slept = false WHERE instance IN (
		SELECT instance FROM pilotlight.catalogs WHERE claimed_until < now() AND instance IN (
			SELECT DISTINCT ON (i.workspace_id) instance FROM pilotlight.catalogs c
			JOIN pilotlight.instance_status s ON s.id = c.instance JOIN pilotlight.instances i ON i.id = c.instance
			WHERE `+chosen+` AND claimed_until < now() AND s.status->>'phase' IN ($2, $6) AND i.workspace_id != ALL($7)
				AND (s.status->>'generation')::bigint = i.generation AND NOT i.deleted AND i.spec->>'passthrough' IS NULL
				AND i.hibernated_at IS NULL
				AND (c.revision != coalesce(s.status->>'catalog', concat(s.status->>'route', '/', s.status->>'revision'))
					OR s.status->>'phase' = $2 AND (slept OR changes > followed OR error != ''
						OR resources IS NULL)
					AND (failures < $4 OR i.mode = 'always-on'))
			ORDER BY i.workspace_id, claimed_until)
		ORDER BY claimed_until LIMIT $5 FOR UPDATE SKIP LOCKED)
		RETURNING instance, (SELECT workspace_id FROM pilotlight.instances WHERE id = instance),
			revision, summary, changes, error != ''`,
		ids, instance.Running, claimTTL, maxFailures, limit, instance.Sleeping, busy).Query(func(rows pgx.Rows) (err error) {
		claims, err = pgx.CollectRows(rows, pgx.RowToStructByPos[claim])
		return err
	})
	if err := s.db.Batch(ctx, &b); err != nil {
		return nil, err
	}
	return claims, nil
}

// record saves a reading. With entries, the catalog has changed, and they replace all that callers were told before.
// A reading that left a list out counts as a failure too, so that it is shown and tried again.
func (s *Store) record(
	ctx context.Context, i *instance.Instance, c claim, summary Summary, base *Entry, entries map[string]*Entry,
) error {
	var b pgx.Batch
	b.Queue(`UPDATE pilotlight.catalogs SET revision = $2, summary = $3, followed = $4, recorded_at = now(),
			error = $5, resources = $6, epoch = epoch + 1,
			failures = CASE WHEN $5 = '' THEN 0 WHEN revision = $2 THEN failures + 1 ELSE 1 END
		WHERE instance = $1`, i.ID, revisionOf(i), encode(summary), c.Changes, base.leftOut, encode(base.resources))
	if entries != nil {
		b.Queue(`DELETE FROM pilotlight.catalog_entries WHERE instance = $1 AND (revision != $2 OR revision = $3)`,
			i.ID, revisionOf(i), c.Revision)
	}
	for key, entry := range entries {
		b.Queue(saveEntry, i.ID, key, revisionOf(i), nil, encode(entry))
	}
	return s.db.Batch(ctx, &b)
}

// fail saves why a reading failed. Callers whom the server does admit still have
// their entries, so those age as they would after a reading.
func (s *Store) fail(ctx context.Context, i *instance.Instance, c claim, cause string) error {
	var b pgx.Batch
	b.Queue(`UPDATE pilotlight.catalogs SET revision = $2, error = $3, epoch = epoch + 1,
			summary = CASE WHEN revision = $2 THEN summary END,
			failures = CASE WHEN revision = $2 THEN failures + 1 ELSE 1 END,
			followed = CASE WHEN revision = $2 AND summary IS NOT NULL THEN followed ELSE $4 END
		WHERE instance = $1`, i.ID, revisionOf(i), cause, c.Changes)
	b.Queue(`DELETE FROM pilotlight.catalog_entries WHERE instance = $1 AND revision != $2`, i.ID, revisionOf(i))
	return s.db.Batch(ctx, &b)
}

// release ends a claim. If the reading was broken off, another is due.
func (s *Store) release(ctx context.Context, c claim, brokenOff bool) error {
	var b pgx.Batch
	b.Queue(`UPDATE pilotlight.catalogs SET slept = slept OR $2,
			claimed_until = now() + CASE WHEN failures >= $3 AND mode = 'always-on' THEN $4::interval
				WHEN $2 THEN $6::interval ELSE $5::interval END
		FROM pilotlight.instances WHERE instance = $1 AND id = $1`,
		c.Instance, brokenOff, maxFailures, failedRetryInterval, minReadInterval, sweepInterval/2)
	return s.db.Batch(ctx, &b)
}
