//go:build e2e

package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/hack/node"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/sandbox/pool"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/test/harness"
	"github.com/agentarea/pilotlight/test/opensandboxtest"
	"github.com/agentarea/pilotlight/test/providertest"
)

// unguarded is for namespaces that no webhook manages. The real guard is proved through the installed manager.
type unguarded struct{}

func (unguarded) Check() error                          { return nil }
func (unguarded) Protect(context.Context, string) error { return nil }
func (unguarded) Recheck(*corev1.Pod) error             { return nil }
func (unguarded) Level() string                         { return config.LevelContainer }

// The pools run in this process, as installations of their own beside the real one.
func TestThePoolPassesTheProviderSuite(t *testing.T) {
	t.Parallel()
	like, secret := stack.AwaitWarmPods(t, 1)[0].Spec, rand.Text()+rand.Text()
	owners := map[string]labels.Owner{}
	for _, installation := range []string{"ours", "theirs"} {
		owner := labels.Owner{Installation: "e2e-" + installation + "-" + strings.ToLower(rand.Text()[:8])}
		stack.Kubectl(t, "create", "namespace", owner.SandboxNamespace())
		t.Cleanup(func() { stack.Kubectl(t, "delete", "namespace", owner.SandboxNamespace(), "--wait=false") })
		stack.Kubectl(t, "wait", "--for=create", "serviceaccount/default", "--namespace="+owner.SandboxNamespace(), "--timeout="+harness.Patience.String())
		owners[installation] = owner
	}
	providertest.Run(t, providertest.Subject{
		New: func(t *testing.T, installation string, leads bool) provider.Provider {
			settings := pool.Settings{Owner: owners[installation], Pool: config.Pool{
				Min: 1, Max: 1, RootMode: "image", RuntimeImage: like.Containers[0].Image, ActivationImage: like.InitContainers[0].Image,
				Port: 8080, TokenSecret: secret, MilliCPURequest: 10, MilliCPULimit: 1000, MemoryRequest: 16 << 20, MemoryLimit: 512 << 20,
			}}
			log := slog.New(slog.NewTextHandler(t.Output(), nil))
			p, err := pool.New(t.Context(), log, telemetry.Telemetry{}, stack.Kube, settings, unguarded{}, nil, func() bool { return leads })
			must(t, err)
			// Only the node has a route to pods.
			p.Client(provider.Sandbox{}).Transport.(*http.Transport).DialContext = stack.DialContext
			return p
		},
		Destroy: func(t *testing.T, sandbox provider.Sandbox) {
			must(t, stack.Kube.CoreV1().Pods(owners["ours"].SandboxNamespace()).Delete(t.Context(), sandbox.Name, metav1.DeleteOptions{}))
		},
		Secrets: []string{secret},
	})
}

func TestTheManagerRunsTasksOnOpenSandboxOnlyOnceItIsAttested(t *testing.T) {
	task := stack.Task(t)
	task.Output("echo from the pool > file")

	listener, err := stack.Listen("tcp", net.JoinHostPort(node.Address, "0"))
	must(t, err)
	server := opensandboxtest.StartOn(t, listener)
	server.SetFaults(opensandboxtest.Faults{NoGVisor: true})
	stack.Upgrade(t, "--set=sandboxes.provider=opensandbox,sandboxes.templates=null,isolation.sandboxes.internet=true",
		"--set=sandboxes.opensandbox.allowInsecure=true,sandboxes.opensandbox.url="+server.URL+",sandboxes.opensandbox.apiKey="+opensandboxtest.APIKey)

	const reason = "gVisor is required, but the sandbox's kernel is"
	contains(t, "readiness", stack.API(t, http.MethodGet, "/readyz", nil).Expect(t, http.StatusServiceUnavailable).Body, reason)
	contains(t, "an upload", stack.Task(t).Put("file", "").Expect(t, http.StatusServiceUnavailable).Body, reason)

	waiting := task.Start("cat file /proc/version")
	server.SetFaults(opensandboxtest.Faults{})
	contains(t, "the command that waited", task.Await(waiting).Stdout, "from the pool\nLinux version 4.19.0-gvisor")
	task.Delete(true)
	eventually(t, "the manager to be ready, and its sandboxes to go", func() error {
		if ready, live := stack.API(t, http.MethodGet, "/readyz", nil), server.Live(); ready.Code != http.StatusOK || len(live) > 0 {
			return fmt.Errorf("%d are left, and readiness says %s", len(live), ready.Body)
		}
		return nil
	})
	logs := stack.Kubectl(t, "logs", "deployment/pilotlight-manager", "--all-pods", "--namespace="+harness.Namespace)
	contains(t, "the log", logs, reason)
	lacks(t, "the log", logs, opensandboxtest.APIKey)
}
