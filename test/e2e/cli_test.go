//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentarea/pilotlight/hack/command"
	"github.com/agentarea/pilotlight/hack/image"
	"github.com/agentarea/pilotlight/test/harness"
)

var buildCLI = sync.OnceValues(func() (string, error) {
	return image.BuildGo(context.Background(), command.Runner{}, "github.com/agentarea/pilotlight/cmd/pilotlight")
})

// operator runs the real binary, in a folder of its own and with only the environment given.
type operator struct {
	t            *testing.T
	program, dir string
	env          []string
}

// withKubeconfig has nothing else by which to find the installation.
func withKubeconfig(t *testing.T) operator {
	program, err := buildCLI()
	must(t, err)
	return operator{t, program, t.TempDir(), []string{"KUBECONFIG=" + stack.Vars["KUBECONFIG"]}}
}

// withVariables has the address and the secrets of .local/env, and no way to the cluster.
func withVariables(t *testing.T) operator {
	o := withKubeconfig(t)
	o.env = []string{"HOME=" + o.dir}
	for name, value := range stack.Vars {
		if name == "PILOTLIGHT_URL" || strings.HasSuffix(name, "_AUTH_SECRET") {
			o.env = append(o.env, name+"="+value)
		}
	}
	return o
}

func (o operator) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience) // It also runs in cleanups.
	o.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, o.program, args...)
	cmd.Dir, cmd.Env = o.dir, o.env
	return cmd
}

func (o operator) try(args ...string) (code int, stdout, stderr string) {
	o.t.Helper()
	var out, errs strings.Builder
	cmd := o.command(args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState == nil {
		o.t.Fatal(err)
	}
	return cmd.ProcessState.ExitCode(), out.String(), errs.String()
}

func (o operator) expect(want int, args ...string) (stdout, stderr string) {
	o.t.Helper()
	code, stdout, stderr := o.try(args...)
	if code != want {
		o.t.Fatalf("%.200q exited with %d, want %d:\n%s%s", args, code, want, stdout, stderr)
	}
	return stdout, stderr
}

func (o operator) run(args ...string) string {
	o.t.Helper()
	stdout, _ := o.expect(0, args...)
	return stdout
}

func (o operator) decode(into any, args ...string) {
	o.t.Helper()
	must(o.t, json.Unmarshal([]byte(o.run(append([]string{"--output=json"}, args...)...)), into))
}

func (o operator) write(name, content string) {
	o.t.Helper()
	name = filepath.Join(o.dir, name)
	must(o.t, errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(content), 0o755)))
}

// ownWorkspace returns the flag for a workspace that ends with the test.
func ownWorkspace(t *testing.T) (flag string) {
	id := "cli-" + uuid.NewString()
	t.Cleanup(func() { stack.Purge(t, id) })
	return "--workspace=" + id
}

func TestCLIImportsADesktopFileTwiceAndItsConfigLeadsBack(t *testing.T) {
	t.Parallel()
	const secret = "hunter2-in-env"
	o, workspace := withVariables(t), ownWorkspace(t)
	script, err := json.Marshal(stack.Fixture(t, "stdio-server.js"))
	must(t, err)
	file := "\ufeff" + strings.ReplaceAll(fmt.Sprintf(`{
  // From a Windows laptop.
  "mcpServers": {
    "My Notes": {"command": "cmd", "args": ["/c", "node", "-e", %s], "env": {"TOKEN": %q,},},
    "image": {"command": "docker", "args": ["run", "--rm", "-p", "80:8080", "-e", "KEY", %q], "env": {"KEY": "${env:MINE}"}},
    "remote": {"type": "http", "url": "https://mcp.example/mcp", "headers": {"Authorization": %[2]q}},
    "off": {"command": "absent", "disabled": true},
  },
}`, script, secret, stack.HTTPServer(t)["image"]), "\n", "\r\n")
	o.env = append(o.env, "MINE="+secret)
	imports := func(content, want string) {
		t.Helper()
		o.write("mcp.json", content)
		stdout, stderr := o.expect(0, "instance", "import", "mcp.json", workspace, "--output=json")
		lacks(t, "the output", stdout+stderr, secret)
		var results []struct{ Name, Result string }
		must(t, json.Unmarshal([]byte(stdout), &results))
		equal(t, "the results", fmt.Sprint(results), want)
	}
	imports(file, "[{My Notes created} {image created} {remote created} {off disabled}]")
	imports(file, "[{My Notes unchanged} {image unchanged} {remote unchanged} {off disabled}]")
	imports(strings.Replace(file, "mcp.example", "other.example", 1), "[{My Notes unchanged} {image unchanged} {remote updated} {off disabled}]")

	config := o.run("instance", "config", workspace)
	lacks(t, "the config", config, stack.Secret)
	imports(config, "[{My Notes unchanged} {image unchanged} {remote unchanged}]")
	var pasted struct {
		MCPServers map[string]struct{ URL string }
	}
	must(t, json.Unmarshal([]byte(config), &pasted))
	session, err := mcp.NewClient(&mcp.Implementation{Name: "desktop", Version: "1"}, nil).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: pasted.MCPServers["My Notes"].URL}, nil)
	must(t, err)
	defer session.Close()
	equal(t, "the server that the config leads to", session.InitializeResult().ServerInfo.Name, "stdio-fixture")

	equal(t, "the command's variable", o.run("instance", "call", workspace, "My Notes", "env", "name=TOKEN"), secret+"\n")
	equal(t, "the image's variable", o.run("instance", "call", workspace, "image", "env", "text=KEY"), secret+"\n")
	equal(t, "typed arguments", o.run("instance", "call", workspace, "image", "echo", "text=007", "delay_ms=1"), "007\n")
	_, stderr := o.expect(1, "instance", "call", workspace, "image", "echo", "--args", `{"text": 7}`)
	contains(t, "a tool's error", stderr, "the tool reported an error")
	contains(t, "the tools", o.run("instance", "call", workspace, "image"), "delay_ms,text")
	listed := o.run("instance", "list", workspace, "--output=yaml")
	contains(t, "the list", listed, "name: My Notes")
	lacks(t, "the list", listed, "/t/")

	o.write("mcp.json", strings.Replace(file, `"docker",`, `"docker"`, 1))
	_, stderr = o.expect(1, "instance", "import", "mcp.json", workspace)
	contains(t, "the refusal", stderr, "mcp.json: line 5")
	o.env = append(o.env, "MCP_GATEWAY_AUTH_SECRET=wrong")
	_, stderr = o.expect(1, "instance", "list")
	contains(t, "the refusal", stderr, "MCP_GATEWAY_AUTH_SECRET was refused")
}

func TestCLIManagesAnInstanceAsAKnPluginThroughTheKubeconfig(t *testing.T) {
	t.Parallel()
	o, workspace := withKubeconfig(t), ownWorkspace(t)
	plugin := filepath.Join(o.dir, "kn-pilotlight")
	must(t, os.Symlink(o.program, plugin))
	o.program = plugin
	contains(t, "the help", o.run("--help"), "kn pilotlight [command]")

	name := "notes-" + uuid.NewString()[:8]
	create := []string{"instance", "create", name, workspace, "--mode=always-on", "--", "node", "-e", "console.error('said at ' + 'the start');" + stack.Fixture(t, "stdio-server.js")}
	var i harness.View
	o.decode(&i, create...)
	equal(t, "the phase", i.Phase, "running")
	_, stderr := o.expect(1, create...)
	contains(t, "a second create", stderr, "--force")
	equal(t, "a call by id", o.run("instance", "call", i.ID, "echo", "text=hi"), "hi\n")
	contains(t, "the completions", o.run("__complete", "instance", "logs", name[:8]), name)
	contains(t, "the log", o.run("instance", "logs", name), "said at the start")
	follow := o.command("instance", "logs", name, "--follow")
	awaitLine(t, follow, "said at the start")
	must(t, follow.Process.Signal(os.Interrupt))
	equal(t, "the end of --follow", fmt.Sprint(follow.Wait()), "exit status 130")

	var pods []struct{ Pod, Level string }
	o.decode(&pods, "attest", "verify", name)
	equal(t, "the attested level", pods[0].Level, "container")
	saved := stack.Kubectl(t, "get", "pod", pods[0].Pod, "--namespace="+i.Namespace, "--output=yaml")
	o.write("pod.yaml", saved)
	contains(t, "a saved pod", o.run("attest", "verify", "--file=pod.yaml"), "verified")
	o.write("pod.yaml", strings.ReplaceAll(saved, "allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true"))
	stdout, _ := o.expect(1, "attest", "verify", "--file=pod.yaml")
	contains(t, "an edited pod", stdout, "changed after it was attested")

	stack.API(t, http.MethodPost, "/instances/"+i.ID+"/stop", nil).Expect(t, http.StatusOK)
	stack.Kubectl(t, "wait", "--for=delete", "pod/"+pods[0].Pod, "--namespace="+i.Namespace, "--timeout="+harness.Patience.String())
	contains(t, "the log of a pod that is gone", o.run("instance", "logs", name, "--previous"), "said at the start")

	contains(t, "set-mode", o.run("instance", "set-mode", "always-on", name), "unchanged")
	o.run("instance", "set-mode", "serverless", "--all", workspace, "--idle-timeout=90s")
	described := o.run("instance", "describe", name, "--namespace="+harness.Namespace)
	for _, part := range []string{"serverless", "1m30s", "min-scale=0 (mode)", i.Slug} {
		contains(t, "the description", described, part)
	}
	o.run("instance", "delete", name)
	stack.API(t, http.MethodGet, "/instances/"+i.ID, nil).Expect(t, http.StatusNotFound)

	_, stderr = o.expect(1, "instance", "create", "broken", workspace, "--env=KEY=hunter2", "--image", stack.HTTPServer(t)["image"].(string), "--", "-exit=5")
	contains(t, "a failed start", stderr, "exited with code 5")
	contains(t, "its log", o.run("instance", "logs", "broken", workspace, "--previous"), "KEY=***")
}

// awaitLine starts a command, and returns once it has printed a line that holds text.
func awaitLine(t *testing.T, cmd *exec.Cmd, text string) {
	t.Helper()
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	for lines := bufio.NewScanner(stdout); !strings.Contains(lines.Text(), text); {
		if !lines.Scan() {
			t.Fatalf("%q ended without %q: %v", cmd.Args, text, cmd.Wait())
		}
	}
}

func TestCLIRunsCommandsAndCopiesFiles(t *testing.T) {
	t.Parallel()
	o, forwarded, workspace := withVariables(t), withKubeconfig(t), ownWorkspace(t)
	forwarded.dir = o.dir
	task := "task-" + uuid.NewString()
	run := func(words ...string) []string {
		return append([]string{"sandbox", "run", workspace, "--task=" + task, "--"}, words...)
	}
	stdout, stderr := forwarded.expect(7, "sandbox", "run", workspace, "--", "sh", "-c", `printf '%s\377' "$0"; echo oops >&2; exit 7`, "it's $HOME")
	equal(t, "stdout", stdout, "it's $HOME\xff")
	contains(t, "stderr", stderr, "oops\n")
	equal(t, "the sandboxes that a run without a task leaves", o.run("sandbox", "list", workspace, "--output=json"), "[]\n")

	large := strings.Repeat("\x00\xff large", 1<<18)
	o.write("in/run me.sh", "#!/bin/sh\nmkdir -p out/deep && cp in/large out/deep/ && echo done\n")
	o.write("in/large", large)
	o.write("empty", "")
	forwarded.run("sandbox", "cp", workspace, "in", task+":in")
	o.run("sandbox", "cp", workspace, "empty", task+":")
	equal(t, "the script's output", o.run(run(`test -f empty && "in/run me.sh"`)...), "done\n")
	forwarded.run("sandbox", "cp", workspace, task+":/workspace/out", "back")
	back, err := os.ReadFile(filepath.Join(o.dir, "back", "deep", "large"))
	must(t, err)
	equal(t, "the file being unchanged", string(back) == large, true)
	_, stderr = o.expect(1, "sandbox", "cp", workspace, task+":absent", ".")
	contains(t, "a missing file", stderr, "no such file")

	piped := o.command("sandbox", "run", workspace, "--task="+task,
		"--cwd=out", "--env=KEY=a b", "--", "wc -c; echo $KEY *")
	piped.Stdin = strings.NewReader("hi\n")
	printed, err := piped.Output()
	must(t, err)
	equal(t, "a run with a pipe, a folder and a variable", string(printed), "3\na b deep\n")
	long := o.run("sandbox", "run", workspace, "--task="+task, "--keep-end", "--", "seq 3000000")
	equal(t, "both ends of long output", long[:4]+long[len(long)-8:], "1\n2\n3000000\n")

	o.expect(124, "sandbox", "run", workspace, "--task="+task, "--timeout=1s", "--", "sleep", "600")
	o.expect(125, "sandbox", "run", workspace, "--task=not a task", "--", "true")
	endless := o.command(run("echo started; sleep 600")...)
	awaitLine(t, endless, "started")
	must(t, endless.Process.Signal(os.Interrupt))
	equal(t, "an interrupted run", fmt.Sprint(endless.Wait()), "exit status 130")
	// A task's commands run one at a time, so this one shows that the other has ended.
	var result struct{ Stdout string }
	o.decode(&result, run("echo", "next")...)
	equal(t, "the next command's output", result.Stdout, "next\n")

	contains(t, "all workspaces' sandboxes", o.run("sandbox", "list"), task)
	contains(t, "the attestation", forwarded.run("attest", "verify", task), "verified")
	var pool struct {
		Max, Idle int
		InUse     int `json:"in_use"`
	}
	forwarded.decode(&pool, "pool", "status")
	if pool.Max != 4 || pool.InUse+pool.Idle == 0 {
		t.Errorf("the pool is %+v, with at least this task's sandbox", pool)
	}
	o.run("sandbox", "delete", task)
	lacks(t, "the sandboxes", o.run("sandbox", "list"), task)
}

type finding struct{ Check, Status, Detail, Fix string }

// doctor returns the findings that have a status, by check.
func (o operator) doctor(status string, flags ...string) map[string]finding {
	o.t.Helper()
	code, stdout, stderr := o.try(append([]string{"doctor", "--output=json"}, flags...)...)
	var all []finding
	if err := json.Unmarshal([]byte(stdout), &all); err != nil {
		o.t.Fatalf("%v in %s%s", err, stdout, stderr)
	}
	equal(o.t, "the exit code being 1", code == 1, slices.ContainsFunc(all, func(f finding) bool { return f.Status == "failed" }))
	found := map[string]finding{}
	for _, f := range all {
		if f.Status == status {
			found[f.Check] = f
		}
	}
	return found
}

func TestCLIDoctorWorksBeforeAnInstallAndWithoutACluster(t *testing.T) {
	t.Parallel()
	o := withKubeconfig(t)
	contains(t, "the warning", o.doctor("warning", "--namespace=default")["pilotlight"].Detail, "no Pilotlight is installed")
	contains(t, "Knative", o.doctor("ok", "--namespace=default")["knative"].Detail, "activator")
	passed := withVariables(t).doctor("ok")
	for _, store := range []string{"postgres", "redis", "s3", "registry"} {
		equal(t, "the check that passed", passed[store].Check, store)
	}
}
