package cli

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
)

const listedInstances = `{"instances": [
	{"id": "a", "name": "a", "type": "docker", "workspace_id": "w", "volume": {"path": "/data"}},
	{"id": "r", "name": "r", "type": "url", "workspace_id": "w"}]}`

// answering serves answers by "METHOD PATH". sent returns the requests other than GETs since it was last called.
func answering(t *testing.T, answers texts) (env texts, sent func() string) {
	var (
		mu       sync.Mutex
		requests []string
	)
	env = serve(t, func(w http.ResponseWriter, r *http.Request) {
		line := r.Method + " " + r.URL.Path
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		if r.Method != http.MethodGet {
			requests = append(requests, strings.TrimSpace(line+" "+string(body)))
		}
		switch answer, known := answers[line]; {
		case known:
			fmt.Fprint(w, answer)
		case line == "GET /instances":
			fmt.Fprint(w, listedInstances)
		default:
			fmt.Fprint(w, "{}")
		}
	})
	return env, func() string {
		mu.Lock()
		defer mu.Unlock()
		all := strings.Join(requests, ", ")
		requests = nil
		return all
	}
}

func TestAChangeSendsOnlyWhatItIsGiven(t *testing.T) {
	env, sent := answering(t, nil)
	for line, want := range (texts{
		"update a":                             `PATCH /instances/a {}`,
		"update a --memory 1Gi --stdio=false":  `PATCH /instances/a {"stdio":false,"resource_limits":{"memory":"1Gi"}}`,
		"update a -e A= --unset-env B,C":       `PATCH /instances/a {"env":{"A":"","B":null,"C":null}}`,
		"update a --secret A=b --volume :2Gi":  `PATCH /instances/a {"volume":{"size":"2Gi"},"env":{"A":{"secret_name":"b"}}}`,
		"update a --detach-volume --":          `PATCH /instances/a {"command":[],"volume":{}}`,
		"update a -- --port 1":                 `PATCH /instances/a {"command":["--port","1"]}`,
		"update r --secret A --unset-header B": `PATCH /instances/r {"headers":{"A":{"secret_name":"A"},"B":null}}`,
		"rollback a":                           `POST /instances/a/rollback {}`,
		"rollback a 3":                         `POST /instances/a/rollback {"version":3}`,
		"rollback a --to 3":                    `POST /instances/a/rollback {"version":3}`,
		"restart a":                            `POST /instances/a/restart {}`,
		"hibernate a":                          `POST /instances/a/hibernate`,
		"stop a r":                             `POST /instances/a/stop, POST /instances/r/stop`,
		"start a":                              `POST /instances/a/start`,
		"delete a":                             `DELETE /instances/a`,
		"delete a --purge":                     `DELETE /instances/a, DELETE /volumes/a`,
	}) {
		expect(t, run(t, env, "y\n", strings.Fields("instance "+line)...), 0, "NAME")
		if got := sent(); got != want {
			t.Errorf("%s sends %s, want %s", line, got, want)
		}
	}
	expect(t, run(t, env, "", "instance", "delete", "a"), 0, "pilotlight volume delete a --workspace w")
}

func TestAMistakenChangeSendsNothing(t *testing.T) {
	env, sent := answering(t, nil)
	for line, want := range (texts{
		"update a --image=":                      "--image is empty",
		"update a r":                             "put a new command after --",
		"update a -e A=1 --unset-env A":          "A is both set and unset",
		"update a --unset-env A=1":               "take a name, with no value",
		"update a -e A=1 --secret A":             "both a value and a --secret",
		"update a --volume /a --detach-volume":   "but not both",
		"update r --image x":                     "keeps the instance's type",
		"rollback a last":                        "must be a number",
		"create b --image x --volume data:/data": "unlike Docker's",
		"create b --volume /a --volume /b -- x":  "only once",
		"create b --image x --stdio --port 1":    "listens on no --port",
	}) {
		expect(t, run(t, env, "", strings.Fields("instance "+line)...), 1, want)
	}
	if got := sent(); got != "" {
		t.Errorf("it sent %s", got)
	}
}

func TestAFailedUpdateGivesTheCauseAndSaysWhatServes(t *testing.T) {
	env, _ := answering(t, texts{
		"PATCH /instances/a": `{"result": "starting", "version": 2,
			"instance": {"id": "a", "name": "a", "phase": "running", "version": 1, "update": {"version": 2}}}`,
		"GET /instances/a":         `{"id": "a", "name": "a", "phase": "running", "version": 1}`,
		"GET /instances/a/history": `{"versions": [{"version": 2, "state": "failed", "error": "exited with code 5"}]}`,
		"GET /instances/a/logs":    `{"stderr": "no such flag\n"}`,
	})
	got := run(t, env, "", "instance", "update", "a", "--image", "x")
	for _, part := range []string{"failed", "a wrote: no such flag", "exited with code 5", "version 1 still serves"} {
		expect(t, got, 1, part)
	}
}
