package live

import (
	"context"
	"time"

	"github.com/agentarea/pilotlight/sandbox/schema"
)

// Filter selects some of a workspace's sandboxes. A field that is empty selects all.
type Filter struct {
	WorkspaceID, Template string
	State                 State
	// Metadata are pairs that a sandbox must all have.
	Metadata map[string]string
	// StartedFrom is the earliest start.
	StartedFrom time.Time
	OldestFirst bool
	// After is the end of the page before.
	After Position
	Limit int
}

// Position is a sandbox's place in a list.
type Position struct {
	StartedAt time.Time
	ID        string
}

// List returns sandboxes by their start, and whether there are more than the limit.
func (s *Sandboxes) List(ctx context.Context, f Filter) (page []Sandbox, more bool, _ error) {
	order := `< ($6, $7)) ORDER BY started_at DESC, id DESC`
	if f.OldestFirst {
		order = `> ($6, $7)) ORDER BY started_at, id`
	}
	records, err := schema.All(ctx, s.DB, scanRecord, `
		SELECT `+columns+` FROM pilotlight.live_sandboxes WHERE workspace_id = $1 AND `+isListed+`
			AND $2 IN ('', template) AND $3 IN ('', CASE WHEN `+isRunning+` THEN 'running' ELSE 'paused' END)
			AND metadata @> coalesce($4::jsonb, '{}') AND started_at >= $5
			AND ($7 = '' OR (started_at, id) `+order+` LIMIT $8`,
		f.WorkspaceID, f.Template, string(f.State), f.Metadata, f.StartedFrom, f.After.StartedAt, f.After.ID, f.Limit+1)
	for _, r := range records[:min(len(records), f.Limit)] {
		page = append(page, r.Sandbox)
	}
	return page, len(records) > f.Limit, err
}
