//go:build e2e

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/test/harness"
)

// sdk is one Node process with E2B's SDK. Like client-go, it calls from the host.
type sdk struct {
	b       *testing.B
	program *harness.Program
}

// newSDK has made a first sandbox, so that the SDK's lazy imports and its connections are in no sample.
func newSDK(b *testing.B) sdk {
	s := sdk{b, stack.Developer(b).Start("test/bench/testdata/e2b.mjs")}
	s.time("create", firstScript, "hello\n")
	return s
}

// time runs a script in a new sandbox if the step is "create", and in the latest one if it is "run".
func (s sdk) time(step, script, want string) time.Duration {
	s.b.Helper()
	var result struct {
		Stdout       string
		Milliseconds float64
	}
	s.program.Do(s.b, step, &result, script)
	expectOutput(s.b, result.Stdout, want)
	return time.Duration(result.Milliseconds * float64(time.Millisecond))
}

func e2bExec(b *testing.B) {
	plain, sdk := newPlain(b), newSDK(b)
	pod := plain.start(plainSandbox(b))
	for range 200 { // Node compiles the SDK's code as it runs.
		sdk.time("run", "true", "")
	}
	stack.AwaitWarmPods(b, 2)
	awaitCalm(b, 10*time.Second)
	ours, baseline := interleave(100,
		func(round int) time.Duration { return sdk.time("run", fmt.Sprint("echo ", round), fmt.Sprintln(round)) },
		plainEcho(b, plain, pod))
	compareTimes("e2b_exec", 0.20, ours, baseline)
}

func e2bCreate(b *testing.B) {
	plain, sdk := newPlain(b), newSDK(b)
	ours, baseline := interleave(15,
		func(int) time.Duration {
			stack.AwaitWarmPods(b, 1)
			awaitCalm(b, 3*time.Second)
			return sdk.time("create", firstScript, "hello\n")
		},
		plainStart(b, plain))
	compareTimes("e2b_create", 0.05, ours, baseline)
}
