// Package fleettest writes a large fleet of hibernated instances straight to Postgres, as copies of one.
// It tells no replica, which needs a superuser's rights.
package fleettest

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/knative/instance"
)

// prefix starts the id of each copy, and of each of their workspaces.
const prefix = "fleet-copy-"

// ID returns the id of a copy. They are numbered from 0.
func ID(n int) string { return fmt.Sprint(prefix, n) }

// Workspace returns the id of a workspace. They are numbered from 0, and the copies are dealt to them in turn.
func Workspace(n int) string { return fmt.Sprint(prefix, "workspace-", n) }

// Fleet is copies of one instance.
type Fleet struct {
	// Original is the id of a hibernated instance. The copies share its key, which its catalog's entries are found by.
	Original              string
	Instances, Workspaces int
	// Owner names the workspaces' namespaces.
	Owner labels.Owner
}

// copiedTables are those that hang on an instance, each with the column that has its id.
var copiedTables = [][2]string{
	{"instance_status", "id"}, {"instance_use", "id"}, {"catalogs", "instance"}, {"catalog_entries", "instance"},
}

// Write adds the copies. The catalog's tables must exist.
func (f Fleet) Write(ctx context.Context, databaseURL string) error {
	return withoutTriggers(ctx, databaseURL, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `CREATE TEMPORARY TABLE copies
			(n integer, id text, name text, slug text, workspace_id text, namespace text) ON COMMIT DROP`)
		if err != nil {
			return err
		}
		columns := []string{"n", "id", "name", "slug", "workspace_id", "namespace"}
		_, err = tx.CopyFrom(ctx, pgx.Identifier{"copies"}, columns, pgx.CopyFromSlice(f.Instances, f.names))
		if err != nil {
			return err
		}
		var b pgx.Batch
		b.Queue(`INSERT INTO pilotlight.instances SELECT copy.* FROM copies c, pilotlight.instances original,
			jsonb_populate_record(original, to_jsonb(c) || jsonb_build_object(
				'service_name', c.id, 'created_at', original.created_at + (c.n + 1) * interval '1 microsecond')) copy
			WHERE original.id = $1 AND original.hibernated_at IS NOT NULL`, f.Original).Exec(f.expectAll)
		for _, table := range copiedTables {
			b.Queue(fmt.Sprintf(`INSERT INTO pilotlight.%[1]s SELECT copy.* FROM copies c, pilotlight.%[1]s original,
				jsonb_populate_record(original, jsonb_build_object('%[2]s', c.id)) copy
				WHERE original.%[2]s = $1`, table[0], table[1]), f.Original)
		}
		// What the triggers would have done.
		b.Queue(`INSERT INTO pilotlight.usage_instances (workspace_id, instance_id, name, state)
			SELECT workspace_id, id, name, 'asleep' FROM copies`)
		b.Queue(`UPDATE pilotlight.hibernated_counts SET instances = instances + $1 WHERE shard = 0`, f.Instances)
		b.Queue(`ANALYZE ` + allTables)
		return tx.SendBatch(ctx, &b).Close()
	})
}

const allTables = `pilotlight.instances, pilotlight.instance_status, pilotlight.instance_use, pilotlight.catalogs,
	pilotlight.catalog_entries, pilotlight.usage_instances`

func (f Fleet) names(n int) ([]any, error) {
	name, workspace := fmt.Sprint("server-", n), Workspace(n%f.Workspaces)
	return []any{n, ID(n), name, instance.Slug("", name, ID(n)), workspace, f.Owner.WorkspaceNamespace(workspace)}, nil
}

func (f Fleet) expectAll(written pgconn.CommandTag) error {
	if written.RowsAffected() != int64(f.Instances) {
		return fmt.Errorf("instance %q is missing, or not hibernated", f.Original)
	}
	return nil
}

// Remove erases every copy's rows, and gives their space back. A copy that has been
// woken must be deleted through the API first.
func Remove(ctx context.Context, databaseURL string) error {
	const isCopy = ` LIKE '` + prefix + `%'`
	err := withoutTriggers(ctx, databaseURL, func(tx pgx.Tx) error {
		var b pgx.Batch
		b.Queue(`WITH gone AS (DELETE FROM pilotlight.instances WHERE id` + isCopy + `
				RETURNING hibernated_at IS NOT NULL AND NOT stopped AND NOT deleted AS counted)
			UPDATE pilotlight.hibernated_counts SET instances = instances - (SELECT count(*) FROM gone WHERE counted)
			WHERE shard = 0`)
		for _, table := range copiedTables {
			b.Queue(`DELETE FROM pilotlight.` + table[0] + ` WHERE ` + table[1] + isCopy)
		}
		// Those that were deleted through the API have usage, which goes with their workspace.
		b.Queue(`DELETE FROM pilotlight.usage_instances WHERE deleted_at IS NULL AND instance_id` + isCopy)
		return tx.SendBatch(ctx, &b).Close()
	})
	if err != nil {
		return err
	}
	return connected(ctx, databaseURL, func(conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, `VACUUM (FULL, ANALYZE) `+allTables)
		return err
	})
}

// withoutTriggers also turns off the foreign keys.
func withoutTriggers(ctx context.Context, databaseURL string, work func(pgx.Tx) error) error {
	return connected(ctx, databaseURL, func(conn *pgx.Conn) error {
		if _, err := conn.Exec(ctx, `SET session_replication_role = replica`); err != nil {
			return err
		}
		return pgx.BeginFunc(ctx, conn, work)
	})
}

func connected(ctx context.Context, databaseURL string, work func(*pgx.Conn) error) error {
	conn, err := pgx.Connect(ctx, databaseURL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return work(conn)
}
