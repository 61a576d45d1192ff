//go:build e2e

package bench

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/agentarea/pilotlight/test/harness"
)

// firstScript leaves a file to commit and output to store.
const firstScript = "echo hello > greeting; cat greeting"

func plainSandbox(b *testing.B) corev1.Container {
	return corev1.Container{Image: stack.ReleaseImage(b, "runtime"), Command: []string{"sleep", "3600"}, WorkingDir: "/tmp"}
}

func expectOutput(b *testing.B, got, want string) {
	b.Helper()
	if got != want {
		b.Fatalf("the command printed %q, want %q", got, want)
	}
}

// plainEcho is the baseline of a command: client-go's exec in a running pod.
func plainEcho(b *testing.B, plain plain, pod *corev1.Pod) side {
	return func(round int) time.Duration {
		return timed(func() { expectOutput(b, plain.exec(pod, fmt.Sprint("echo ", round)), fmt.Sprintln(round)) })
	}
}

// plainStart is the baseline of a new sandbox: a new pod, and an exec in it.
func plainStart(b *testing.B, plain plain) side {
	container := plainSandbox(b)
	return func(int) time.Duration {
		awaitCalm(b, 3*time.Second)
		time.Sleep(rand.N(time.Second)) // The kubelet looks at its containers once a second.
		return timed(func() { expectOutput(b, plain.exec(plain.start(container), firstScript), "hello\n") })
	}
}

// heldSandboxes has an execution and E2B's command share their baseline.
func heldSandboxes(b *testing.B) {
	plain, c, task, sdk := newPlain(b), newCaller(b), stack.Task(b), newSDK(b)
	for range 200 { // Node compiles the SDK's code as it runs.
		sdk.time("run", "true", "")
	}
	execute, baseline := heldSides(b, plain, c, task)
	command := func(round int) time.Duration { return sdk.time("run", fmt.Sprint("echo ", round), fmt.Sprintln(round)) }
	times := takeTurns(100, execute, command, baseline)
	compareTimes("sandbox_exec", 0.25, times[0], times[2])
	compareTimes("e2b_exec", 0.20, times[1], times[2])
	profileExecutions(b, "sandbox_exec", 30, func(c caller, round int) { c.time(b, task, fmt.Sprint("echo again ", round)) })
}

// heldSides returns an execution and its baseline, once both have their pods and the machine is calm.
func heldSides(b *testing.B, plain plain, c caller, task *harness.Task) (ours, baseline side) {
	pod := plain.start(plainSandbox(b))
	c.time(b, task, firstScript)
	stack.AwaitWarmPods(b, 2)
	awaitCalm(b, 10*time.Second)
	// Each output is new, so that storing it is real work.
	ours = func(round int) time.Duration { return c.time(b, task, fmt.Sprint("echo ", round)) }
	return ours, plainEcho(b, plain, pod)
}

// newSandboxes has a task's first execution and E2B's create share their baseline.
// The pods of all sides stay until the end, so that no sample pays for another's removal.
func newSandboxes(b *testing.B) {
	c, sdk := newCaller(b), newSDK(b)
	create := func(int) time.Duration {
		awaitWarmPod(b)
		return sdk.time("create", firstScript, "hello\n")
	}
	times := takeTurns(15, func(int) time.Duration { return claim(b, c) }, create, plainStart(b, newPlain(b)))
	compareTimes("sandbox_claim", 0.04, times[0], times[2])
	compareTimes("e2b_create", 0.05, times[1], times[2])
	profileExecutions(b, "sandbox_claim", 5, func(c caller, _ int) {
		awaitWarmPod(b)
		c.time(b, stack.TaskIn(b, "profiled"), firstScript) // The first workspace is near its limit of sandboxes.
	})
}

func claim(b *testing.B, c caller) time.Duration {
	awaitWarmPod(b)
	return c.time(b, stack.Task(b), firstScript)
}

func awaitWarmPod(b *testing.B) {
	stack.AwaitWarmPods(b, 1)
	awaitCalm(b, 3*time.Second)
}

func sandboxesWithPublishing(b *testing.B) {
	plain, c := newPlain(b), newCaller(b)
	execute, baseline := heldSides(b, plain, c, stack.Task(b))
	ours, theirs := interleave(100, execute, baseline)
	compareTimes("sandbox_exec_publishing", 0, ours, theirs)
	ours, theirs = interleave(7, func(int) time.Duration { return claim(b, c) }, plainStart(b, plain))
	compareTimes("sandbox_claim_publishing", 0, ours, theirs)
}
