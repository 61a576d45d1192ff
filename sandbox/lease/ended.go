package lease

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

const (
	// uncommitted is what goes with a sandbox that cannot be asked what it holds.
	uncommitted = "any changes since the task's last completed command or upload"
	// orDependencies follows a description of unsaved source.
	orDependencies = ", and any changes to dependency folders"
	// maxReportedFolders bounds each list of dependency folders in a result.
	maxReportedFolders = 100
	// maxReportedEnds bounds the earlier sandboxes that one result tells of.
	maxReportedEnds = 5
)

// Replacement tells a task that its sandbox is a new one. It is stored in the wire contract's form.
type Replacement struct {
	// Reason says why the one before ended.
	Reason string `json:"reason"`
	// Lost says what went unsaved with each earlier sandbox, oldest first.
	Lost []string `json:"lost,omitempty"`
	// Missing are the dependency folders that were never saved. Outdated ones are as an earlier sandbox left them.
	Missing  []string `json:"missing_folders,omitempty"`
	Outdated []string `json:"outdated_folders,omitempty"`

	endedAt time.Time
}

// String is one line, for a reader who sees only the command's output.
func (r Replacement) String() string {
	text := fmt.Sprintf("this is a new sandbox (the last one ended: %s). "+
		"/workspace was restored; processes, and files outside it, were not", r.Reason)
	if len(r.Lost) > 0 {
		text += ". Lost: " + strings.Join(r.Lost, "; ")
	}
	if gaps := (workspace.Gaps{Missing: r.Missing, Outdated: r.Outdated}).String(); gaps != "" {
		text += ". Install again what you need, since " + gaps
	}
	return text
}

// end deletes the lease, notes its end for the task's next result, and destroys the sandbox.
// lost is empty if every file is saved. A sandbox that was never restored has run nothing, and gets no note.
func (h *Hold) end(ctx context.Context, reason, lost string) error {
	l := h.leases
	_, deleted, err := schema.One(ctx, l.db, pgx.RowTo[string], `
		WITH lease AS (
			DELETE FROM pilotlight.leases WHERE id = $1
			RETURNING id, workspace_id, task_id, files IS NOT NULL AS restored
		), outdated AS (
			DELETE FROM pilotlight.ended_leases e USING lease
			WHERE restored AND (e.workspace_id, e.task_id) = (lease.workspace_id, lease.task_id)
				AND e.lost = '' AND e.gaps IS NULL
		), note AS (
			INSERT INTO pilotlight.ended_leases (id, workspace_id, task_id, reason, lost)
			SELECT id, workspace_id, task_id, $2, $3 FROM lease WHERE restored
		)
		SELECT id FROM lease`, h.Sandbox.LeaseID, schema.Message(reason), schema.Message(lost))
	if deleted {
		l.metrics.released(reason, lost != "")
		l.destroy(ctx, h.Sandbox, reason)
	}
	return err
}

// Replacement returns what no result has yet told the task about its earlier sandboxes, or nil.
func (h *Hold) Replacement(ctx context.Context) (*Replacement, error) {
	if h.nothingToReport {
		return nil, nil
	}
	type end struct {
		At           time.Time
		Reason, Lost string
		Gaps         workspace.Gaps
	}
	task := h.Sandbox.Task
	ends, err := schema.All(ctx, h.leases.db, pgx.RowToStructByPos[end], `
		SELECT ended_at, reason, lost, coalesce(gaps, '{}') FROM pilotlight.ended_leases
		WHERE workspace_id = $1 AND task_id = $2 AND id <> $3
		ORDER BY ended_at DESC LIMIT $4`, task.WorkspaceID, task.TaskID, h.Sandbox.LeaseID, maxReportedEnds)
	if err != nil || len(ends) == 0 {
		return nil, err
	}
	replacement := &Replacement{Reason: ends[0].Reason, endedAt: ends[0].At}
	for _, e := range slices.Backward(ends) {
		if e.Lost != "" && !slices.Contains(replacement.Lost, e.Lost) {
			replacement.Lost = append(replacement.Lost, e.Lost)
		}
		replacement.Missing = mergeFolders(replacement.Missing, e.Gaps.Missing)
		replacement.Outdated = mergeFolders(replacement.Outdated, e.Gaps.Outdated)
	}
	return replacement, nil
}

// mergeFolders returns the first folders of the lists, the shallowest first: node_modules before a deep __pycache__.
func mergeFolders(lists ...[]string) []string {
	all := slices.Concat(lists...)
	slices.SortFunc(all, func(a, b string) int {
		return cmp.Or(strings.Count(a, "/")-strings.Count(b, "/"), strings.Compare(a, b))
	})
	all = slices.Compact(all)
	return all[:min(len(all), maxReportedFolders)]
}

// noteGaps adds what a restore could not bring back to the note of the task's last sandbox.
func (h *Hold) noteGaps(ctx context.Context, gaps workspace.Gaps) error {
	gaps = workspace.Gaps{Missing: mergeFolders(gaps.Missing), Outdated: mergeFolders(gaps.Outdated)}
	task := h.Sandbox.Task
	_, err := h.leases.db.Exec(ctx, `
		UPDATE pilotlight.ended_leases SET gaps = $3 WHERE id = (
			SELECT id FROM pilotlight.ended_leases WHERE workspace_id = $1 AND task_id = $2
			ORDER BY ended_at DESC LIMIT 1
		)`, task.WorkspaceID, task.TaskID, gaps)
	return err
}

// MarkReported records that a result has carried the replacement, so that later ones do not.
func (h *Hold) MarkReported(ctx context.Context, replacement *Replacement) error {
	task := h.Sandbox.Task
	_, err := h.leases.db.Exec(ctx,
		`DELETE FROM pilotlight.ended_leases WHERE workspace_id = $1 AND task_id = $2 AND ended_at <= $3`,
		task.WorkspaceID, task.TaskID, replacement.endedAt)
	return err
}
