//go:build e2e

package bench

import (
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
