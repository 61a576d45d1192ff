package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
)

// change is what became of one instance or sandbox.
type change struct {
	Name        string `json:"name"`
	WorkspaceID string `json:"workspace_id"`
	ID          string `json:"id"`
	Result      string `json:"result"`
}

func changesTo(instances []client.Instance) []change {
	changes := make([]change, len(instances))
	for n, i := range instances {
		changes[n] = change{Name: i.Name, WorkspaceID: i.WorkspaceID, ID: i.ID}
	}
	return changes
}

// changeEach calls do with each index. It goes on after a failure, and prints the result of each change it tried.
func (a *app) changeEach(ctx context.Context, changes []change, do func(n int) (result string, err error)) error {
	var failures []error
	progress := output.StartProgress(a.Err, "")
	for n := range changes {
		if ctx.Err() != nil {
			changes, failures = changes[:n], append(failures, ctx.Err())
			break
		}
		c := &changes[n]
		progress.Set(fmt.Sprintf("%d of %d: %s", n+1, len(changes), c.Name))
		var err error
		if c.Result, err = do(n); err != nil {
			c.Result, failures = "failed", append(failures, fmt.Errorf("%s: %w", c.Name, err))
		}
	}
	progress.Stop()
	return errors.Join(append(failures, a.print(changes, func(t *output.Table) {
		t.Row("NAME", "WORKSPACE", "RESULT")
		for _, c := range changes {
			t.Row(c.Name, c.WorkspaceID, c.Result)
		}
	}))...)
}
