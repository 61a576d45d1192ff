package cli

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestUsageShowsThePeriodThatWasCounted(t *testing.T) {
	env := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.RequestURI != "/usage?since=7d&workspace_id=acme" {
			t.Errorf("%s was called", r.RequestURI)
		}
		fmt.Fprint(w, `{"since": "2026-05-03T12:00:00Z", "until": "2026-05-10T12:20:00Z", "workspaces": [{
			"workspace_id": "acme", "calls": 12, "sandboxes": 2, "sandbox_seconds": 90,
			"instances": [{"name": "notes", "deleted": true, "calls": 12, "errors": 1,
				"wakes": 3, "asleep_seconds": 605100}]
		}]}`)
	})
	got := strings.Join(strings.Fields(run(t, env, "", "usage", "--since", "7d", "-w", "acme")), " ")
	expect(t, got, 0, "notes (deleted) acme 12 1 never 3 0s 168h05m")
	expect(t, got, 0, "acme 12 0 never 0 0s 0s 2 1m30s")
	expect(t, got, 0, "From 2026-05-03 12:00 to 2026-05-10 12:20 UTC")
	expect(t, run(t, env, "", "usage", "--until", "05/03"), 1, "--until must be how long ago")
}
