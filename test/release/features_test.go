//go:build e2e

package release

import (
	"fmt"
	"testing"

	"github.com/agentarea/pilotlight/test/harness"
)

// expectHibernation checks that an instance of the first release comes back with its image, in the session it had.
func (instances storedInstances) expectHibernation(t *testing.T) {
	t.Helper()
	i := instances["serverless image"]
	pinned := i.Get().PinnedImage
	i.Hibernate()
	harness.Eventually(t, "its Revisions to go", func() error {
		if left := len(i.Revisions()); left > 0 {
			return fmt.Errorf("it has %d", left)
		}
		return nil
	})
	harness.Must(t, i.echo(t.Context()))
	if now := i.Get().PinnedImage; now != pinned || now == "" {
		t.Errorf("the image was %q, and is %q", pinned, now)
	}
}

// expectE2B checks that E2B's SDK needs no value that the first release lacks.
func expectE2B(t *testing.T, stack *harness.Stack) {
	t.Helper()
	printed, err := stack.Developer(t).Command("examples/e2b.mjs").CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, printed)
	}
	expect(t, "the example's output", string(printed), "After a pause: Hello from Pilotlight")
}
