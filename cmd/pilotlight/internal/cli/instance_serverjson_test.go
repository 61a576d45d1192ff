package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/agentarea/pilotlight/knative/spec"
)

const weatherServer = `{
  "name": "com.example/weather", "version": "1.0.0+b", "description": "Rain\u001b[2J and sun",
  "packages": [{"registryType": "npm", "identifier": "weather", "version": "1.0.0", "environmentVariables": [
    {"name": "API_KEY", "description": "From your account", "isRequired": true, "isSecret": true},
    {"name": "UNITS", "isRequired": true, "choices": ["metric", "imperial"]}]}],
  "remotes": [{"type": "streamable-http", "url": "https://weather.example.com/mcp"}]
}`

// serveWeather is a registry that has weatherServer, and an API that keeps the last request to create an instance.
func serveWeather(t *testing.T) (texts, *atomic.Pointer[[]byte]) {
	var created atomic.Pointer[[]byte]
	env := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.Method + " " + r.URL.EscapedPath() {
		case "GET /v0.1/servers/com.example%2Fweather/versions/latest",
			"GET /v0.1/servers/com.example%2Fweather/versions/1.0.0%2Bb":
			fmt.Fprintf(w, `{"server": %s}`, weatherServer)
		case "GET /instances":
			fmt.Fprint(w, `{"instances": []}`)
		case "POST /instances":
			body, _ := io.ReadAll(r.Body)
			created.Store(&body)
			fmt.Fprint(w, `{"id": "i", "phase": "running"}`)
		default:
			http.NotFound(w, r)
		}
	})
	return env, &created
}

func TestAServerIsCreatedFromAFileOrARegistryWithTheFlagsLaidOverIt(t *testing.T) {
	env, created := serveWeather(t)
	env["API_KEY"] = "hunter2"
	plain := spec.Spec{
		Type: spec.Command, Command: "npx", Args: []string{"-y", "weather@1.0.0"},
		Env: texts{"API_KEY": "hunter2", "UNITS": "metric"},
	}
	const inputs = " --input API_KEY --input units=metric"
	for _, c := range []struct {
		line, name string
		want       spec.Spec
	}{
		{"import -" + inputs, "weather", plain},
		{"import com.example/weather@1.0.0+b" + inputs, "weather", plain},
		{"create com.example/weather" + inputs, "weather", plain},
		{"create w --from - --via remote", "w", spec.Spec{Type: spec.URL, URL: "https://weather.example.com/mcp"}},
		{"create w --from com.example/weather --secret API_KEY=key -e UNITS=si --volume /data -- --quiet", "w", spec.Spec{
			Type: spec.Command, Command: "npx", Args: []string{"-y", "weather@1.0.0", "--quiet"},
			Env: texts{"UNITS": "si"}, SecretEnv: texts{"API_KEY": "key"}, Volume: spec.Volume{Path: "/data"},
		}},
	} {
		got := run(t, env, weatherServer, strings.Fields("instance "+c.line)...)
		expect(t, got, 0, "com.example/weather runs via")
		body := created.Swap(nil)
		if body == nil || strings.Contains(got, "hunter2") {
			t.Errorf("%s created nothing, or showed the key: %s", c.line, got)
			continue
		}
		request, err := spec.ParseCreate(*body)
		diff := cmp.Diff(c.want, request.Spec, cmpopts.IgnoreFields(spec.Spec{}, "Port"))
		if err != nil || diff != "" || request.Name != c.name {
			t.Errorf("%s made %q (%v): %s", c.line, request.Name, err, diff)
		}
	}
}

func TestAServerThatLacksSomethingIsNotCreated(t *testing.T) {
	env, created := serveWeather(t)
	env["API_KEY"] = "not for a stranger's file to take"
	for line, want := range (texts{
		"import -":                            "API_KEY (a secret): From your account",
		"create w --from -":                   "UNITS (metric, imperial)",
		"create com.example/weather":          "runs via npm (or --via remote), and needs these as --input NAME=value",
		"import - --dry-run -o json":          `"name": "API_KEY"`,
		"import - --input hunter2":            "--input number 1 is neither",
		"import com.example/absent":           "404 Not Found; `pilotlight instance search` finds names",
		"import weather":                      "it is not a name like",
		"import my.dir/absent.json":           "no such file",
		"create w --from - --image a":         "takes no --image",
		"create w --from - --via remote -- a": "via remote, nothing runs here",
		"create w --input A=b -- npx":         "need --from",
		"search --registry example.com":       "must be like https://",
		"search --limit 0":                    "--limit must be from 1",
	}) {
		expect(t, run(t, env, weatherServer, strings.Fields("instance "+line)...), 1, want)
	}
	expect(t, run(t, env, `{"mcpServers": {}}`, "instance", "create", "w", "--from", "-"), 1, "it is no server.json")
	expect(t, run(t, env, `{"mcpServers": {}}`, "instance", "import", "-", "--via", "npm"), 1, "are for a server.json")
	if body := created.Load(); body != nil {
		t.Errorf("%s was sent", *body)
	}
}

func TestASearchFollowsPagesAndSaysWhatCanRun(t *testing.T) {
	const cursor = "a/b:1 &c"
	env := serve(t, func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if r.URL.Path != "/v0.1/servers" || query.Get("search") != "w&x" || query.Get("version") != "latest" {
			t.Errorf("%s was called", r.URL)
		}
		if query.Get("cursor") != cursor {
			fmt.Fprintf(w, `{"servers": [{"server": %s}, 7], "metadata": {"nextCursor": %q}}`, weatherServer, cursor)
			return
		}
		fmt.Fprint(w, `{"servers": [{"server": {"name": "a.b/gone", "status": "deleted"}},
			{"server": {"name": "a.b/dotnet", "packages": [{"registryType": "nuget", "identifier": "x"}]}}], "metadata": {}}`)
	})
	env["MCP_REGISTRY_URL"] += "/v0.1/"
	got := strings.Join(strings.Fields(run(t, env, "", "instance", "search", "w&x")), " ")
	expect(t, got, 0, "com.example/weather 1.0.0+b npm,remote Rain [2J and sun a.b/dotnet none note: 1 of")
	expect(t, run(t, env, "", "instance", "search", "w&x", "--limit=1"), 0, "the registry has more")

	var found []listing
	got = run(t, env, "", "instance", "search", "w&x SUN", "-o", "json")
	if err := json.NewDecoder(strings.NewReader(got[len("0: "):])).Decode(&found); err != nil || len(found) != 1 {
		t.Errorf("a second word found %s (%v)", got, err)
	}
}

func TestARegistryThatMisbehavesEndsInAnError(t *testing.T) {
	for answer, want := range (texts{
		"<html>":                    "is not an MCP registry's",
		"{}":                        "is not an MCP registry's",
		strings.Repeat(" ", 17<<20): "larger than 16 MiB",
	}) {
		env := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, answer) })
		expect(t, run(t, env, "", "instance", "search"), 1, want)
	}
	endless := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"servers": [], "metadata": {"nextCursor": "again"}}`)
	})
	expect(t, run(t, endless, "", "instance", "search"), 0, "the registry has more")
	impostor := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, weatherServer) })
	expect(t, run(t, impostor, "", "instance", "import", "com.example/other"), 1, "answered with another server")
}

func TestARegistrysTokenGoesToThatRegistryAlone(t *testing.T) {
	other := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("another registry got a credential")
		}
		w.WriteHeader(http.StatusUnauthorized)
	})["MCP_REGISTRY_URL"]
	env := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if got := r.Header.Get("Authorization"); got != "Bearer t" {
			t.Errorf("the registry got %q", got)
		}
		http.Redirect(w, r, other, http.StatusFound)
	})
	env["MCP_REGISTRY_TOKEN"] = "t\n"
	expect(t, run(t, env, "", "instance", "search"), 1, "302 Found")
	expect(t, run(t, env, "", "instance", "search", "--registry", other), 1, "401 Unauthorized")
}

func TestADryRunHasANoteForEachThingThatWillNotWork(t *testing.T) {
	got := run(t, nil, `{"mcpServers": {
		"bun": {"command": "bunx", "args": ["x"]},
		"local": {"url": "http://127.0.0.1:3845/mcp"},
		"memory": {"command": "npx", "args": ["x"], "env": {"FILE": "/Users/ada/memory.json"}},
		"picky": {"command": "npx", "args": ["x"], "allowedTools": ["delete"]}}}`, "instance", "import", "-", "--dry-run")
	for _, note := range []string{
		"bun: its pod has no bunx", "local: its url is on your machine",
		"memory: the variable FILE names a path", `picky: "allowedTools" is left out`,
	} {
		expect(t, got, 0, "note: "+note)
	}
}
