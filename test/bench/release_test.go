//go:build e2e

package bench

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/agentarea/pilotlight/hack/release"
	"github.com/agentarea/pilotlight/test/harness"
)

// installed is the Helm release. An upgrade takes long, so no row undoes its own: the next row's replaces it.
var installed installation

type installation struct {
	// original is a file with the values from before the first row.
	original string
	flags    []string
}

// remember has the values restored when the benchmark ends.
func (in *installation) remember(b *testing.B) {
	values, err := stack.Try("helm", "get", "values", release.Name, "--namespace="+harness.Namespace, "--output=yaml")
	must(b, err)
	in.original = filepath.Join(b.TempDir(), "values.yaml")
	must(b, os.WriteFile(in.original, []byte(values), 0o600))
	b.Cleanup(func() {
		if len(in.flags) > 0 {
			in.upgrade(b) // No row follows that would need the rollout to have ended.
		}
	})
}

// configure lays Helm's flags over the original values, unless the release has just those.
// It then waits for any rollout, also one that the last row has begun.
func (in *installation) configure(b *testing.B, flags ...string) {
	b.Helper()
	if !slices.Equal(flags, in.flags) {
		in.upgrade(b, flags...)
	}
	stack.AwaitRollout(b)
	stack.AwaitAPI(b)
}

func (in *installation) upgrade(b *testing.B, flags ...string) {
	b.Helper()
	in.flags = flags
	_, err := stack.Try("helm", append([]string{
		"upgrade", release.Name, release.Chart, "--namespace=" + harness.Namespace,
		"--reset-values", "--values=" + in.original, "--force-conflicts",
	}, flags...)...)
	must(b, err)
}
