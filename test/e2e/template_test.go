//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/agentarea/pilotlight/hack/node"
)

func TestATemplateHasItsNetworkAndATaskCanCloseIt(t *testing.T) {
	t.Parallel()
	public := serveOnTheInternet(t)
	allowed, err := stack.ListenAllowed()
	must(t, err)
	t.Cleanup(func() { allowed.Close() })
	_, port, _ := strings.Cut(public.ipv4, ":")
	// The name server is dialled too, since a pod without the internet is not told of it.
	script := fmt.Sprintf(`
		reach() { timeout 5 bash -c "</dev/tcp/$2" 2>/dev/null && echo $1; }
		{ reach internet %[1]s/%[2]s & reach ipv6 %[3]s/%[2]s & reach name %[4]s/%[2]s &
		  reach allowed %[5]s & reach dns %[6]s/53 & wait; } | sort | tr '\n' ' '
		touch /home/user/same; ls /workspace`,
		node.InternetAddress, port, node.InternetAddressV6, node.InternetName,
		strings.Replace(allowed.Addr().String(), ":", "/", 1), node.Address)

	for name, c := range map[string]struct {
		noInternet bool
		want       string
	}{
		"open":   {false, "allowed dns internet ipv6 name same"},
		"closed": {true, "same"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			task := stack.Task(t)
			body, err := json.Marshal(object{
				"workspace_id": task.WorkspaceID, "task_id": task.ID, "template": "small", "no_internet": c.noInternet,
				"command": object{"command_body": "true"},
			})
			must(t, err)
			task.Submit(string(body)).Expect(t, http.StatusAccepted)
			eventually(t, "the sandbox to reach "+c.want, func() error {
				got := task.Output(script)
				if got == c.want {
					return nil
				}
				// A busy node may lose a connection that is allowed, but never lets one through.
				if c.noInternet {
					t.Fatalf("the sandbox reaches: %s", got)
				}
				return fmt.Errorf("it reaches: %s", got)
			})
			sessions, err := stack.Send(t.Context(), http.MethodGet, "/sandbox/sessions?workspace_id="+task.WorkspaceID,
				stack.SandboxAuth("INSPECTION"), nil)
			must(t, err)
			contains(t, "the sandbox's size", sessions.Body, `"memory":"256Mi"`)
		})
	}
}
