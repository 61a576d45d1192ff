package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/internal/fair"
)

// fromHolders selects the instances that count against MAX_CONTAINERS. With ARRAY, Postgres reads only their rows.
// One that is marked as hibernated has handed its place on, though its pod may be there for another moment.
const fromHolders = `
	FROM pilotlight.instances i
		LEFT JOIN pilotlight.instance_status s USING (id)
		LEFT JOIN pilotlight.pod_reservations r ON r.id = i.id AND r.expires_at > now()
	WHERE i.id = ANY(ARRAY(
			SELECT id FROM pilotlight.instance_status WHERE status @> '{"holds_pod": true}'
			UNION SELECT id FROM pilotlight.pod_reservations WHERE expires_at > now()))
		AND NOT deleted AND NOT stopped AND (hibernated_at IS NULL OR r.id IS NOT NULL)`

// room is a count of the places for pods under the limits, made for one instance that needs a place.
type room struct {
	// Placed says that it has a pod or a granted reservation. It keeps that, even if a limit has been lowered since.
	Placed bool
	// Reserved says that it has a reservation, granted or not.
	Reserved bool
	// Others counts the other instances' places, and Neighbours those of them in its workspace.
	Others, Neighbours int
	Caps               Caps
	Evict              bool

	workspace, id string
	maxPods       int
}

func countRoom(ctx context.Context, db postgres.DB, workspace, id string, maxPods int) (room, error) {
	r, _, err := postgres.One(ctx, db, pgx.RowToStructByPos[room], `
		SELECT count(*) FILTER (WHERE i.id = $2
				AND (r.granted OR hibernated_at IS NULL AND s.status @> '{"holds_pod": true}')) > 0,
			EXISTS (SELECT FROM pilotlight.pod_reservations WHERE id = $2),
			count(*) FILTER (WHERE i.id <> $2), count(*) FILTER (WHERE i.id <> $2 AND workspace_id = $1),
			`+capsOf+`, EXISTS (SELECT FROM pilotlight.pod_policy WHERE policy @> '{"evict": true}')`+fromHolders,
		workspace, id)
	r.workspace, r.id, r.maxPods = workspace, id, maxPods
	return r, err
}

func (r room) shortage() fair.Shortage {
	if r.Placed {
		return fair.None
	}
	return fair.ShortageOf(r.Others, r.maxPods, r.Neighbours, r.Caps.Pods)
}

func (r room) refusal() error {
	if r.shortage() == fair.InCluster {
		return errNoRoom
	}
	return capError(fmt.Sprintf("the workspace is at its limit of %d pods: "+
		"wait for one of its instances to sleep, or have WORKSPACE_MAX_PODS raised", r.Caps.Pods))
}

// take returns nil if the instance, whose reservation is committed, may keep that.
// unlocked says that nobody has had capacityLock since before the commit.
func (r room) take(ctx context.Context, tx postgres.DB, unlocked bool) error {
	cautious := r
	if !unlocked {
		cautious.Others++
		cautious.Neighbours++
	}
	if cautious.shortage() == fair.None {
		return nil
	}
	var refusal error
	if r.shortage() != fair.None {
		if refusal = r.evict(ctx, tx); !errors.Is(refusal, ErrFull) {
			return refusal
		}
	}
	if err := tx.Lock(ctx, capacityLock); err != nil {
		return err
	}
	again, err := countRoom(ctx, tx, r.workspace, r.id, r.maxPods)
	if err != nil || again.shortage() == fair.None {
		return err
	}
	again.Evict = r.Evict
	return again.evict(ctx, tx)
}

// evict hibernates one idle instance to end a shortage, or returns ErrFull.
func (r room) evict(ctx context.Context, tx postgres.DB) error {
	victims, soon, err := r.victims(ctx, tx)
	if err != nil {
		return err
	}
	for _, victim := range victims {
		// Waiting for another instance's lock could deadlock, and its holder is changing that instance anyway.
		locked, err := postgres.Value[bool](ctx, tx,
			`SELECT pg_try_advisory_xact_lock(hashtextextended($1, 0))`, instanceLock(victim.ID))
		if err != nil {
			return err
		}
		if !locked {
			soon = true
			continue
		}
		if marked, err := (Record{id: victim.ID, tx: tx}).hibernateIfUnused(ctx, true); marked || err != nil {
			return err
		}
	}
	if soon {
		return fmt.Errorf("%w; %w", r.refusal(), ErrIdleSoon)
	}
	return r.refusal()
}

func (r room) victims(ctx context.Context, db postgres.DB) (victims []fair.Holder, soon bool, _ error) {
	if !r.Evict {
		return nil, false, nil
	}
	holders, err := postgres.All(ctx, db, pgx.RowToStructByPos[fair.Holder], `
		SELECT i.id, workspace_id,
			coalesce(mode = 'serverless' AND s.status->>'phase' = 'running'
				AND r.id IS NULL AND NOT `+hasCalls+`, false),
			`+unusedFor+fromHolders+` AND i.id <> $1`, r.id)
	victims, soon = fair.Victims(holders, r.workspace, r.shortage())
	return victims, soon, err
}
