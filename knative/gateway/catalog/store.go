package catalog

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/instance"
)

const (
	queryTimeout = 5 * time.Second
	// MaxLearned bounds an instance's entries for particular callers. The oldest goes first.
	MaxLearned = 64
)

//go:embed migrations/*.sql
var migrations embed.FS

// Store is the catalog tables.
type Store struct{ db postgres.DB }

// Open brings the tables up to date and returns them. The instance tables must exist.
func Open(ctx context.Context, pool *pgxpool.Pool) (*Store, error) {
	db, err := postgres.Open(ctx, pool, "catalog", migrations, queryTimeout)
	return &Store{db}, err
}

// revisionOf identifies what serves an instance, or what did until it was hibernated.
func revisionOf(i *instance.Instance) string { return i.Current().CatalogKey() }

// Record is what is known of an instance's present Revision.
type Record struct {
	// Summary is nil until the Revision has been read.
	Summary    *Summary
	RecordedAt time.Time
	// Error is why the last reading failed, or which lists it could not record.
	Error string
}

// Record returns what the server tells an anonymous client.
func (s *Store) Record(ctx context.Context, i *instance.Instance) (Record, error) {
	scan := func(row pgx.CollectableRow) (r Record, err error) {
		var summary []byte
		if err = row.Scan(&summary, &r.RecordedAt, &r.Error); err == nil && summary != nil {
			err = json.Unmarshal(summary, &r.Summary)
		}
		return r, err
	}
	r, _, err := postgres.One(ctx, s.db, scan, `SELECT summary, coalesce(recorded_at, now()), error
		FROM pilotlight.catalogs WHERE instance = $1 AND revision = $2`, i.ID, revisionOf(i))
	if err != nil {
		return Record{}, fmt.Errorf("read the catalog of instance %q: %w", i.ID, err)
	}
	return r, nil
}

// found is the result of looking for one caller's entry.
type found struct {
	entry *Entry // nil if there is none
	size  int
	// epoch is the catalog's, and aged says that the entry is from an earlier one.
	epoch int64
	aged  bool
	// outdated says that the server has announced a change that has not been read yet.
	outdated bool
}

func (s *Store) find(ctx context.Context, i *instance.Instance, keys ...string) (found, error) {
	scan := func(row pgx.CollectableRow) (f found, err error) {
		var content []byte
		if err = row.Scan(&content, &f.epoch, &f.aged, &f.outdated); err == nil && content != nil {
			f.size, err = len(content), json.Unmarshal(content, &f.entry)
		}
		return f, err
	}
	f, _, err := postgres.One(ctx, s.db, scan, `
		SELECT e.content, coalesce(c.epoch, 0), coalesce(e.epoch < c.epoch, false), coalesce(c.changes > c.followed, false)
		FROM (SELECT) one
		LEFT JOIN pilotlight.catalogs c ON c.instance = $1
		LEFT JOIN pilotlight.catalog_entries e ON e.instance = $1 AND e.revision = $2 AND e.key = ANY($3)
		ORDER BY e.epoch NULLS FIRST LIMIT 1`, i.ID, revisionOf(i), keys)
	return f, err
}

const saveEntry = `
	INSERT INTO pilotlight.catalog_entries AS old (instance, key, revision, epoch, content) VALUES ($1, $2, $3, $4, $5)
	ON CONFLICT (instance, key) DO UPDATE SET revision = $3, epoch = $4, content = $5, saved_at = now()
	WHERE $4 IS NULL OR old.epoch IS NOT NULL OR old.revision != $3`

// learn saves an entry that was read for one caller.
func (s *Store) learn(ctx context.Context, i *instance.Instance, key string, epoch int64, entry *Entry) error {
	var b pgx.Batch
	b.Queue(saveEntry, i.ID, key, revisionOf(i), epoch, encode(entry))
	b.Queue(`DELETE FROM pilotlight.catalog_entries WHERE instance = $1 AND key IN (
		SELECT key FROM pilotlight.catalog_entries WHERE instance = $1 AND epoch IS NOT NULL
		ORDER BY saved_at DESC OFFSET $2)`, i.ID, MaxLearned)
	return s.db.Batch(ctx, &b)
}

// add saves entries of the recorder's.
func (s *Store) add(ctx context.Context, i *instance.Instance, entries map[string]*Entry) error {
	var b pgx.Batch
	for key, entry := range entries {
		b.Queue(saveEntry, i.ID, key, revisionOf(i), nil, encode(entry))
	}
	return s.db.Batch(ctx, &b)
}

func (s *Store) outdate(ctx context.Context, id string) error {
	return s.db.Exec(ctx, `UPDATE pilotlight.catalogs SET changes = changes + 1 WHERE instance = $1`, id)
}
