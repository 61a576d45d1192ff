//go:build e2e

package release

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/agentarea/pilotlight/test/harness"
)

const secretHeader = "X-Agentarea-Manager-Authorization"

// expectTokensHold checks that the URLs which the first release gave out work until they are rotated.
func (instances storedInstances) expectTokensHold(t *testing.T, stack *harness.Stack) {
	t.Helper()
	header := stack.MCPHeader()
	header.Del(secretHeader)
	connect := func(address string) harness.Response {
		parsed, err := url.Parse(address)
		harness.Must(t, err)
		response, err := stack.Send(t.Context(), http.MethodPost, parsed.Path, header, harness.Initialize)
		harness.Must(t, err)
		return response
	}
	for _, i := range instances {
		connect(i.InternalURL).Expect(t, http.StatusOK)
		stack.API(t, http.MethodPost, i.Path()+"/rotate-token", nil).Expect(t, http.StatusOK)
		harness.Eventually(t, "the rotation", func() error {
			old, rotated := connect(i.InternalURL).Code, connect(i.Get().InternalURL).Code
			if old != http.StatusUnauthorized || rotated != http.StatusOK {
				return fmt.Errorf("the old URL gets %d, and the new one %d", old, rotated)
			}
			return nil
		})
		harness.Must(t, i.echo(t.Context()))
	}
}

// expectTeamsEndpoint checks that a new key finds the first release's instances at their workspace's one address.
func (instances storedInstances) expectTeamsEndpoint(t *testing.T, stack *harness.Stack) {
	t.Helper()
	key := stack.NewKey(t, harness.Workspace, "team", "user")
	onlyKey := http.Header{secretHeader: nil, "Authorization": {"Bearer " + key}}
	session, err := stack.Dial(t.Context(), "/workspaces/"+harness.Workspace+"/mcp", onlyKey, nil)
	harness.Must(t, err)
	defer session.Close()
	for name := range instances {
		got, err := session.Text(t.Context(), strings.ReplaceAll(name, " ", "-")+"__echo", harness.Object{"text": name})
		harness.Must(t, err)
		expect(t, "the answer", got, name)
	}
}
