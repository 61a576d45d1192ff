//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/agentarea/pilotlight/test/harness"
)

func TestAWorkspaceKeepsItsSecretsAndItsUsageUntilItIsPurged(t *testing.T) {
	t.Parallel()
	o, workspace := withVariables(t), "usage-"+uuid.NewString()
	purge := func() { stack.Purge(t, workspace) }
	t.Cleanup(purge)
	get := func(route string) harness.Response {
		return stack.API(t, http.MethodGet, route+"?workspace_id="+workspace, nil).Expect(t, http.StatusOK)
	}

	o.write("token", "hush-first\n")
	o.run("secret", "set", "token", "--from-file=token", "-w", workspace)
	script := "console.error('first'); console.error('key', process.env.KEY);" + stack.Fixture(t, "stdio-server.js")
	i := stack.CreateFrom(t, harness.CreateRequest(t, object{
		"type": "command", "command": "node", "args": []string{"-e", script},
		"environment": object{"KEY": object{"secret_name": "token"}},
	}.With(drowsy)).With(object{"workspace_id": workspace, "name": "counted"}))
	stack.TaskIn(t, workspace).Run("true")

	i.AwaitSleep()
	logs := func(flags ...string) string { return o.run(append([]string{"instance", "logs", i.ID}, flags...)...) }
	eventually(t, "the last pod's output", func() error {
		if _, text, _ := o.try("instance", "logs", i.ID, "--since=1h"); !strings.Contains(text, "key ***") {
			return fmt.Errorf("it is %q", text)
		}
		return nil
	})
	last := logs("--tail=1", "--timestamps")
	stamp, _, _ := strings.Cut(last, " ")
	written, err := time.Parse(time.RFC3339, stamp)
	must(t, err)
	equal(t, "the number of lines", strings.Count(last, "\n"), 1)
	equal(t, "the lines after the last", logs("--since="+written.Add(time.Hour).Format(time.RFC3339Nano)), "")

	equal(t, "the secret", i.Call("env", object{"name": "KEY"}), "hush-first")
	o.expect(1, "instance", "call", i.ID, "absent") // It fails on the list, and so makes no call.
	eventually(t, "the call, the wake and the sandbox to be counted", func() error {
		var usage struct {
			Workspaces []struct {
				Calls, Errors, Wakes, Sandboxes int

				Awake int `json:"awake_seconds"`
			}
		}
		get("/usage").Decode(t, &usage)
		if w := usage.Workspaces[0]; w.Calls != 1 || w.Errors != 0 || w.Wakes == 0 || w.Awake == 0 || w.Sandboxes != 1 {
			return fmt.Errorf("it is %+v", w)
		}
		return nil
	})
	contains(t, "the table", o.run("usage", "-w", workspace), "counted")
	contains(t, "the instance", stack.API(t, http.MethodGet, i.Path(), nil).Body, "last_call_at")

	stack.API(t, http.MethodPut, "/secrets/token?workspace_id="+workspace, object{"value": "hush-second"}).
		Expect(t, http.StatusOK)
	eventually(t, "the rotated secret", func() error {
		if got, err := i.TryCall("env", object{"name": "KEY"}); got != "hush-second" {
			return fmt.Errorf("it is %q: %w", got, err)
		}
		return nil
	})
	lacks(t, "the list", get("/secrets").Body, "hush-")
	_, refusal := o.expect(1, "secret", "delete", "token", "-w", workspace)
	contains(t, "the refusal", refusal, "(counted)")

	purge()
	contains(t, "the usage after a purge", get("/usage").Body, `"workspaces":[]`)
	contains(t, "the secrets after a purge", get("/secrets").Body, `"total":0`)
}
