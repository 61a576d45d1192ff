//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/agentarea/pilotlight/test/harness"
)

// servePackages serves a Python index at /simple and an npm registry at /npm, where
// sandboxes can reach them. Each has one package, with a module and a program.
func servePackages(t *testing.T) (url string) {
	t.Helper()
	mux := http.NewServeMux()
	serve := func(path string, content []byte) {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(content) // It fails only if the pod hung up.
		})
	}
	url = stack.ServeToTenants(t, mux)

	serve("/simple/pilot-py/", []byte(`<!DOCTYPE html><a href="/pilot_py-1.0-py3-none-any.whl">pilot_py-1.0-py3-none-any.whl</a>`))
	serve("/pilot_py-1.0-py3-none-any.whl", harness.Zip(t, map[string]string{
		"pilot_py.py":                             "def main(): print('from pip')\n",
		"pilot_py-1.0.dist-info/METADATA":         "Metadata-Version: 2.1\nName: pilot-py\nVersion: 1.0\n",
		"pilot_py-1.0.dist-info/WHEEL":            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"pilot_py-1.0.dist-info/entry_points.txt": "[console_scripts]\npilot-py = pilot_py:main\n",
		"pilot_py-1.0.dist-info/RECORD":           "",
	}))

	const manifest = `"name": "pilot-js", "version": "1.0.0", "bin": {"pilot-js": "index.js"}`
	serve("/npm/pilot-js", fmt.Appendf(nil,
		`{"name": "pilot-js", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {%s, "dist": {"tarball": "%s/npm/pilot-js.tgz"}}}}`, manifest, url))
	serve("/npm/pilot-js.tgz", harness.Tarball(t, map[string]string{
		"package/package.json": "{" + manifest + "}",
		"package/index.js":     "#!/usr/bin/env node\nconsole.log('from npm')\n",
	}))
	return url
}
