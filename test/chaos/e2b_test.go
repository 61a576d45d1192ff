//go:build e2e

package chaos

import (
	"context"

	"github.com/agentarea/pilotlight/test/chaos/history"
)

// beginLiveProcess starts a process through E2B's SDK, and stays attached to it. finish records whether it still runs.
func (r *run) beginLiveProcess() (finish func()) {
	sdk := r.stack.Developer(r.t).Start("test/chaos/testdata/e2b.mjs")
	sdk.Do(r.t, "begin", nil)
	return func() {
		// Its error is in the history.
		_ = r.call(history.LiveProcess, func(ctx context.Context) error { return sdk.Try(ctx, "finish", nil) })
	}
}
