//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/activation/activationtest"
	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/hack/node"
	"github.com/agentarea/pilotlight/test/harness"
)

func TestActivationRefusesWrongTokens(t *testing.T) {
	t.Parallel()
	task := stack.Task(t)
	task.Output("true")
	activationtest.CheckRefusals(t, activationClient(t, task))
}

// activationClient calls the task's pod as the manager does.
func activationClient(t *testing.T, task *harness.Task) protocol.Client {
	t.Helper()
	secret, err := stack.Kube.CoreV1().Secrets(harness.Namespace).Get(t.Context(), "pilotlight", metav1.GetOptions{})
	must(t, err)
	signer, err := protocol.NewSigner(secret.Data["SANDBOX_POD_TOKEN_SECRET"])
	must(t, err)
	transport := &http.Transport{DialContext: stack.DialContext}
	t.Cleanup(transport.CloseIdleConnections)
	pod := task.Pod()
	return protocol.Client{
		Transport: transport, Signer: signer, PodUID: string(pod.UID),
		Address: net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(protocol.DefaultPort)),
		Task:    protocol.Task{WorkspaceID: task.WorkspaceID, TaskID: task.ID},
	}
}

func TestActivationServesAgentsInImageMode(t *testing.T) {
	t.Parallel()
	task := stack.Task(t)
	equal(t, "the npm mirror", strings.TrimSuffix(task.Output("npm config get registry"), "/"), stack.Vars["PILOTLIGHT_NPM_MIRROR"])
	equal(t, "the first process", task.Output(`tr '\0' ' ' </proc/1/cmdline; ! cat /proc/1/environ`), protocol.InstalledProgram+" serve")
	// Changing the installation's mirrors is left to the test of chroot mode.
	checkHabits(t, task, fmt.Sprintf("export PIP_INDEX_URL=%s/simple PIP_TRUSTED_HOST=%s npm_config_registry=%[1]s/npm; ", servePackages(t), node.Address))
}

func TestActivationServesAgentsInChrootMode(t *testing.T) {
	image, mirror := pushLayeredRuntime(t), servePackages(t)
	stack.Upgrade(t, "--set=sandboxes.rootMode=chroot,isolation.sandboxes.level=user-namespace,sandboxes.pool.min=0,sandboxes.pool.max=0",
		"--set=images.runtime="+image, "--set=mirrors.pypi="+mirror+"/simple,mirrors.npm="+mirror+"/npm")
	task := stack.Task(t)

	const listing = `cd /tree && find . | sort | xargs stat -c '%N %F %a %u:%g' && find . -type f | sort | xargs sha256sum`
	unpacked := task.Output(listing)
	contains(t, "the tree", unpacked, "./opaque/new")
	equal(t, "the tree", unpacked, runByContainerd(t, image, listing))

	for _, container := range task.Pod().Spec.Containers {
		lacks(t, "the pod's image", container.Image, "layered")
	}
	equal(t, "the user and ENV", task.Output("echo $(id -u):$(id -g) $COLOR $PWD"), "65532:65532 green /workspace")
	equal(t, "what the entrypoint saw", task.Output("until [ -s /tmp/started ]; do sleep 0.1; done; cat /tmp/started"), "65532 green new")
	equal(t, "/dev/null", task.Output("echo lost >/dev/null; wc -c </dev/null"), "0")
	task.Output("[ ! -e " + protocol.Program + " ] && ! touch /new && ! touch /usr/new && [ -f /private ] && ! cat /private && ! chroot / true")
	checkShell(t, task, false)
	checkHabits(t, task, "")
}

// checkHabits does what agents do. setUp comes before each install.
func checkHabits(t *testing.T, task *harness.Task, setUp string) {
	t.Helper()
	equal(t, "the tools", task.Output(`git init -q /tmp/r && echo 1 >/tmp/n && curl -s file:///tmp/n | jq ". + 1"`), "2")
	task.Output(setUp + "pip install pilot-py")
	task.Output(setUp + "npm install pilot-js && npm install -g pilot-js")
	equal(t, "what was installed", task.Output(`pilot-py; python -c 'import pilot_py as p; p.main()'; pilot-js; node_modules/.bin/pilot-js`),
		"from pip\nfrom pip\nfrom npm\nfrom npm")
	checkTerminalHabits(t, task, setUp)

	task.Put("page", "served").Expect(t, http.StatusOK)
	task.Output("nohup python -m http.server 8080 --bind 127.0.0.1 >/tmp/log 2>&1 &")
	const fetch = "until wget -qO- http://127.0.0.1:8080/page; do sleep 0.1; done"
	equal(t, "the server's answer", task.Output(fetch), "served")

	timedOut := task.Run("(env -i setsid sleep 900 & echo $! >pid); sleep 900", object{"timeout_seconds": 2})
	equal(t, "the exit code at a timeout", timedOut.Result.ExitCode, protocol.ExitTimedOut)
	task.Output("[ -s pid ] && ! kill -0 $(cat pid)")
	equal(t, "the server's answer after another's timeout", task.Output(fetch), "served")

	// On cgroup v2 the whole pod dies, and the execution fails; on v1 only the command does.
	starved := task.Run(`python -c 'x = b"x" * (4 << 30)'`)
	contains(t, "the report", strings.ToLower(starved.Error+starved.Stderr), "out of memory")
	equal(t, "the workspace afterwards", task.Output("cat page"), "served")
}
