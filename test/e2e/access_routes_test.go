//go:build e2e

package e2e

import (
	"archive/tar"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/agentarea/pilotlight/test/harness"
)

// need is the least that a request takes.
type need int

const (
	ignoresCredentials need = iota // Even a revoked key passes.
	noCredential
	aViewer
	aUser
	anAdmin
	theOperator
	impossible // Every caller gets 401.
)

// accessRow is one request to a route, whose own path is the default.
// Words in capitals stand for the things of the test's workspace.
type accessRow struct {
	route string
	needs need
	// status is that of a caller who has what it needs. With 0 it is any below 300.
	status int
	path   string
	body   string
}

const (
	inWorkspace = "?workspace_id=WORKSPACE"
	inTask      = inWorkspace + "&task_id=t"
	ofTask      = `{"workspace_id": "WORKSPACE", "task_id": "t", `
	newRemote   = `{"workspace_id": "WORKSPACE", "name": "made", "type": "url", "url": "ADDRESS"}`
	callPing    = `{"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "%s", "arguments": {}}}`
)

// accessRows states the roles afresh, so that a wrong row in the manager's own table fails. They run in this order.
func accessRows() []accessRow {
	var archive strings.Builder
	files := tar.NewWriter(&archive)
	_ = files.WriteHeader(&tar.Header{Name: "empty", Mode: 0o644}) // A builder takes every write.
	_ = files.Close()
	upload := fmt.Sprintf("&path=CALLER&size=1&mode=600&sha256=%x", sha256.Sum256([]byte("x")))

	rows := []accessRow{
		{"GET /livez", ignoresCredentials, 200, "", ""},
		{"GET /.well-known/oauth-protected-resource", ignoresCredentials, 200, "", ""},
		{"GET /.well-known/oauth-protected-resource/{path}", ignoresCredentials, 200,
			"/.well-known/oauth-protected-resource/mcp/any/mcp", ""},
		{"GET /health", noCredential, 200, "", ""},
		{"GET /readyz", noCredential, 200, "", ""},
		{"GET /openapi.yaml", noCredential, 200, "", ""},
		{"GET /runtime/manifest", noCredential, 200, "", ""},
		{"GET /whoami", aViewer, 200, "", ""},

		{"GET /installation", theOperator, 0, "", ""},
		{"GET /health/stores", theOperator, 0, "", ""},
		{"GET /monitoring/status", theOperator, 0, "", ""},
		{"GET /monitoring/health-summary", theOperator, 0, "", ""},
		{"GET /containers", theOperator, 0, "", ""},
		{"GET /containers/health", theOperator, 0, "", ""},
		{"GET /containers/{service}", theOperator, 0, "/containers/REMOTE", ""},
		{"GET /containers/{service}/health", theOperator, 0, "/containers/REMOTE/health", ""},
		{"POST /containers/validate", theOperator, 0, "", newRemote},
		{"POST /packages/import", theOperator, 0, "", `{"instance_id": "REMOTE"}`},
		{"POST /sandbox/execute", theOperator, 0, "", `{"script_name": "a.sh", "script_content": "true"}`},
		{"DELETE /sandbox/workflow/{id}", theOperator, 0, "/sandbox/workflow/WORKSPACE", ""},
		{"DELETE /workspaces/{id}", theOperator, 0, "/workspaces/WORKSPACE", ""},

		{"GET /instances", aViewer, 200, "", ""},
		{"GET /instances/reservation", aViewer, 200, "", ""},
		{"GET /instances/health", aViewer, 200, "", ""},
		{"GET /instances/health", aViewer, 200, "/instances/health?instance_id=REMOTE", ""},
		{"GET /instances/{id}", aViewer, 200, "/instances/REMOTE", ""},
		{"GET /instances/{id}/health", aViewer, 200, "/instances/REMOTE/health", ""},
		{"POST /instances/{id}/health", aViewer, 200, "/instances/REMOTE/health", ""},
		{"GET /instances/{id}/health/detailed", aViewer, 200, "/instances/REMOTE/health/detailed", ""},
		{"GET /instances/{id}/history", aViewer, 200, "/instances/REMOTE/history", ""},
		{"GET /instances/{id}/logs", aViewer, 200, "/instances/REMOTE/logs", ""},
		{"GET /instances/{id}/spec", aViewer, 200, "/instances/REMOTE/spec", ""},
		{"GET /instances/{id}/tools", aViewer, 200, "/instances/REMOTE/tools", ""},

		{"POST /instances/validate", anAdmin, 200, "", newRemote},
		{"POST /instances", anAdmin, 201, "", newRemote},
		{"PUT /instances/{id}", anAdmin, 200, "/instances/SPARE", `{"url": "ADDRESS/put"}`},
		{"PATCH /instances/{id}", anAdmin, 200, "/instances/SPARE", `{"url": "ADDRESS/patched"}`},
		{"POST /instances/{id}/rollback", anAdmin, 200, "/instances/SPARE/rollback", `{"version": 1}`},
		{"POST /instances/{id}/restart", anAdmin, 409, "/instances/SPARE/restart", ""}, // It has no pod.
		{"POST /instances/{id}/rotate-token", anAdmin, 200, "/instances/SPARE/rotate-token", ""},
		{"POST /instances/{id}/stop", anAdmin, 200, "/instances/SPARE/stop", ""},
		{"POST /instances/{id}/start", anAdmin, 200, "/instances/SPARE/start", ""},
		{"POST /instances/{id}/hibernate", anAdmin, 409, "/instances/SPARE/hibernate", ""}, // It has no workload.
		{"DELETE /mcp/{name}", anAdmin, 204, "/mcp/SPARE", ""},
		{"DELETE /instances/{id}", anAdmin, 200, "/instances/SPARE", ""},

		{"GET /volumes", aViewer, 200, "", ""},
		{"GET /volumes", aViewer, 200, "/volumes" + inWorkspace, ""},
		{"DELETE /volumes/{id}", anAdmin, 404, "/volumes/REMOTE" + inWorkspace, ""}, // It has none.
		{"PUT /secrets/{name}", anAdmin, 200, "/secrets/made" + inWorkspace, `{"value": "CREDENTIAL"}`},
		{"GET /secrets", anAdmin, 200, "", ""},
		{"GET /secrets", anAdmin, 200, "/secrets" + inWorkspace, ""},
		{"DELETE /secrets/{name}", anAdmin, 200, "/secrets/made" + inWorkspace, ""},
		{"POST /keys", anAdmin, 201, "", `{"workspace_id": "WORKSPACE", "name": "made"}`},
		{"GET /keys", anAdmin, 200, "", ""},
		{"GET /keys", anAdmin, 200, "/keys" + inWorkspace, ""},
		{"DELETE /keys/{name}", anAdmin, 200, "/keys/made" + inWorkspace, ""},

		{"POST /sandbox/executions", aUser, 202, "", ofTask + `"command": {"command_body": "true"}}`},
		{"GET /sandbox/executions/{id}", aViewer, 200, "/sandbox/executions/EXECUTION", ""},
		{"GET /sandbox/executions/{id}/stream", aViewer, 200, "/sandbox/executions/EXECUTION/stream", ""},
		{"DELETE /sandbox/executions/{id}", aUser, 409, "/sandbox/executions/EXECUTION", ""}, // It has ended.
		{"PUT /sandbox/files", aUser, 200, "", ofTask + `"path": "CALLER", "content_base64": ""}`},
		{"GET /sandbox/files", aUser, 200, "/sandbox/files" + inTask + "&list=", ""},
		{"PUT /sandbox/file-content", aUser, 200, "/sandbox/file-content" + inTask + upload, "x"},
		{"GET /sandbox/file-content", aUser, 200, "/sandbox/file-content" + inTask + "&path=note", ""},
		{"POST /sandbox/artifacts", aUser, 201, "", ofTask + `"path": "note"}`},
		{"GET /sandbox/artifacts", aViewer, 200, "/sandbox/artifacts" + inTask, ""},
		{"GET /sandbox/artifacts/{id}", aViewer, 200, "/sandbox/artifacts/ARTIFACT" + inTask, ""},
		{"GET /sandbox/stored/files", aViewer, 200, "/sandbox/stored/files" + inTask, ""},
		{"GET /sandbox/stored/content", aViewer, 200, "/sandbox/stored/content" + inTask + "&path=note", ""},
		{"GET /sandbox/stored/archive", aViewer, 200, "/sandbox/stored/archive" + inTask, ""},
		{"PUT /sandbox/stored/archive", aUser, 200, "/sandbox/stored/archive" + inTask, archive.String()},
		{"DELETE /sandbox/stored/files", aUser, 204, "/sandbox/stored/files" + inTask + "&path=CALLER", ""},
		{"GET /sandbox/sessions", aViewer, 200, "/sandbox/sessions?all=true", ""},
		{"GET /sandbox/sessions", aViewer, 200, "/sandbox/sessions" + inWorkspace, ""},
		{"GET /sandbox/shell", aUser, 426, "/sandbox/shell" + inTask, ""}, // It asks for no WebSocket.
		{"GET /sandbox/port", aUser, 426, "/sandbox/port" + inTask + "&port=80", ""},
		{"DELETE /sandbox/task/{id}", aUser, 204, "/sandbox/task/t" + inWorkspace + "&force=true", ""},

		// A timeout of 0 is refused once the caller has passed, so that these start no pod.
		{"POST /e2b/sandboxes", aUser, 400, "", `{"timeout": 0}`},
		{"POST /e2b/v2/sandboxes", aUser, 400, "/e2b/v2/sandboxes" + inWorkspace, `{"timeout": 0}`},
		{"GET /e2b/sandboxes", aViewer, 200, "", ""},
		{"GET /e2b/v2/sandboxes", aViewer, 200, "", ""},
		{"GET /e2b/v2/sandboxes", aViewer, 200, "/e2b/v2/sandboxes" + inWorkspace, ""},
		{"GET /e2b/sandboxes/{id}", aViewer, 200, "/e2b/sandboxes/LIVE", ""},
		{"GET /e2b/sandboxes/{id}/metrics", aViewer, 200, "/e2b/sandboxes/LIVE/metrics", ""},
		{"POST /e2b/sandboxes/{id}/connect", aUser, 200, "/e2b/sandboxes/LIVE/connect", ""},
		{"POST /e2b/v2/sandboxes/{id}/connect", aUser, 200, "/e2b/v2/sandboxes/LIVE/connect", ""},
		{"POST /e2b/sandboxes/{id}/resume", aUser, 409, "/e2b/sandboxes/LIVE/resume", ""}, // It runs.
		{"POST /e2b/sandboxes/{id}/timeout", aUser, 204, "/e2b/sandboxes/LIVE/timeout", `{"timeout": 600}`},
		{"POST /e2b/sandboxes/{id}/pause", aUser, 400, "/e2b/sandboxes/LIVE/pause", `{"memory": 0}`},
		{"DELETE /e2b/sandboxes/{id}", aUser, 204, "/e2b/sandboxes/LIVE", ""},

		{"GET /usage", aViewer, 200, "/usage?group_by=key", ""},
		{"GET /usage", aViewer, 200, "/usage" + inWorkspace, ""},
	}
	for _, endpoint := range []struct {
		route, path, tool string
		connect, call     need
	}{
		{"/mcp/{id}/mcp", "/mcp/REMOTE/mcp", "ping", aViewer, aUser},
		{"/mcp/{name}", "/mcp/SLUG", "ping", aViewer, aUser},
		{"/workspaces/{id}/mcp", "/workspaces/WORKSPACE/mcp", "remote__ping", aViewer, aUser},
		// The token lets in whoever shows nothing else. A key beside it decides.
		{"/mcp/{id}/t/{token}/mcp", "TOKENPATH", "ping", aViewer, aUser},
		{"/mcp/{id}/t/{token}/mcp", "/mcp/REMOTE/t/wrong/mcp", "ping", impossible, impossible},
	} {
		rows = append(rows,
			accessRow{"POST " + endpoint.route, endpoint.connect, 200, endpoint.path, harness.Initialize},
			accessRow{"POST " + endpoint.route, endpoint.call, 200, endpoint.path, fmt.Sprintf(callPing, endpoint.tool)},
			accessRow{"GET " + endpoint.route, endpoint.connect, 200, endpoint.path, ""},
			accessRow{"DELETE " + endpoint.route, endpoint.connect, 0, endpoint.path, ""})
	}
	return rows
}
