package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/internal/postgres"
)

// Gateways write the calls. Triggers write wakes and time, whenever a status changes: see 00007_usage.sql.

// lastCallColumn is when an instance of selectInstances was last called, or NULL.
const lastCallColumn = `(
	SELECT c.last_call_at FROM pilotlight.usage_calls c
	WHERE c.last_call_at >= instances.created_at AND c.usage_id = (
		SELECT u.usage_id FROM pilotlight.usage_instances u
		WHERE u.workspace_id = instances.workspace_id AND u.instance_id = instances.id)
	ORDER BY c.hour DESC, c.last_call_at DESC LIMIT 1)`

// CallTotal is what one gateway process has counted for an instance, in the hour of its last call.
type CallTotal struct {
	WorkspaceID string    `json:"workspace_id"`
	InstanceID  string    `json:"instance_id"`
	Calls       int64     `json:"calls"`
	Errors      int64     `json:"errors"`
	LastCallAt  time.Time `json:"last_call_at"`
	// Caller is zero in the total of all callers.
	Caller Caller `json:"caller,omitzero"`
}

// Caller is who made calls, as an access.Caller names it.
type Caller struct {
	Kind string `json:"kind"`
	ID   string `json:"id"`
	Name string `json:"name"`
}

// SaveCallTotals records a process's totals, and can be repeated. It drops those of a workspace that has been purged.
func (s *Store) SaveCallTotals(ctx context.Context, replica int64, totals []CallTotal) error {
	return s.db.Exec(ctx, `
		WITH totals AS (
			SELECT usage_id, date_trunc('hour', last_call_at, 'UTC') AS hour, calls, errors, last_call_at, caller
			FROM jsonb_to_recordset($2) AS total (workspace_id text, instance_id text,
				calls bigint, errors bigint, last_call_at timestamptz, caller jsonb)
			JOIN pilotlight.usage_instances u USING (workspace_id, instance_id)
			FOR KEY SHARE OF u
		), of_all AS (
			INSERT INTO pilotlight.usage_calls AS old (usage_id, hour, replica, calls, errors, last_call_at)
			SELECT usage_id, hour, $1, calls, errors, last_call_at FROM totals WHERE caller IS NULL
			ON CONFLICT (usage_id, hour, replica) DO UPDATE
			SET calls = excluded.calls, errors = excluded.errors, last_call_at = excluded.last_call_at
			WHERE old.calls < excluded.calls
		)
		INSERT INTO pilotlight.usage_callers AS old
			(usage_id, hour, replica, kind, id, name, calls, errors, last_call_at)
		SELECT usage_id, hour, $1, caller->>'kind', caller->>'id', caller->>'name', calls, errors, last_call_at
		FROM totals WHERE caller IS NOT NULL
		ON CONFLICT (usage_id, hour, replica, kind, id) DO UPDATE
		SET name = excluded.name, calls = excluded.calls, errors = excluded.errors, last_call_at = excluded.last_call_at
		WHERE old.calls < excluded.calls`, replica, totals)
}

// UsageQuery selects usage.
type UsageQuery struct {
	// Since and Until are whole hours.
	Since, Until time.Time
	// An empty id selects all.
	WorkspaceID, InstanceID string
	Limit                   int
}

// equalIfGiven returns a condition that an empty value turns off.
// One statement for both cases would get one plan for both, which reads every row.
func equalIfGiven(column, parameter, value string) string {
	if value == "" {
		return parameter + " = ''"
	}
	return column + " = " + parameter
}

// InstanceUsage is what an instance has used in a period.
type InstanceUsage struct {
	WorkspaceID, InstanceID, Name string
	Deleted                       bool
	Calls, Errors                 int64
	// LastCallAt is the last before the period's end, and may lie before its beginning.
	LastCallAt                  *time.Time
	Wakes                       int64
	AwakeSeconds, AsleepSeconds float64
}

// Usage returns the instances that exist, and the deleted ones that used anything, by workspace and name.
func (s *Store) Usage(ctx context.Context, q UsageQuery) ([]InstanceUsage, error) {
	return postgres.All(ctx, s.db, pgx.RowToStructByPos[InstanceUsage], `
		SELECT workspace_id, instance_id, name, deleted_at IS NOT NULL, calls, errors, (
				SELECT last_call_at FROM pilotlight.usage_calls c WHERE c.usage_id = u.usage_id AND hour < $2
				ORDER BY hour DESC, last_call_at DESC LIMIT 1
			), wakes,
			awake + CASE state WHEN 'awake' THEN ongoing ELSE 0 END,
			asleep + CASE state WHEN 'asleep' THEN ongoing ELSE 0 END
		FROM pilotlight.usage_instances u,
		LATERAL (
			SELECT coalesce(sum(calls), 0)::bigint AS calls, coalesce(sum(errors), 0)::bigint AS errors
			FROM pilotlight.usage_calls c WHERE c.usage_id = u.usage_id AND hour >= $1 AND hour < $2
		) AS counted,
		LATERAL (
			SELECT coalesce(sum(wakes), 0)::bigint AS wakes,
				coalesce(sum(awake_seconds * share), 0) AS awake, coalesce(sum(asleep_seconds * share), 0) AS asleep
			FROM (
				-- Only a run of hours can lie partly in the period, and it has no wakes.
				SELECT t.*, extract(epoch FROM least(until, $2) - greatest(since, $1))::float8
					/ extract(epoch FROM until - since)::float8 AS share
				FROM pilotlight.usage_time t WHERE t.usage_id = u.usage_id AND until > $1 AND since < $2
			) AS parts
		) AS timed,
		LATERAL (
			SELECT greatest(extract(epoch FROM least(now(), $2) - greatest(state_since, $1))::float8, 0) AS ongoing
		) AS present
		WHERE `+equalIfGiven("workspace_id", "$3", q.WorkspaceID)+`
			AND `+equalIfGiven("instance_id", "$4", q.InstanceID)+`
			AND (deleted_at IS NULL OR deleted_at >= $1 AND (calls > 0 OR awake + asleep > 0))
		ORDER BY workspace_id, name, instance_id LIMIT $5`, q.Since, q.Until, q.WorkspaceID, q.InstanceID, q.Limit)
}

// CallerUsage is what one caller has called in a workspace, in a period.
type CallerUsage struct {
	WorkspaceID string
	// Caller has the name under which it last called. That of a URL token is its instance's.
	Caller
	Calls, Errors int64
	LastCallAt    time.Time
}

// UsageByCaller returns who has called the instances with those ids in the period, by workspace, kind and name.
func (s *Store) UsageByCaller(ctx context.Context, q UsageQuery, ids []string) ([]CallerUsage, error) {
	return postgres.All(ctx, s.db, pgx.RowToStructByPos[CallerUsage], `
		SELECT workspace_id, kind, id,
			(array_agg(CASE kind WHEN 'url-token' THEN u.name ELSE c.name END ORDER BY last_call_at DESC))[1] AS latest,
			sum(calls)::bigint, sum(errors)::bigint, max(last_call_at)
		FROM pilotlight.usage_instances u JOIN pilotlight.usage_callers c USING (usage_id)
		WHERE hour >= $1 AND hour < $2 AND instance_id = ANY($4)
			AND `+equalIfGiven("workspace_id", "$3", q.WorkspaceID)+`
		GROUP BY workspace_id, kind, id ORDER BY workspace_id, kind, latest, id LIMIT $5`,
		q.Since, q.Until, q.WorkspaceID, ids, q.Limit)
}

// PurgeUsage erases the usage of a workspace's deleted instances.
func (s *Store) PurgeUsage(ctx context.Context, workspaceID string) error {
	return s.db.Exec(ctx,
		`DELETE FROM pilotlight.usage_instances WHERE workspace_id = $1 AND deleted_at IS NOT NULL`, workspaceID)
}

// ExpireUsage erases the usage from before a time.
func (s *Store) ExpireUsage(ctx context.Context, before time.Time) error {
	var batch pgx.Batch
	batch.Queue(`DELETE FROM pilotlight.usage_instances WHERE deleted_at < $1`, before)
	batch.Queue(`DELETE FROM pilotlight.usage_calls WHERE hour < $1 AND last_call_at < $1`, before)
	batch.Queue(`DELETE FROM pilotlight.usage_callers WHERE hour < $1 AND last_call_at < $1`, before)
	batch.Queue(`DELETE FROM pilotlight.usage_time WHERE until <= $1`, before)
	return s.db.Batch(ctx, &batch)
}
