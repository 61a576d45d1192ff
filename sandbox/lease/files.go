package lease

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/sandbox/workspace"
)

// currentTimeout bounds IsCurrent. Waiting for S3 is left to Pull.
const currentTimeout = time.Second

// IsCurrent reports that Pull would have nothing to do. It only reads, and says no if it cannot tell.
func (h *Hold) IsCurrent(ctx context.Context) bool {
	if h.isNew {
		return false
	}
	// A release that began before this hold has the lock, or else has deleted the lease. A later one sees the hold.
	var files leaseFiles
	locked, err := h.leases.replica.IsLockedWith(ctx, lockName(h.Sandbox.Task), func(batch *pgx.Batch) {
		h.readFiles(batch, &files)
	})
	if err != nil || locked || files.state == nil {
		return false
	}
	h.nothingToReport = !files.hasEndsToReport
	ctx, cancel := context.WithTimeout(ctx, currentTimeout)
	defer cancel()
	return h.leases.files.IsCurrent(ctx, h.Sandbox.Task, *files.state)
}

// Pull brings the sandbox up to the latest committed files.
func (h *Hold) Pull(ctx context.Context) error {
	_, err := h.withFiles(ctx, func(ctx context.Context, state workspace.State, fresh bool) (workspace.State, error) {
		if fresh {
			return state, nil
		}
		return h.leases.files.Pull(ctx, h.Pod, state)
	})
	return err
}

// Commit stores what has changed in the sandbox, but for its dependency folders,
// and returns what is then committed.
func (h *Hold) Commit(ctx context.Context) (workspace.State, error) {
	return h.withFiles(ctx, func(ctx context.Context, state workspace.State, _ bool) (workspace.State, error) {
		return h.leases.files.Commit(ctx, h.Pod, state)
	})
}

// Put writes one file and commits it.
func (h *Hold) Put(ctx context.Context, upload workspace.Upload) error {
	_, err := h.withFiles(ctx, func(ctx context.Context, state workspace.State, _ bool) (workspace.State, error) {
		return h.leases.files.PutFile(ctx, h.Pod, state, upload)
	})
	return err
}

// fileStep changes the files of a restored sandbox. fresh says that it was restored just now.
type fileStep func(ctx context.Context, state workspace.State, fresh bool) (workspace.State, error)

// leaseFiles is what a lease says of its sandbox's files.
type leaseFiles struct {
	found bool
	// state is nil until the sandbox is restored.
	state *workspace.State
	// hasEndsToReport says that there is a Replacement.
	hasEndsToReport bool
}

func (h *Hold) readFiles(batch *pgx.Batch, into *leaseFiles) {
	batch.Queue(`
		SELECT true, files, EXISTS (
			SELECT FROM pilotlight.ended_leases WHERE workspace_id = l.workspace_id AND task_id = l.task_id
		) FROM pilotlight.leases l WHERE id = $1`, h.Sandbox.LeaseID,
	).QueryRow(func(row pgx.Row) error {
		*into = leaseFiles{}
		if err := row.Scan(&into.found, &into.state, &into.hasEndsToReport); !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		return nil
	})
}

// withFiles runs a step under the task's lock.
func (h *Hold) withFiles(ctx context.Context, step fileStep) (state workspace.State, err error) {
	var files leaseFiles
	read := func(batch *pgx.Batch) { h.readFiles(batch, &files) }
	err = h.leases.replica.LockedWith(ctx, lockName(h.Sandbox.Task), read,
		func(ctx context.Context, last *pgx.Batch) (err error) {
			state, err = h.applyStep(ctx, files, step, last)
			return err
		})
	return state, h.Explain(ctx, err)
}

// runStep is withFiles for a caller that has the task's lock.
func (h *Hold) runStep(ctx context.Context, step fileStep) (workspace.State, error) {
	var (
		files       leaseFiles
		read, write pgx.Batch
	)
	db := h.leases.db.Statements()
	h.readFiles(&read, &files)
	if err := db.Batch(ctx, &read); err != nil {
		return workspace.State{}, err
	}
	state, err := h.applyStep(ctx, files, step, &write)
	if write.Len() > 0 {
		err = errors.Join(err, db.Batch(ctx, &write))
	}
	return state, err
}

// applyStep queues in write the state that a step leaves, even if it fails.
func (h *Hold) applyStep(ctx context.Context, files leaseFiles, step fileStep, write *pgx.Batch,
) (state workspace.State, err error) {
	fresh := files.state == nil
	switch {
	case !files.found:
		return state, &LostError{"it was released"}
	case !fresh:
		state = *files.state
	default:
		if state, err = h.restore(ctx); err != nil {
			return state, err
		}
	}
	state, err = step(ctx, state, fresh)
	if fresh || state != *files.state {
		write.Queue(`UPDATE pilotlight.leases SET files = $2 WHERE id = $1`, h.Sandbox.LeaseID, state)
	}
	return state, err
}

// restore fills a new sandbox, and notes what it could not bring back for the task's next result.
func (h *Hold) restore(ctx context.Context) (workspace.State, error) {
	state, gaps, err := h.leases.files.RestoreAndReport(ctx, h.Pod)
	if err == nil && gaps.String() != "" {
		err = h.noteGaps(ctx, gaps)
	}
	return state, err
}

// save stores all that the sandbox holds, dependency folders too, for its release. It needs the task's lock.
func (h *Hold) save(ctx context.Context) error {
	_, err := h.runStep(ctx, func(ctx context.Context, state workspace.State, _ bool) (workspace.State, error) {
		return h.leases.files.Save(ctx, h.Pod, state)
	})
	return err
}

// describeUnsaved names what a failed save has left in the sandbox, if that can tell. It needs the task's lock.
func (h *Hold) describeUnsaved(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	var unsaved workspace.Unsaved
	_, err := h.runStep(ctx, func(ctx context.Context, state workspace.State, _ bool) (_ workspace.State, err error) {
		unsaved, err = h.leases.files.Unsaved(ctx, h.Pod, state)
		return state, err
	})
	if err != nil || unsaved.Count == 0 {
		return uncommitted + orDependencies
	}
	names := make([]string, len(unsaved.Paths))
	for i, path := range unsaved.Paths {
		names[i] = fmt.Sprintf("%.100q", path)
	}
	text := "the changes to " + strings.Join(names, ", ")
	if more := unsaved.Count - len(names); more > 0 {
		text += fmt.Sprintf(" and %d more files", more)
	}
	return text + orDependencies
}
