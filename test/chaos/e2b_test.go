//go:build e2e

package chaos

import (
	"context"
	"time"

	"github.com/agentarea/pilotlight/test/chaos/history"
	"github.com/agentarea/pilotlight/test/harness"
)

// liveSandbox is a sandbox of E2B's SDK with a process in it. It has a workspace of its own, so no fault kills its pod.
type liveSandbox struct {
	run *run
	sdk *harness.Program
}

// beginLiveSandbox starts the process, and stays attached to it.
func (r *run) beginLiveSandbox() liveSandbox {
	sdk := r.stack.Developer(r.t).Start("test/chaos/testdata/e2b.mjs")
	sdk.Do(r.t, "begin", nil)
	return liveSandbox{r, sdk}
}

// writer runs commands beside the process, each of which leaves a file.
func (s liveSandbox) writer() client {
	return client{"a live sandbox", time.Second, func() error { return s.step(history.LiveCommand, "writeNote") }}
}

// finish records whether the process still runs, and whether those files outlive the pod.
func (s liveSandbox) finish() {
	_ = s.step(history.LiveProcess, "finish") // Its error is in the history.
}

func (s liveSandbox) step(kind history.Kind, name string) error {
	return s.run.call(kind, func(ctx context.Context) error { return s.sdk.Try(ctx, name, nil) })
}
