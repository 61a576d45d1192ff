//go:build e2e

package e2e

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentarea/pilotlight/hack/command"
	"github.com/agentarea/pilotlight/hack/image"
	"github.com/agentarea/pilotlight/test/harness"
)

// awaitEnv waits until a variable of the HTTP fixture has a value.
func awaitEnv(t *testing.T, i *harness.Instance, name, want string) {
	t.Helper()
	eventually(t, name+" to be "+want, func() error {
		if got, err := i.TryCall("env", object{"text": name}); got != want {
			return fmt.Errorf("it is %q: %w", got, err)
		}
		return nil
	})
}

func awaitStatusCode(t *testing.T, path string, want int) {
	t.Helper()
	eventually(t, fmt.Sprint("status ", want, " of ", path), func() error {
		if response := stack.API(t, http.MethodGet, path, nil); response.Code != want {
			return fmt.Errorf("it is %d: %s", response.Code, response.Body)
		}
		return nil
	})
}

func TestARowIsStartedEditedStoppedAndForgotten(t *testing.T) {
	t.Parallel()
	stack.Row(t, harness.Workspace, object{"type": "bundle"}, nil) // An empty table would be doubted.
	i := stack.Row(t, harness.Workspace, stack.HTTPServer(t).With(object{"environment": object{"V": "the server's"}}),
		object{"environment": object{"V": "own"}, "lazy_provisioning": false})
	i.Stop().Expect(t, http.StatusNoContent)

	equal(t, "the variable", i.Call("env", object{"text": "V"}), "own")
	equal(t, "the mode", i.Adopted().Mode, "always-on")
	health := stack.API(t, http.MethodGet, "/containers/health?service="+t.Name(), nil).Expect(t, http.StatusOK)
	contains(t, "the container's health", health.Body, `"service_name":"`+t.Name()+`"`)
	annotate(t, i, `"`+autoscaling+`target":"7"`)

	i.EditRow(object{"environment": object{"V": "edited"}, "lazy_provisioning": true})
	awaitEnv(t, i, "V", "edited")
	equal(t, "the mode, which is recorded once,", i.Get().Mode, "always-on")

	i.Stop().Expect(t, http.StatusNoContent)
	equal(t, "the Services after a stop", stack.Kubectl(t, "get", "ksvc", "-n", i.Namespace, "-l", i.Selector(), "-o", "name"), "")
	contains(t, "the health", stack.API(t, http.MethodGet, i.Path()+"/health", nil).Expect(t, http.StatusServiceUnavailable).Body, `"status":"stopp`)
	eventually(t, "the pods' grace to be cut to SHUTDOWN_TIMEOUT", func() error {
		grace := stack.Kubectl(t, "get", "pods", "-n", i.Namespace, "-l", i.Selector(), "-o", "jsonpath={..deletionGracePeriodSeconds}")
		if len(i.Pods()) > 0 || strings.Contains(grace, "600") {
			return fmt.Errorf("it is %s", grace)
		}
		return nil
	})

	i.EditRow(object{"environment": object{"V": "after the stop"}})
	equal(t, "the variable", i.Call("env", object{"text": "V"}), "after the stop")
	equal(t, "the admin's override", i.Service().Spec.Template.Annotations[autoscaling+"target"], "7")

	i.EditRow(object{"port": 8012})
	i.Await("stopping", "stopped")
	contains(t, "the cause", startFailure(t, i), "json_spec.port")

	i.DeleteRow()
	awaitStatusCode(t, i.Path(), http.StatusNotFound)
	i.Stop().Expect(t, http.StatusNotFound)
	i.Post(harness.Initialize).Expect(t, http.StatusBadGateway)
}

func TestOnlyAForwardedCallHoldsUpAStop(t *testing.T) {
	t.Parallel()
	i := stack.Create(t, stack.HTTPServer(t))
	running := make(chan struct{}, 1)
	session := i.Connect(&mcp.ClientOptions{
		ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { running <- struct{}{} },
	})
	ended := make(chan error)
	go func() {
		call := &mcp.CallToolParams{Name: "echo", Arguments: object{"text": "x", "delay_ms": 15_000}}
		call.SetProgressToken("p")
		_, err := session.CallTool(t.Context(), call)
		ended <- err
	}()
	select {
	case <-running:
	case err := <-ended:
		t.Fatalf("the call ended without progress: %v", err)
	}
	eventually(t, "the call to be known to every replica", func() error {
		if stack.SQL(t, `SELECT 1 FROM pilotlight.calls_in_flight WHERE id = $1`, i.ID) == nil {
			return fmt.Errorf("it is not")
		}
		return nil
	})
	for range 6 { // Enough to meet both replicas.
		i.Stop().Expect(t, http.StatusConflict)
	}
	must(t, <-ended)
	// The session, and its stream, are still open.
	i.Stop().Expect(t, http.StatusNoContent)
	i.Echo()
}

func TestTheInternalURLNeedsNoHeaderAndOpensOneInstance(t *testing.T) {
	t.Parallel()
	i := stack.Create(t, stack.HTTPServer(t).With(object{"context": object{"enabled": true}}))
	other := stack.Create(t, object{"type": "url", "url": "https://mcp.example/mcp"})
	address, err := url.Parse(i.InternalURL)
	must(t, err)
	header := stack.MCPHeader()
	header.Del("X-Agentarea-Manager-Authorization")
	for path, code := range map[string]int{
		address.Path: http.StatusOK,
		strings.Replace(address.Path, i.ID, other.ID, 1): http.StatusUnauthorized,
		"/mcp/" + i.ID + "/t/wrong/mcp":                  http.StatusUnauthorized,
		"/mcp/" + uuid.NewString() + "/t/x/mcp":          http.StatusUnauthorized,
		i.MCPPath():                                      http.StatusUnauthorized,
	} {
		response, err := stack.Send(t.Context(), http.MethodPost, path, header, harness.Initialize)
		must(t, err)
		equal(t, "the status of "+path, response.Code, code)
	}

	mac := hmac.New(sha256.New, []byte(stack.Secret))
	mac.Write([]byte("agentarea/mcp-context/v1:" + i.ID))
	equal(t, "the context key", i.Call("env", object{"text": "MCP_CONTEXT_KEY"}), fmt.Sprintf("%x", mac.Sum(nil)))
}

func TestSecretsResolveInTheirOwnWorkspaceRotateAndStayPrivate(t *testing.T) {
	t.Parallel()
	shared := "shared-" + uuid.NewString()
	i := stack.Row(t, harness.Workspace, stack.HTTPServer(t), object{
		"env_vars":    []string{"LISTED"},
		"environment": object{"LISTED": "plain", "REF": "secret_ref:OTHER", "NAMED": object{"secret_name": shared}},
	})
	own := "mcp_instance_" + i.ID + "_"
	stack.StoreSecret(t, harness.Workspace, own+"LISTED", "hush-listed")
	stack.StoreSecret(t, harness.Workspace, own+"OTHER", "hush-ref")
	stack.StoreSecret(t, "another workspace", shared, "hush-foreign")
	contains(t, "the cause", startFailure(t, i), shared)

	stack.StoreSecret(t, harness.Workspace, shared, "hush-named")
	for name, want := range map[string]string{"LISTED": "hush-listed", "REF": "hush-ref", "NAMED": "hush-named"} {
		awaitEnv(t, i, name, want)
	}
	stack.StoreSecret(t, harness.Workspace, shared, "hush-rotated")
	awaitEnv(t, i, "NAMED", "hush-rotated")

	i.Adopted()
	for what, text := range map[string]any{
		"the cluster's objects": stack.Kubectl(t, "get", "ksvc,revisions,deployments,pods,events", "-n", i.Namespace, "-o", "yaml"),
		"Pilotlight's logs":     stack.Kubectl(t, "logs", "-n", harness.Namespace, "-l", "app.kubernetes.io/name=pilotlight", "--tail=-1"),
		"the API":               stack.API(t, http.MethodGet, "/instances", nil).Body,
		"our tables": stack.SQL(t, `SELECT string_agg(query_to_xml(format('SELECT t::text FROM pilotlight.%I t', tablename), true, false, '')::text, '')
			FROM pg_tables WHERE schemaname = 'pilotlight'`),
	} {
		lacks(t, what, text.(string), "hush-")
	}

	stack.SQL(t, `UPDATE encrypted_secrets SET owner_type = 'provider' WHERE secret_name = $1`, shared)
	contains(t, "the error for a secret that the platform keeps to itself", i.Await("failed").Error, shared)
}

func TestAURLRowGetsItsSecretHeadersAndNoPrivateRedirect(t *testing.T) {
	t.Parallel()
	private, err := stack.Listen("tcp", "10.200.0.1:0") // This test's own, and not allow-listed.
	must(t, err)
	defer private.Close()
	echoKey := func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "key=%s;", r.Header.Get("X-Api-Key")) }
	routes := http.NewServeMux()
	routes.HandleFunc("/mcp/", echoKey) // The mux redirects /mcp here.
	routes.Handle("/elsewhere", http.RedirectHandler(stack.ServeToTenants(t, http.HandlerFunc(echoKey)), http.StatusTemporaryRedirect))
	routes.Handle("/private", http.RedirectHandler("http://"+private.Addr().String(), http.StatusTemporaryRedirect))
	remote := stack.ServeToTenants(t, routes)

	row := func(path string) *harness.Instance {
		i := stack.Row(t, harness.Workspace, object{"type": "url", "endpoint_url": remote + path}, object{"env_vars": []string{"X-Api-Key"}})
		stack.StoreSecret(t, harness.Workspace, "mcp_instance_"+i.ID+"_X-Api-Key", "k-1\n")
		return i
	}
	equal(t, "the same origin's answer", row("/mcp").Post(harness.Initialize).Body, "key=k-1;")
	equal(t, "another origin's answer", row("/elsewhere").Post(harness.Initialize).Body, "key=;")
	row("/private").Post(harness.Initialize).Expect(t, http.StatusForbidden)

	managed := stack.Row(t, harness.Workspace, object{"type": "url", "endpoint_url": remote, "managed_by": "platform"}, nil)
	managed.Post(harness.Initialize).Expect(t, http.StatusConflict)
	keyless := stack.Row(t, harness.Workspace, object{"type": "url", "endpoint_url": remote}, object{"env_vars": []string{"X-Api-Key"}})
	contains(t, "the cause", startFailure(t, keyless), "X-Api-Key")
	prying := object{"type": "url", "endpoint_url": remote, "headers": object{"X-Api-Key": object{"secret_name": "any"}}}
	contains(t, "the cause", startFailure(t, stack.Row(t, harness.Workspace, prying, nil)), "through the server's json_spec")
}

func TestCheckRowsNamesWhatWouldNotStart(t *testing.T) {
	t.Parallel()
	good := stack.Row(t, harness.Workspace, object{"type": "url", "url": "https://mcp.example/mcp"}, nil)
	bad := stack.Row(t, harness.Workspace, object{"image": "x", "port": 9090}, nil)
	program, err := image.BuildGo(t.Context(), command.Runner{Dir: stack.Checkout}, "./cmd/manager")
	must(t, err)
	run := exec.CommandContext(t.Context(), program, "check-rows")
	run.Env = []string{"DATABASE_URL=" + stack.Vars["DATABASE_URL"] + "&default_transaction_read_only=on"}
	output, _ := run.CombinedOutput()
	equal(t, "the exit code", run.ProcessState.ExitCode(), 1)
	contains(t, "the report", string(output), bad.ID+": json_spec.port")
	lacks(t, "the report", string(output), good.ID)
}
