package fleettest

import (
	"testing"

	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/gateway/catalog"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
	"github.com/agentarea/pilotlight/test/pgtest"
)

// NewDatabase returns the URL of a unit test's own. It has the instances "hibernated" and "running"
// in the workspace "w", and that many copies of the first. All seem to have been read from the Python API's rows.
func NewDatabase(t *testing.T, copies, workspaces int) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, url := t.Context(), pgtest.New(t).URL
	pool, err := postgres.Connect(ctx, url)
	must(err)
	defer pool.Close()
	records, err := store.Open(ctx, pool)
	must(err)
	_, err = catalog.Open(ctx, pool)
	must(err)
	for _, phase := range []instance.Phase{instance.Hibernated, instance.Running} {
		id := string(phase)
		i, err := records.Create(ctx, &instance.Instance{
			ID: id, Slug: id, Name: id, WorkspaceID: "w", RowDigest: "digest", Mode: spec.Serverless,
			Spec: spec.Spec{Type: spec.Docker, Image: "a"},
		}, 2)
		must(err)
		status := instance.Status{Generation: i.Generation, Phase: phase, HoldsPod: phase == instance.Running}
		must(records.SaveStatus(ctx, i, status, nil))
	}
	_, err = pool.Exec(ctx, `UPDATE pilotlight.instances SET hibernated_at = now() WHERE id = 'hibernated';
		INSERT INTO pilotlight.catalogs (instance) VALUES ('hibernated')`)
	must(err)
	must(Fleet{Original: "hibernated", Instances: copies, Workspaces: workspaces}.Write(ctx, url))
	return url
}
