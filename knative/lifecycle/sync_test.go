package lifecycle

import (
	"slices"
	"testing"

	"github.com/agentarea/pilotlight/knative/platform"
	"github.com/agentarea/pilotlight/test/fleettest"
)

func TestASyncReadsEveryActiveRowAndOnePageOfTheRest(t *testing.T) {
	t.Parallel()
	w := newPlatformWorld(t)
	var ids []string
	for range 8 {
		ids = append(ids, w.startRow("first"))
	}
	slices.Sort(ids)
	hibernated, active := ids[:5], ids[5:]
	must(t, w.db.Exec(t.Context(),
		`UPDATE pilotlight.instances SET hibernated_at = now() WHERE id = ANY($1)`, hibernated))
	for _, id := range ids {
		w.editRow(id, `{"image": "edited"}`)
	}
	w.deleteRow(hibernated[4])

	at := walks{pageSize: 2}
	must(t, w.syncFrom(t.Context(), &at))
	for _, id := range slices.Concat(active, hibernated[:2]) {
		w.expect(id, "edited")
	}
	for _, id := range hibernated[2:] {
		w.expect(id, "first")
	}
	for range 4 {
		must(t, w.syncFrom(t.Context(), &at))
	}
	w.expect(hibernated[3], "edited")
	w.expect(hibernated[4], "gone")
	if at.afterRecord == ids[7] {
		t.Error("the walk does not begin again")
	}
}

func TestAPageOfRowsCostsNoMoreInLargeTables(t *testing.T) {
	t.Parallel()
	const rows = 3000
	w := newPlatformWorld(t)
	must(t, w.db.Exec(t.Context(), `WITH servers AS (
			INSERT INTO mcp_servers (id, docker_image_url) SELECT gen_random_uuid(), 'inherited'
			FROM generate_series(1, $1) RETURNING id)
		INSERT INTO mcp_server_instances (id, name, workspace_id, server_spec_id)
		SELECT gen_random_uuid(), 'Row', 'w', id FROM servers`, rows))
	must(t, w.db.Exec(t.Context(), `UPDATE mcp_server_instances SET server_spec_id = 'no id'
		WHERE server_spec_id IS NULL; ANALYZE`))
	tables := platform.Tables{Pool: fleettest.OneConnection(t, w.pool.Config().ConnString())}
	read := fleettest.RowsRead(t, tables.Pool, func() {
		ids, err := tables.IDs(t.Context(), "80000000-0000-0000-0000-000000000000", 5)
		must(t, err)
		page, err := tables.RowsOf(t.Context(), append(ids, "no id"))
		must(t, err)
		for _, row := range page {
			_, _, err := row.Request()
			must(t, err)
		}
		if len(page) != 5 {
			t.Errorf("got %d rows", len(page))
		}
	})
	if read == 0 || read > rows/20 {
		t.Errorf("five of them cost %d", read)
	}
	if all, err := tables.Rows(t.Context()); len(all) != rows+1 {
		t.Errorf("of all, %d are read: %v", len(all), err)
	}
}
