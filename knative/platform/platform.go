// Package platform reads MCP instances from the Python API's own tables, and
// computes their effective specs as it does. It never writes, and the tables may be absent.
package platform

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/spec"
)

const queryTimeout = 30 * time.Second

// Tables is the Python API's part of the database.
type Tables struct {
	Pool *pgxpool.Pool
}

// Whole rows are read as JSON, since the columns differ between the API's releases.
// server_spec_id is text that need not be an id. Only as a uuid can it use the servers' index.
const selectRows = `
	SELECT i.id::text, i.name, i.workspace_id::text, row_to_json(i), coalesce(row_to_json(s), '{}')
	FROM mcp_server_instances i LEFT JOIN mcp_servers s ON s.id = CASE
		WHEN i.server_spec_id::text ~ '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' THEN i.server_spec_id::text::uuid
	END `

// Row returns one instance's row, or nil if there is none.
func (t Tables) Row(ctx context.Context, id string) (*Row, error) {
	return RowIn(ctx, postgres.New(t.Pool, queryTimeout), id)
}

// RowIn is Tables.Row on db, which may be a transaction.
func RowIn(ctx context.Context, db postgres.DB, id string) (*Row, error) {
	if !spec.IsUUID(id) {
		return nil, nil
	}
	rows, err := read(ctx, db, scanRow, selectRows+`WHERE i.id = $1`, id)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	return rows[0], nil
}

// Rows returns every instance's row.
func (t Tables) Rows(ctx context.Context) ([]*Row, error) {
	return read(ctx, postgres.New(t.Pool, queryTimeout), scanRow, selectRows+`ORDER BY i.id`)
}

// RowsOf returns the rows that those instances have.
func (t Tables) RowsOf(ctx context.Context, ids []string) ([]*Row, error) {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !spec.IsUUID(id) })
	if len(ids) == 0 {
		return nil, nil
	}
	return read(ctx, postgres.New(t.Pool, queryTimeout), scanRow, selectRows+`WHERE i.id = ANY($1) ORDER BY i.id`, ids)
}

// IDs returns the ids of up to limit rows, in their order, from after an id. With an empty one it starts at the first.
func (t Tables) IDs(ctx context.Context, after string, limit int) ([]string, error) {
	return read(ctx, postgres.New(t.Pool, queryTimeout), pgx.RowTo[string], `SELECT i.id::text
		FROM mcp_server_instances i WHERE $1::text = '' OR i.id > nullif($1, '')::uuid ORDER BY i.id LIMIT $2`,
		after, limit)
}

// read returns nothing if a table is absent.
func read[T any](
	ctx context.Context, db postgres.DB, scan pgx.RowToFunc[T], sql string, args ...any,
) (rows []T, err error) {
	// Not prepared: the Python API's migrations change these tables under a running manager.
	args = append([]any{pgx.QueryExecModeExec}, args...)
	// Within a caller's transaction this is a savepoint, without which a missing table would abort it.
	err = db.Transaction(ctx, func(ctx context.Context, tx postgres.DB) (err error) {
		rows, err = postgres.All(ctx, tx, scan, sql, args...)
		return err
	})
	if err != nil && !postgres.IsMissingTable(err) {
		return nil, fmt.Errorf("read the Python API's instances: %w", err)
	}
	return rows, nil
}

func scanRow(row pgx.CollectableRow) (*Row, error) {
	var r Row
	return &r, row.Scan(&r.ID, &r.name, &r.workspaceID, &r.instance, &r.server)
}
