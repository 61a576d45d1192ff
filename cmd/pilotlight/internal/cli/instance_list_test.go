package cli

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestAListAsksForItsFilterAndFollowsTheCursor(t *testing.T) {
	const one = `{"id": "id-%d", "workspace_id": %q, "phase": "hibernated"}`
	env := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.RawQuery {
		case "limit=1000&phase=hibernated%2Cfailed&workspace_id=w":
			fmt.Fprintf(w, `{"instances": [`+one+`], "next_cursor": "c"}`, 1, "w")
		case "cursor=c&limit=1000&phase=hibernated%2Cfailed&workspace_id=w": // An older manager answers this one.
			fmt.Fprintf(w, `{"instances": [`+one+`,`+one+`,`+one+`]}`, 1, "w", 2, "w", 3, "other")
		case "limit=1":
			fmt.Fprintf(w, `{"instances": [`+one+`], "next_cursor": "unwanted"}`, 4, "w")
		default:
			t.Errorf("%s was called", r.URL)
		}
	})
	got := run(t, env, "", "instance", "list", "-w", "w", "--phase", "hibernated,failed")
	if strings.Count(got, "id-1") != 1 || !strings.Contains(got, "id-2") || strings.Contains(got, "id-3") {
		t.Errorf("got %s", got)
	}
	expect(t, run(t, env, "", "instance", "list", "--limit=1"), 0, "id-4")
	expect(t, run(t, env, "", "instance", "list", "--phase=asleep"), 1, `--phase: "asleep" is not one of`)
}
