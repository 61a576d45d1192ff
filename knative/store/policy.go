package store

import (
	"context"
	"fmt"

	"github.com/agentarea/pilotlight/internal/postgres"
)

// Policy is how workspaces share the cluster. The leading manager saves it, since only a manager can
// tell whether older replicas are alive. Its JSON form is stored.
type Policy struct {
	// Evict lets a pod that is needed take the place of an idle one, whose instance is hibernated.
	Evict bool `json:"evict,omitempty"`
	// Caps hold for each workspace that is not in Workspaces.
	Caps       Caps            `json:"caps,omitzero"`
	Workspaces map[string]Caps `json:"workspaces,omitempty"`
}

// Caps are one workspace's limits. Zero is none.
type Caps struct {
	Pods      int `json:"pods,omitempty"`
	Instances int `json:"instances,omitempty"`
}

// SavePolicy writes nothing if the policy is as it was.
func (s *Store) SavePolicy(ctx context.Context, policy Policy) error {
	return s.db.Exec(ctx, `INSERT INTO pilotlight.pod_policy (policy)
		SELECT $1::jsonb WHERE NOT EXISTS (SELECT FROM pilotlight.pod_policy WHERE policy = $1::jsonb)
		ON CONFLICT (one) DO UPDATE SET policy = excluded.policy`, policy)
}

// capsOf is the Caps of the workspace $1.
const capsOf = `coalesce((SELECT coalesce(policy->'workspaces'->$1::text, policy->'caps') FROM pilotlight.pod_policy),
	'{}')`

// checkInstanceCap returns ErrFull if a workspace may have no more instances than it has, apart from id.
// Within a transaction the answer holds to its end.
func checkInstanceCap(ctx context.Context, db postgres.DB, workspace, id string) error {
	caps, err := postgres.Value[Caps](ctx, db, `SELECT `+capsOf, workspace)
	if err != nil || caps.Instances == 0 {
		return err
	}
	if err := db.Lock(ctx, "pilotlight/workspace-instances/"+workspace); err != nil {
		return err
	}
	others, err := postgres.Value[int](ctx, db, `SELECT CASE WHEN bool_or(id = $2) THEN 0 ELSE count(*) END
		FROM pilotlight.instances WHERE workspace_id = $1 AND NOT deleted`, workspace, id)
	if err != nil || others < caps.Instances {
		return err
	}
	return capError(fmt.Sprintf("the workspace is at its limit of %d instances: "+
		"delete one, or have WORKSPACE_MAX_INSTANCES raised", caps.Instances))
}

// capError is ErrFull for a limit of one workspace.
type capError string

func (e capError) Error() string      { return string(e) }
func (capError) Is(target error) bool { return target == ErrFull }
