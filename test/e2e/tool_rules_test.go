//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/agentarea/pilotlight/test/harness"
)

func TestAnInstancesRulesForToolsChangeWithoutANewPod(t *testing.T) {
	t.Parallel()
	workspace := "rules-" + uuid.NewString()
	t.Cleanup(func() { stack.Purge(t, workspace) })
	request := harness.CreateRequest(t, stack.HTTPServer(t).With(alwaysOn))
	i := stack.CreateFrom(t, request.With(object{"workspace_id": workspace}))
	i.Echo()
	before := i.Await("running")

	awaitEcho := func(want string) {
		eventually(t, "echo to give "+want, func() error {
			text, err := i.TryCall("echo", object{"text": "an answer"})
			if got := fmt.Sprint(text, err); !strings.Contains(got, want) {
				return fmt.Errorf("it gives %q", got)
			}
			return nil
		})
	}
	denied := stack.API(t, http.MethodPatch, i.Path(), object{"deny_tools": []string{"ech*"}}).Expect(t, http.StatusOK)
	contains(t, "the answer", denied.Body, `"deny_tools":["ech*"]`)
	awaitEcho("unknown tool")
	i.Put(object{"deny_tools": []string{}})
	awaitEcho("an answer")

	equal(t, "the Revision", i.Get().Revision, before.Revision)
	equal(t, "the number of Revisions", len(i.Revisions()), 1)
}
