package execution

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/sandbox/lease"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/sandbox/replica"
	"github.com/agentarea/pilotlight/sandbox/schema"
)

const (
	// maxJobs bounds the executions of one replica.
	maxJobs = 2000
	// clusterFullWindow is how long after the cluster was full sandboxes are claimed one at a time, in fair order.
	clusterFullWindow = 10 * time.Second
	// dispatchBackoff is the wait after the queue could not be read.
	dispatchBackoff = time.Second
)

// dispatcher hands executions to jobs.
type dispatcher struct {
	*Executions
	// life ends the jobs.
	life    context.Context
	workers sync.WaitGroup

	mu sync.Mutex // guards the rest
	// jobs holds this replica's executions by id, and whether each is waiting for a new sandbox.
	jobs   map[string]bool
	fullAt time.Time
	// stopped says that no worker may be added.
	stopped bool
}

// Run works on executions until ctx ends, and then hands them to the other replicas. Their commands run on.
func (e *Executions) Run(ctx context.Context) {
	d := &dispatcher{Executions: e, life: ctx, jobs: map[string]bool{}}
	changed, stop := e.replica.Subscribe("queue")
	defer stop()
	d.workers.Go(func() { e.expire(ctx) })
	e.dispatcher.Store(d)

	for ctx.Err() == nil {
		if err := d.dispatch(ctx); err != nil {
			e.log.Warn("cannot read the queue of executions", "error", err)
			clock.Sleep(ctx, dispatchBackoff)
		} else {
			clock.Await(ctx, pollInterval, changed)
		}
	}
	d.mu.Lock()
	d.stopped = true
	d.mu.Unlock()
	d.workers.Wait()
	_, err := e.db.Exec(ctx, `UPDATE pilotlight.executions SET owner = NULL WHERE owner = $1`, e.replica.Session().ID)
	if err != nil {
		e.log.Warn("cannot hand the executions over", "error", err)
	}
}

// dispatch starts a job for each execution whose turn it is, unless another replica takes it first.
func (d *dispatcher) dispatch(ctx context.Context) error {
	session := d.replica.Session()
	order, err := d.readSchedule(ctx, session)
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		d.mu.Lock()
		hasRoom, mayClaim := d.capacity()
		d.mu.Unlock()
		next, found := order.next(mayClaim)
		if !found || !hasRoom {
			break
		}
		if err := d.take(ctx, next); err != nil {
			return err
		}
	}
	return nil
}

func (d *dispatcher) take(ctx context.Context, next head) error {
	j, _ := d.reserve(next.id)
	if j == nil {
		return nil
	}
	record, taken, err := schema.One(ctx, d.db, scanRecord, `
		UPDATE pilotlight.executions SET owner = $2 WHERE id = $1 AND completed_at IS NULL AND coalesce(owner, $2) = $2
		RETURNING `+columns, next.id, j.session.ID)
	if taken {
		d.start(j, record, !next.hasSandbox)
	} else {
		d.forget(j, false)
	}
	return err
}

func (d *dispatcher) readSchedule(ctx context.Context, session *replica.Session) (*schedule, error) {
	d.mu.Lock()
	mine := slices.AppendSeq([]string{}, maps.Keys(d.jobs))
	d.mu.Unlock()
	// An execution that this replica owns but has no job for is free: the answer that gave it may have been lost.
	heads, err := schema.All(ctx, d.db, scanHead, `
		WITH heads AS (
			SELECT DISTINCT ON (workspace_id, task_id) id, position, workspace_id, task_id, status,
				owner IS NULL OR owner = $1 AND id <> ALL ($2) AS free
			FROM pilotlight.executions WHERE completed_at IS NULL ORDER BY workspace_id, task_id, position
		)
		SELECT id, workspace_id, task_id, status = 'running', free FROM heads
		WHERE workspace_id IN (SELECT workspace_id FROM heads WHERE free) ORDER BY position`, session.ID, mine)
	if err != nil || len(heads) == 0 {
		return &schedule{}, err
	}
	workspaces := map[string]bool{}
	for _, h := range heads {
		workspaces[h.task.WorkspaceID] = true
	}
	leased, err := d.leases.Tasks(ctx, slices.Collect(maps.Keys(workspaces)))
	return newSchedule(heads, leased, d.settings.Leases.MaxPerWorkspace), err
}

func scanHead(row pgx.CollectableRow) (h head, err error) {
	err = row.Scan(&h.id, &h.task.WorkspaceID, &h.task.TaskID, &h.hasSandbox, &h.free)
	return h, err
}

// capacity says whether this replica may start another job, and whether that may need a new sandbox.
// It needs d.mu.
func (d *dispatcher) capacity() (hasRoom, mayClaim bool) {
	mayClaim = time.Since(d.fullAt) > clusterFullWindow || !slices.Contains(slices.Collect(maps.Values(d.jobs)), true)
	return len(d.jobs) < maxJobs, mayClaim
}

// reserve makes the one job of an execution that this replica is about to own. start or forget must follow.
// It returns nil if there is such a job already, or no room, or no dispatcher that runs.
// clusterHasRoom says that no claim has lately found the cluster full.
func (d *dispatcher) reserve(id string) (_ *job, clusterHasRoom bool) {
	if d == nil {
		return nil, false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, exists := d.jobs[id]; exists || d.stopped || len(d.jobs) >= maxJobs {
		return nil, false
	}
	d.jobs[id] = false
	d.workers.Add(1)
	j := &job{Executions: d.Executions, id: id, session: d.replica.Session()}
	j.acquired = func(err error) { d.acquired(id, err) }
	// Before the record is read, so that the job misses nothing and need not read it again.
	j.changed, j.unsubscribe = d.replica.Subscribe(endingTopic(id))
	return j, time.Since(d.fullAt) > clusterFullWindow
}

// start runs a reserved job. claims says that it may need a new sandbox.
func (d *dispatcher) start(j *job, record Record, claims bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.jobs[j.id], j.record = claims, record
	go func() { d.ended(j, j.run(d.life)) }()
}

// acquired records how a job's request for a sandbox went.
func (d *dispatcher) acquired(id string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// A template that fits on no node must not keep the queue waiting behind it.
	_, ownTemplate := errors.AsType[*lease.TemplateError](err)
	full := errors.Is(err, provider.ErrFull) && !ownTemplate
	d.jobs[id] = full
	if full {
		d.fullAt = time.Now()
	} else if time.Since(d.fullAt) <= clusterFullWindow {
		d.replica.Wake("queue")
	}
}

// ended forgets a job. requeue says why its execution goes back to the queue, or is nil.
func (d *dispatcher) ended(j *job, requeue error) {
	if requeue != nil {
		// If this fails, the next dispatch finds the execution free all the same.
		_, _ = d.db.Exec(context.Background(),
			`UPDATE pilotlight.executions SET owner = NULL, waiting_for = $3 WHERE id = $1 AND owner = $2`,
			j.record.ID, j.session.ID, schema.Message(requeue.Error()))
	}
	d.forget(j, !j.record.Status.Ended())
}

// forget frees a job's place. isFree says that its execution may need another.
func (d *dispatcher) forget(j *job, isFree bool) {
	defer d.workers.Done()
	j.unsubscribe()
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.jobs, j.id)
	if isFree || len(d.jobs) == maxJobs-1 {
		d.replica.Wake("queue")
	}
}
