package harness

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// e2bPackage is E2B's SDK as npm publishes it.
const e2bPackage = "e2b@2.62.1"

// Developer has a workspace and a key to it, and runs programs that use E2B's SDK.
type Developer struct {
	WorkspaceID, Key string

	stack *Stack
	t     testing.TB
}

// Developer returns one with a new workspace, which is purged when the test ends.
func (s *Stack) Developer(t testing.TB) *Developer {
	t.Helper()
	workspaceID := "e2b-" + strings.ToLower(rand.Text()[:10])
	t.Cleanup(func() { s.Purge(t, workspaceID) })
	return &Developer{WorkspaceID: workspaceID, Key: s.NewKey(t, workspaceID, "sdk", "user"), stack: s, t: t}
}

// Task returns the task behind one of the developer's sandboxes.
func (d *Developer) Task(sandboxID string) *Task {
	return &Task{WorkspaceID: d.WorkspaceID, ID: sandboxID, stack: d.stack, t: d.t}
}

// Command runs a program, which is a path in the checkout, with the SDK installed and its four variables set.
func (d *Developer) Command(program string) *exec.Cmd {
	d.t.Helper()
	return d.node(program, filepath.Base(program))
}

// node runs Node in a copy of the program's folder, since a module finds its packages by where it is.
func (d *Developer) node(program string, args ...string) *exec.Cmd {
	t, s := d.t, d.stack
	t.Helper()
	cmd := exec.CommandContext(t.Context(), s.Node(t), args...)
	cmd.Dir = t.TempDir()
	Must(t, os.CopyFS(cmd.Dir, os.DirFS(filepath.Join(s.Checkout, filepath.Dir(program)))))
	packages := filepath.Join(s.NPMInstall(t, e2bPackage), "node_modules")
	Must(t, os.Symlink(packages, filepath.Join(cmd.Dir, "node_modules")))

	cmd.Env = []string{"E2B_API_KEY=" + d.Key}
	for _, name := range []string{"E2B_API_URL", "E2B_SANDBOX_URL", "E2B_DOMAIN"} {
		if s.Vars[name] == "" {
			t.Fatalf(".local/env lacks %s, so the SDK would call E2B itself; run `make up`", name)
		}
		cmd.Env = append(cmd.Env, name+"="+s.Vars[name])
	}
	return cmd
}

// Program is a Node process that runs a module's steps when it is told to, one at a time.
// The module's default export has a function for each step's name.
type Program struct {
	steps    []string
	requests *json.Encoder
	answers  *json.Decoder
	stop     func() error
}

// Start loads a module of steps, which is a path in the checkout. Its process ends with the test.
func (d *Developer) Start(module string) *Program {
	t := d.t
	t.Helper()
	driver := d.stack.Fixture(t, "e2b-steps.mjs")
	cmd := d.node(module, "--input-type=module", "--eval", driver, "./"+filepath.Base(module))
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	Must(t, err)
	stdout, err := cmd.StdoutPipe()
	Must(t, err)
	Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The test's context has killed it.

	p := &Program{requests: json.NewEncoder(stdin), answers: json.NewDecoder(stdout), stop: cmd.Process.Kill}
	Must(t, p.answers.Decode(&p.steps))
	return p
}

// Try runs a step, and decodes what it returns into result, which may be nil.
func (p *Program) Try(ctx context.Context, step string, result any, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, Patience+10*time.Second) // The step's own waits end first, and say more.
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = p.stop() })()

	answer := struct {
		Result any
		Error  string
	}{Result: result}
	err := p.requests.Encode(Object{"step": step, "args": args})
	if err == nil {
		err = p.answers.Decode(&answer)
	}
	if err != nil {
		return fmt.Errorf("%s: Node gave no answer: %w", step, errors.Join(err, ctx.Err()))
	}
	if answer.Error != "" {
		return fmt.Errorf("%s: %s", step, answer.Error)
	}
	return nil
}

// Do runs a step, which must succeed.
func (p *Program) Do(t testing.TB, step string, result any, args ...any) {
	t.Helper()
	Must(t, p.Try(t.Context(), step, result, args...))
}

// DoAll runs every step in the module's order, each as a subtest.
func (p *Program) DoAll(t *testing.T, args ...any) {
	t.Helper()
	for _, step := range p.steps {
		t.Run(step, func(t *testing.T) { p.Do(t, step, nil, args...) })
	}
}
