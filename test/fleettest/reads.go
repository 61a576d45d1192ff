package fleettest

import (
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
)

// OneConnection returns a pool on which RowsRead sees every statement.
func OneConnection(t *testing.T, databaseURL string) *pgxpool.Pool {
	t.Helper()
	cfg, err := pgxpool.ParseConfig(databaseURL)
	if err != nil {
		t.Fatal(err)
	}
	cfg.MaxConns = 1
	pool, err := pgxpool.NewWithConfig(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	return pool
}

// RowsRead returns how many rows Postgres has read from the database's tables and their indexes during work.
func RowsRead(t *testing.T, pool *pgxpool.Pool, work func()) int {
	t.Helper()
	before := rowsReadSoFar(t, pool)
	work()
	return rowsReadSoFar(t, pool) - before
}

func rowsReadSoFar(t *testing.T, pool *pgxpool.Pool) (rows int) {
	t.Helper()
	// A connection would otherwise keep its counts to itself for a second or more.
	_, err := pool.Exec(t.Context(), `SELECT pg_stat_force_next_flush()`)
	if err == nil {
		err = pool.QueryRow(t.Context(), `SELECT ((SELECT sum(seq_tup_read) FROM pg_stat_user_tables)
			+ (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes))::bigint`).Scan(&rows)
	}
	if err != nil {
		t.Fatal(err)
	}
	return rows
}
