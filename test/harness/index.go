package harness

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
)

// Index is an npm registry and a Python index with one package, greeter, at one version.
type Index struct {
	URL      string
	Down     *atomic.Bool
	Requests atomic.Int64

	stack  *Stack
	latest atomic.Pointer[publication]
}

type publication struct {
	version        string
	manifest       Object
	tarball, wheel []byte
}

// ServeIndex serves greeter 1.0.0 to tenants until the test ends.
func (s *Stack) ServeIndex(t testing.TB) *Index {
	x := &Index{stack: s}
	x.Publish(t, "1.0.0", "true")
	x.URL, x.Down = s.Outage(t, http.HandlerFunc(x.serve))
	return x
}

func (x *Index) serve(w http.ResponseWriter, r *http.Request) {
	x.Requests.Add(1)
	p := x.latest.Load()
	tarball, wheel := "/greeter-"+p.version+".tgz", "/greeter-"+p.version+"-py3-none-any.whl"
	var body []byte
	switch r.URL.Path {
	case "/greeter":
		w.Header().Set("Content-Type", "application/json")
		body, _ = json.Marshal(Object{"name": "greeter", "dist-tags": Object{"latest": p.version}, "versions": Object{
			p.version: p.manifest.With(Object{"dist": Object{"tarball": "http://" + r.Host + tarball}}),
		}})
	case "/simple/greeter/":
		w.Header().Set("Content-Type", "text/html")
		body = fmt.Appendf(nil, `<a href="%s">%s</a>`, wheel, wheel[1:])
	case tarball:
		body = p.tarball
	case wheel:
		body = p.wheel
	default:
		w.WriteHeader(http.StatusNotFound)
	}
	_, _ = w.Write(body) // It fails only if the pod hung up.
}

// Publish replaces the package. npm runs the script as it installs it.
func (x *Index) Publish(t testing.TB, version, script string) {
	t.Helper()
	p := &publication{version: version, manifest: Object{
		"name": "greeter", "version": version,
		"bin": Object{"greet": "server.js"}, "scripts": Object{"postinstall": script},
	}}
	manifest, err := json.Marshal(p.manifest)
	Must(t, err)
	p.tarball = Tarball(t, map[string]string{
		"package/package.json": string(manifest),
		"package/server.js": fmt.Sprintf("#!/usr/bin/env node\nprocess.env.VERSION = %q;\n", version) +
			"try { process.env.LEFT = require('fs').readFileSync(process.env.HOME + '/left', 'utf8') } catch {}\n" +
			x.stack.Fixture(t, "stdio-server.js"),
	})
	info := "greeter-" + version + ".dist-info/"
	p.wheel = Zip(t, map[string]string{
		"greeter.py":              x.stack.Fixture(t, "stdio-server.py"),
		info + "METADATA":         "Metadata-Version: 2.1\nName: greeter\nVersion: " + version + "\n",
		info + "WHEEL":            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		info + "entry_points.txt": "[console_scripts]\ngreeter = greeter:main\n",
		info + "RECORD":           "",
	})
	x.latest.Store(p)
}

// NPX returns a json_spec that runs npx with this registry.
func (x *Index) NPX(args ...string) Object {
	args = append([]string{"-y", "--registry", x.URL}, args...)
	return Object{"type": "command", "command": "npx", "args": args}
}

// UVX returns a json_spec that runs uvx with this index.
func (x *Index) UVX(args ...string) Object {
	args = append([]string{"--default-index", x.URL + "/simple"}, args...)
	return Object{"type": "command", "command": "uvx", "args": args}
}
