// Package activationtest runs the real activation service for tests, without a cluster.
// As in a pod, it is the first process of its own PID namespace, and has no privileges.
package activationtest

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/activation/server"
	"github.com/agentarea/pilotlight/test/testcache"
)

// Pod is a running service. It ends with the test.
type Pod struct {
	Address   string
	Workspace string // the directory that stands for /workspace
	UserHome  string // the link to it that stands for /home/user
	// Kill ends the service and all its commands at once.
	Kill func()
	// Exited is closed when the service has ended.
	Exited <-chan struct{}

	launcher int // the pid of unshare, whose child is the service
	client   protocol.Client
}

// Client returns a client for the task.
func (p *Pod) Client(task protocol.Task) protocol.Client {
	client := p.client
	client.Task = task
	return client
}

// Terminate sends the service SIGTERM, as the kubelet does.
func (p *Pod) Terminate() error {
	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", p.launcher))
	if err != nil {
		return err
	}
	service, err := strconv.Atoi(strings.TrimSpace(string(children)))
	if err != nil {
		return err
	}
	return syscall.Kill(service, syscall.SIGTERM)
}

// Assigned starts a pod, activates it and assigns it the task.
func Assigned(t testing.TB, task protocol.Task, env ...string) (*Pod, protocol.Client) {
	t.Helper()
	pod := Start(t, NewSigner(t), "pod-uid", env...)
	client := pod.Client(task)
	if _, err := client.Activate(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	if err := client.Assign(t.Context()); err != nil {
		t.Fatal(err)
	}
	return pod, client
}

// NewSigner returns a signer with a key of its own.
func NewSigner(t testing.TB) *protocol.Signer {
	t.Helper()
	signer, err := protocol.NewSigner([]byte(rand.Text() + rand.Text()))
	if err != nil {
		t.Fatal(err)
	}
	return signer
}

// Start runs a pod in image mode, whose image is this machine's /usr/bin. env is added to the container's.
func Start(t testing.TB, signer *protocol.Signer, podUID string, env ...string) *Pod {
	t.Helper()
	id := strconv.Itoa(protocol.UID)
	return StartUnder(t, []string{"--map-user", id, "--map-group", id}, Volumes(t), signer, podUID, env...)
}

// Volumes returns a directory with a pod's empty volumes.
func Volumes(t testing.TB) string {
	t.Helper()
	root := t.TempDir()
	t.Cleanup(func() { _ = exec.Command("chmod", "-R", "u+rwX", root).Run() }) // or only root could remove it
	for _, dir := range []string{protocol.WorkspaceDir, protocol.HomeDir, protocol.TempDir, protocol.ImageDir} {
		dir = filepath.Join(root, dir)
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o777)); err != nil {
			t.Fatal(err)
		}
	}
	// A link stands for the second mount.
	if err := os.Symlink(".."+protocol.WorkspaceDir, filepath.Join(root, protocol.UserHomeDir)); err != nil {
		t.Fatal(err)
	}
	return root
}

// StartUnder is Start with the given volumes, and further arguments for unshare before the service's own.
func StartUnder(t testing.TB, unshare []string, root string, signer *protocol.Signer, podUID string, env ...string) *Pod {
	t.Helper()
	testcache.DependOnCheckout(t)
	program, err := build()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("unshare", slices.Concat([]string{"--pid", "--kill-child", "--mount-proc"}, unshare, []string{program, "serve"})...)
	cmd.Env = append([]string{
		"PATH=/usr/bin:/bin", server.EnvRoot + "=" + root, protocol.EnvAddress + "=127.0.0.1", protocol.EnvPort + "=0",
		protocol.EnvPodUID + "=" + podUID, protocol.EnvPublicKey + "=" + signer.PublicKey(),
	}, env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	stderr, err := cmd.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	log := bufio.NewReader(stderr)
	first, _ := log.ReadString('\n')
	rest, exited := make(chan []byte, 1), make(chan struct{})
	go func() {
		defer close(exited)
		text, _ := io.ReadAll(log)
		rest <- text
	}()

	transport := protocol.NewTransport()
	pod := &Pod{
		Workspace: filepath.Join(root, protocol.WorkspaceDir), UserHome: filepath.Join(root, protocol.UserHomeDir),
		Exited: exited, launcher: cmd.Process.Pid,
	}
	var text []byte
	pod.Kill = sync.OnceFunc(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		text = <-rest
		_ = cmd.Wait()
	})
	t.Cleanup(func() {
		pod.Kill()
		transport.CloseIdleConnections()
		if t.Failed() {
			t.Logf("log of pod %s:\n%s%s", podUID, first, text)
		}
	})
	var listening struct{ Address string }
	if json.Unmarshal([]byte(first), &listening) != nil || listening.Address == "" {
		t.Fatal("the activation service did not start")
	}
	pod.Address = listening.Address
	pod.client = protocol.Client{Transport: transport, Signer: signer, Address: pod.Address, PodUID: podUID}
	return pod
}

// build compiles the service into the checkout's .local, where the go command links it only if it changed.
var build = sync.OnceValues(func() (string, error) {
	const pkg = "github.com/agentarea/pilotlight/cmd/activation"
	dir, err := exec.Command("go", "list", "-find", "-f", "{{.Module.Dir}}/.local/test", pkg).Output()
	if err != nil {
		return "", fmt.Errorf("finding %s: %w", pkg, err)
	}
	program := filepath.Join(strings.TrimSpace(string(dir)), "activation")
	if err := os.MkdirAll(filepath.Dir(program), 0o755); err != nil {
		return "", err
	}
	// The tests of several packages run at once.
	cmd := exec.Command("flock", filepath.Dir(program), "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", program, pkg)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w: %s", pkg, err, output)
	}
	return program, nil
})
