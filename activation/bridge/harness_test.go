package bridge_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/activation/bridge"
	"github.com/agentarea/pilotlight/test/ensure"
)

var eventually = ensure.Within(patience)

// patience bounds every wait. It is reached only when a test fails.
const patience = time.Minute

// TestMain lets the test binary stand in for the bridge, which needs a process
// to itself, and for a child whose input and output a test takes over.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 1 && os.Args[1] == "--":
		os.Exit(bridge.Main(os.Args[1:], os.Environ(), os.Stderr))
	case len(os.Args) > 2 && os.Args[1] == "relay":
		conn, err := net.Dial("unix", os.Args[2])
		if err != nil {
			os.Exit(1)
		}
		go func() {
			_, _ = io.Copy(conn, os.Stdin)
			os.Exit(0)
		}()
		_, _ = io.Copy(os.Stdout, conn)
		os.Exit(9)
	}
	os.Exit(m.Run())
}

// running is a bridge process.
type running struct {
	t      *testing.T
	cmd    *exec.Cmd
	exited chan struct{}

	mu     sync.Mutex
	stderr bytes.Buffer
}

func launch(t *testing.T, env []string, command ...string) *running {
	t.Helper()
	b := &running{t: t, exited: make(chan struct{})}
	b.cmd = exec.Command(os.Args[0], append([]string{"--"}, command...)...)
	b.cmd.Env = append(append(os.Environ(), "PORT=0", "PILOTLIGHT_BRIDGE_HOST=127.0.0.1", "GORACE=atexit_sleep_ms=0"), env...)
	b.cmd.Stderr, b.cmd.WaitDelay = b, patience
	if err := b.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(b.exited)
		_ = b.cmd.Wait() // exitCode reports it
	}()
	t.Cleanup(func() {
		defer func() {
			_ = b.cmd.Process.Kill()
			if t.Failed() || regexp.MustCompile(`DATA RACE|panic`).MatchString(b.log()) {
				t.Errorf("the bridge's stderr:\n%s", b.log())
			}
		}()
		_ = b.cmd.Process.Signal(syscall.SIGTERM)
		b.exitCode()
	})
	return b
}

// launchNode runs the Node fixture the way that cluster tests do.
func launchNode(t *testing.T, env []string, args ...string) *running {
	t.Helper()
	script, err := os.ReadFile("../../test/fixtures/stdio-server.js")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := exec.LookPath("node"); err != nil {
		t.Fatalf("these tests need Node.js: %v", err)
	}
	return launch(t, env, append([]string{"node", "-e", string(script)}, args...)...)
}

func (b *running) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.stderr.Write(p)
}

func (b *running) log() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.stderr.String()
}

// url waits for the port to open.
func (b *running) url() string {
	b.t.Helper()
	var match []string
	eventually(b.t, "the bridge listens", func() bool {
		match = regexp.MustCompile(`address=(\S+)\n`).FindStringSubmatch(b.log())
		return match != nil
	})
	return "http://" + match[1] + "/mcp"
}

func (b *running) exitCode() int {
	b.t.Helper()
	receive(b.t, "the bridge's exit", b.exited)
	return b.cmd.ProcessState.ExitCode()
}

// children counts the bridge's own and adopted children, zombies included.
func (b *running) children() (n int) {
	statuses, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range statuses {
		if statusField(path, "PPid") == b.cmd.Process.Pid {
			n++
		}
	}
	return n
}

func (b *running) heapKiB() int {
	return statusField(fmt.Sprintf("/proc/%d/status", b.cmd.Process.Pid), "RssAnon")
}

func statusField(path, name string) int {
	status, _ := os.ReadFile(path)
	_, rest, _ := strings.Cut(string(status), "\n"+name+":")
	var value int
	_, _ = fmt.Sscan(rest, &value)
	return value
}

func exists(pid string) bool {
	n, err := strconv.Atoi(pid)
	return err == nil && syscall.Kill(n, 0) == nil
}

func receive[T any](t *testing.T, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Fatalf("got %q, want it to contain %q", got, want)
	}
}
