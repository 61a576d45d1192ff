package catalog_test

import (
	"testing"

	"github.com/agentarea/pilotlight/knative/gateway/catalog"
	"github.com/agentarea/pilotlight/test/fleettest"
)

func TestTheRecordersSweepReadsNoHibernatedInstance(t *testing.T) {
	t.Parallel()
	const fleetSize = 3000
	pool := fleettest.OneConnection(t, fleettest.NewDatabase(t, fleetSize, 10))
	catalogs, err := catalog.Open(t.Context(), pool)
	if err != nil {
		t.Fatal(err)
	}
	_, err = pool.Exec(t.Context(), `UPDATE pilotlight.instance_status SET status = status || '{"phase": "stopped"}'
		WHERE id LIKE '%00'; ANALYZE`)
	if err != nil {
		t.Fatal(err)
	}
	claimed := 0
	// From its sixth run on, Postgres may give a statement a plan that does not look at the arguments.
	for run := range 16 {
		ids := [][]string{nil, {fleettest.ID(1)}}[run%2]
		read := fleettest.RowsRead(t, pool, func() {
			claims, err := catalog.ClaimDue(catalogs, t.Context(), ids, []string{}, 10)
			if err != nil {
				t.Fatal(err)
			}
			claimed += len(claims)
		})
		if read > fleetSize/10 {
			t.Fatalf("run %d, for the ids %v, reads %d rows", run, ids, read)
		}
	}
	if claimed != 1 {
		t.Errorf("%d catalogs were claimed, want the running instance's", claimed)
	}
}
