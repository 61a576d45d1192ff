//go:build e2e

package release

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentarea/pilotlight/test/harness"
)

var (
	serverless = harness.Object{"mode": "serverless"}
	alwaysOn   = harness.Object{"mode": "always-on"}
)

// storedInstances are made by the first release, and are called all through the upgrades. The keys are their names.
type storedInstances map[string]storedInstance

type storedInstance struct {
	*harness.Instance
	// session stays open through the upgrades.
	session *harness.Session
	// before is what the first release last showed of it.
	before harness.View
	// revision is the newest that the first release made. A remote server has none.
	revision string
}

func storeInstances(t *testing.T, stack *harness.Stack) storedInstances {
	created := map[string]*harness.Instance{}
	for name, spec := range map[string]harness.Object{
		"serverless image":   stack.HTTPServer(t).With(serverless),
		"always-on image":    stack.HTTPServer(t).With(alwaysOn),
		"rolled-back image":  stack.HTTPServer(t).With(serverless),
		"serverless command": stack.StdioServer(t).With(serverless),
		"always-on command":  stack.StdioServer(t).With(alwaysOn),
		"remote": {"type": "url", "url": serveEcho(t, stack),
			"headers": harness.Object{"X-Api-Key": remoteKey}},
	} {
		created[name] = stack.CreateFrom(t, harness.CreateRequest(t, spec).With(harness.Object{"name": name}))
	}
	for _, instance := range created {
		instance.Echo()
	}
	overrideAsAdmin(t, stack, created["serverless command"], created["rolled-back image"])

	instances := storedInstances{}
	for name, instance := range created {
		stored := storedInstance{Instance: instance, session: instance.Connect(nil), before: instance.Get()}
		if name != "remote" {
			stored.revision = instance.Service().Status.LatestCreatedRevisionName
		}
		harness.Must(t, stored.echo(t.Context()))
		instances[name] = stored
	}
	return instances
}

// remoteKey is the header's value without which serveEcho's server refuses a request.
const remoteKey = "k-123"

// serveEcho serves a remote MCP server with the fixtures' tool echo, and returns its URL.
func serveEcho(t *testing.T, stack *harness.Stack) string {
	type arguments struct {
		Text string `json:"text"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "remote", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "echo"},
		func(_ context.Context, _ *mcp.CallToolRequest, args arguments) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: args.Text}}}, nil, nil
		})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	return stack.ServeToTenants(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Api-Key") != remoteKey {
			http.Error(w, "no key", http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	})) + "/mcp"
}

// overrideAsAdmin uses kubectl, as the first release's tuning guide does. It gives both instances an autoscaling
// target, which makes a second Revision, and sends the traffic of rolledBack to its first.
func overrideAsAdmin(t *testing.T, stack *harness.Stack, tuned, rolledBack *harness.Instance) {
	patch := func(i *harness.Instance, spec string) {
		stack.Kubectl(t, "patch", "ksvc", i.Slug, "--namespace="+i.Namespace, "--type=merge",
			`--patch={"spec":`+spec+`}`)
	}
	const target = `"template":{"metadata":{"annotations":{"autoscaling.knative.dev/target":"20"}}}`
	patch(tuned, "{"+target+"}")
	patch(rolledBack,
		fmt.Sprintf(`{%s,"traffic":[{"revisionName":"%s-00001","percent":100}]}`, target, rolledBack.Slug))

	harness.Eventually(t, "the overrides", func() error {
		for _, i := range []*harness.Instance{tuned, rolledBack} {
			if view := i.Get(); view.Autoscaling["target"].Source != "admin" || !i.Service().IsReady() {
				return fmt.Errorf("%s is %s with %v", i.Name, view.Phase, view.Autoscaling)
			}
		}
		if traffic := rolledBack.Get().Traffic; len(traffic) != 1 {
			return fmt.Errorf("the traffic is %v", traffic)
		}
		return nil
	})
}

func (i storedInstance) echo(ctx context.Context) error {
	got, err := i.session.Text(ctx, "echo", harness.Object{"text": i.ID})
	if err == nil && got != i.ID {
		return fmt.Errorf("echo returned %q, want %q", got, i.ID)
	}
	return err
}

// commands returns the instances that run behind the bridge.
func (instances storedInstances) commands() []*harness.Instance {
	return []*harness.Instance{instances["serverless command"].Instance, instances["always-on command"].Instance}
}

func (instances storedInstances) expectWhole(t *testing.T) {
	t.Helper()
	for name, instance := range instances {
		harness.Must(t, instance.echo(t.Context()))
		instance.Echo()
		if was, is := lasting(instance.before), lasting(instance.Get()); !reflect.DeepEqual(was, is) {
			t.Errorf("the %s instance was\n%+v\nand is\n%+v", name, was, is)
		}
	}
	for _, name := range []string{"serverless image", "always-on image", "rolled-back image"} {
		i := instances[name]
		if was, is := i.revision, i.Service().Status.LatestCreatedRevisionName; was != is {
			t.Errorf("the %s instance has moved from %s to %s", name, was, is)
		}
	}
}

// lasting returns the fields of a view that no upgrade may change.
func lasting(v harness.View) harness.View {
	return harness.View{
		Name: v.Name, Mode: v.Mode, Slug: v.Slug, Namespace: v.Namespace, URL: v.URL, InternalURL: v.InternalURL,
		IdleTimeout: v.IdleTimeout, Autoscaling: v.Autoscaling, Traffic: v.Traffic,
	}
}

// expectWayBack checks that an instance from before there was a history can be changed, and changed back.
func (instances storedInstances) expectWayBack(t *testing.T, stack *harness.Stack) {
	t.Helper()
	i := instances["always-on image"]
	stack.API(t, http.MethodPatch, i.Path(), harness.Object{"args": []string{"-exit=5"}}).
		Expect(t, http.StatusUnprocessableEntity)
	harness.Must(t, i.echo(t.Context()))
	stack.API(t, http.MethodPatch, i.Path(), harness.Object{"env": harness.Object{"LOG": "debug"}}).
		Expect(t, http.StatusOK)
	stack.API(t, http.MethodPost, i.Path()+"/rollback", nil).Expect(t, http.StatusOK)
	harness.Must(t, i.echo(t.Context()))
	expect(t, "the history", stack.API(t, http.MethodGet, i.Path()+"/history", nil).Body,
		`{"version":4,"state":"serving","origin":"rollback","restores":1,`)
}
