//go:build e2e

package release

import (
	"testing"

	"github.com/agentarea/pilotlight/test/harness"
)

// sleepers are instances of the first release that have no pod when the upgrade starts.
type sleepers struct {
	// npx and uvx run packages that the first release has installed, from an index that has gone down since.
	npx, uvx *harness.Instance
	index    *harness.Index
	// row is the Python API's, and has one of its secrets.
	row *harness.Instance
}

// createSleepers does not wait for them. awaitSleep does.
func createSleepers(t *testing.T, stack *harness.Stack) sleepers {
	drowsy := serverless.With(harness.Object{"idle_timeout": "6s"})
	s := sleepers{index: stack.ServeIndex(t)}
	s.npx = stack.Create(t, s.index.NPX("greeter").With(drowsy))
	s.uvx = stack.Create(t, s.index.UVX("greeter").With(drowsy))

	stack.StoreSecret(t, "platform", "shared-key", "from the vault")
	variables := harness.Object{"API_KEY": harness.Object{"secret_name": "shared-key"}}
	s.row = stack.Row(t, "platform", stack.HTTPServer(t), drowsy.With(harness.Object{"environment": variables}))
	return s
}

func (s sleepers) awaitSleep(t *testing.T) {
	t.Helper()
	s.expectWhole(t)
	s.index.Down.Store(true)
	for _, i := range []*harness.Instance{s.npx, s.uvx, s.row} {
		i.Await("sleeping")
	}
}

func (s sleepers) expectWhole(t *testing.T) {
	t.Helper()
	expect(t, "the npx package's version", s.npx.Call("env", harness.Object{"name": "VERSION"}), "1.0.0")
	expect(t, "the uvx package's version", s.uvx.Call("about", harness.Object{}), "1.0.0")
	for _, i := range []*harness.Instance{s.npx, s.uvx} {
		expect(t, "the package's image", i.Get().PinnedImage, "/pilotlight-packages@sha256:")
	}
	expect(t, "the row's secret", s.row.Call("env", harness.Object{"text": "API_KEY"}), "from the vault")
}
