//go:build e2e

package release

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/agentarea/pilotlight/hack/command"
	"github.com/agentarea/pilotlight/hack/node"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/test/harness"
)

// mcpServers is as a desktop client keeps it.
const mcpServers = `{
  "mcpServers": {
    // Reads and writes files.
    "files": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-filesystem", "/tmp"]},
  }
}`

// user has a directory and a kubeconfig, and none of the stack's addresses or secrets.
type user struct {
	stack          *harness.Stack
	dir, namespace string
	chart, images  string // relative to dir
}

func newUser(t *testing.T, stack *harness.Stack, dir string) *user {
	harness.Must(t, os.MkdirAll(dir, 0o755))
	return &user{stack: stack, dir: dir, namespace: "release-" + rand.String(5)}
}

// run runs a line of bash, which must succeed, and returns its standard output.
func (u *user) run(t *testing.T, format string, args ...any) string {
	t.Helper()
	output, err := u.try(t, fmt.Sprintf(format, args...))
	harness.Must(t, err)
	return output
}

func (u *user) try(t *testing.T, line string) (string, error) {
	t.Helper()
	// The test's own context has ended by the time of a cleanup.
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Minute)
	defer cancel()
	var env []string
	for name := range u.stack.Vars {
		if name != "KUBECONFIG" {
			env = append(env, "--unset="+name)
		}
	}
	env = append(env, "PATH="+filepath.Join(u.dir, "bin")+":"+os.Getenv("PATH"))
	start := time.Now()
	output, err := command.Runner{Dir: u.dir}.Output(ctx, "env", append(env, "bash", "-eo", "pipefail", "-c", line)...)
	t.Logf("%5.1fs  %s", time.Since(start).Seconds(), line)
	return output, err
}

func (u *user) selector() string { return labels.Owner{Installation: u.namespace}.Selector() }

// begin has all that the user makes on the cluster removed when the test ends.
func (u *user) begin(t *testing.T) {
	t.Cleanup(func() {
		if t.Failed() {
			u.stack.Explain(t, u.namespace, "")
		}
		u.uninstall(t)
		u.run(t, "kubectl delete namespaces --selector %s --wait=false", u.selector())
		u.run(t, "kubectl delete namespace %s --ignore-not-found --wait=false", u.namespace)
	})
}

// failWithoutDefaultClass returns what an install says on a cluster that has no default StorageClass.
func (u *user) failWithoutDefaultClass(t *testing.T) string {
	const annotate = "kubectl annotate storageclass local-path --overwrite storageclass.kubernetes.io/is-default-class=%t"
	u.run(t, annotate, false)
	defer u.run(t, annotate, true)
	return u.run(t, "! %s 2>&1", u.helmInstall(""))
}

// helmInstall is the command of docs/install.md, with the mirror that stands in for the internet.
func (u *user) helmInstall(flags string) string {
	return fmt.Sprintf("helm upgrade --install pilotlight %s --namespace %s --create-namespace --wait --values %s "+
		"--set bundled.postgres.enabled=true,bundled.redis.enabled=true,bundled.s3.enabled=true "+
		"--set mirrors.npm=http://%[4]s,egress.allow={%[4]s} %[5]s", u.chart, u.namespace, u.images, node.NPMMirror, flags)
}

func (u *user) install(t *testing.T, flags string) {
	t.Helper()
	u.run(t, "%s", u.helmInstall(flags))
}

func (u *user) uninstall(t *testing.T) {
	t.Helper()
	u.run(t, "helm uninstall pilotlight --namespace %s --ignore-not-found --cascade foreground --wait", u.namespace)
}

func (u *user) awaitIsolation(t *testing.T) {
	t.Helper()
	harness.Eventually(t, "the canary's verdict", func() error {
		_, err := u.stack.Try("kubectl", "get",
			"--raw=/api/v1/namespaces/"+u.namespace+"/services/pilotlight:8000/proxy/readyz")
		return err
	})
}

func (u *user) useTheCLI(t *testing.T) {
	t.Helper()
	harness.Must(t, os.WriteFile(filepath.Join(u.dir, "mcp.json"), []byte(mcpServers), 0o644))
	u.run(t, "pilotlight instance import mcp.json")
	u.run(t, "pilotlight instance call files write_file path=/tmp/greeting content=hello-%s", u.namespace)
	expect(t, "the tool's answer", u.run(t, "pilotlight instance call files read_text_file path=/tmp/greeting"),
		"hello-"+u.namespace)
	expect(t, "the command's output",
		u.run(t, `pilotlight sandbox run --task notes -- sh -c 'python3 -c "print(6 * 7)" | tee note.txt'`), "42")
}
