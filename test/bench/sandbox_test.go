//go:build e2e

package bench

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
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
func plainEcho(b *testing.B, plain plain, pod *corev1.Pod) func(round int) time.Duration {
	return func(round int) time.Duration {
		return timed(func() { expectOutput(b, plain.exec(pod, fmt.Sprint("echo ", round)), fmt.Sprintln(round)) })
	}
}

// plainStart is the baseline of a new sandbox: a new pod, and an exec in it.
func plainStart(b *testing.B, plain plain) func(round int) time.Duration {
	container := plainSandbox(b)
	return func(int) time.Duration {
		awaitCalm(b, 3*time.Second)
		time.Sleep(rand.N(time.Second)) // The kubelet looks at its containers once a second.
		return timed(func() { expectOutput(b, plain.exec(plain.start(container), firstScript), "hello\n") })
	}
}

func sandboxExec(b *testing.B) { compareExecs(b, "sandbox_exec", 0.25) }

func sandboxClaim(b *testing.B) { compareClaims(b, "sandbox_claim", 0.04) }

func sandboxesWithPublishing(b *testing.B) {
	compareExecs(b, "sandbox_exec_publishing", 0)
	compareClaims(b, "sandbox_claim_publishing", 0)
}

func compareExecs(b *testing.B, key string, target float64) {
	plain, c, task := newPlain(b), newCaller(b), stack.Task(b)
	pod := plain.start(plainSandbox(b))
	c.time(b, task, firstScript)
	stack.AwaitWarmPods(b, 2)
	awaitCalm(b, 10*time.Second)
	// Each output is new, so that storing it is real work.
	ours, baseline := interleave(100,
		func(round int) time.Duration { return c.time(b, task, fmt.Sprint("echo ", round)) },
		plainEcho(b, plain, pod))
	compareTimes(key, target, ours, baseline)
}

func compareClaims(b *testing.B, key string, target float64) {
	plain, c := newPlain(b), newCaller(b)
	// The pods of both sides stay until the end, so that no sample pays for another's removal.
	ours, baseline := interleave(15,
		func(int) time.Duration {
			stack.AwaitWarmPods(b, 1)
			awaitCalm(b, 3*time.Second)
			return c.time(b, stack.Task(b), firstScript)
		},
		plainStart(b, plain))
	compareTimes(key, target, ours, baseline)
}
