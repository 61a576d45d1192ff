//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// serveKeyTool returns the address of a remote server, whose tool "key" returns the header X-Api-Key.
func serveKeyTool(t *testing.T) string {
	server := mcp.NewServer(&mcp.Implementation{Name: "remote", Version: "1"}, nil)
	key := func(_ context.Context, r *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		text := &mcp.TextContent{Text: r.Extra.Header.Get("X-Api-Key")}
		return &mcp.CallToolResult{Content: []mcp.Content{text}}, nil, nil
	}
	mcp.AddTool(server, &mcp.Tool{Name: "key"}, key)
	return stack.ServeToTenants(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)) + "/mcp"
}

func TestADesktopFileImportsAsItIsAndAllItsServersAnswer(t *testing.T) {
	t.Parallel()
	o, workspace := withVariables(t), ownWorkspace(t)
	o.write("mcp.json", fmt.Sprintf(`{"mcpServers": {
  "package": {"command": "npx", "args": ["-y", "--registry", %q, "greeter"]},
  "image": {"command": "docker", "args": ["run", "-i", "--rm", "-v", "data:/data", %q]},
  "remote": {"type": "http", "url": %q, "headers": {"X-Api-Key": "k-1"}}
}}`, stack.ServeIndex(t).URL, stack.StdioImage(t)["image"], serveKeyTool(t)))
	var results []struct{ Name, Result, Volume string }
	o.decode(&results, "instance", "import", "mcp.json", workspace)
	equal(t, "the results", fmt.Sprint(results), "[{package created } {image created /data} {remote created }]")

	call := func(args ...string) string { return o.run(append([]string{"instance", "call", workspace}, args...)...) }
	equal(t, "the package's answer", call("package", "echo", "text=hi"), "hi\n")
	equal(t, "the remote's answer", call("remote", "key"), "k-1\n")
	call("image", "write", "path=/data/note", "text=kept")
	equal(t, "the image's file", call("image", "read", "path=/data/note"), "kept\n")
	contains(t, "the volumes", o.run("volume", "list", workspace), "image")

	o.write("mcp.json", `{"mcpServers": {"remote": {"url": "https://mcp.example/mcp"}}}`)
	_, stderr := o.expect(0, "instance", "import", "mcp.json", workspace)
	contains(t, "what a second import drops", stderr, "X-Api-Key")
}

func TestAServerFromARegistryIsFoundAskedAboutAndRun(t *testing.T) {
	t.Parallel()
	const secret = "hunter2-as-input"
	token := object{"token": object{"isRequired": true, "isSecret": true}}
	entry := object{"server": object{
		"name": "com.example/forge", "version": "1.0.0",
		"packages": []object{{
			"registryType": "oci", "identifier": stack.StdioImage(t)["image"], "transport": object{"type": "stdio"},
			"runtimeArguments": []object{{"type": "named", "name": "-e", "value": "KEY={token}", "variables": token}},
		}},
		"remotes": []object{{
			"type": "streamable-http", "url": serveKeyTool(t),
			"headers": []object{{"name": "X-Api-Key", "value": "Bearer {token}", "variables": token}},
		}},
	}}
	routes := http.NewServeMux()
	for path, answer := range map[string]any{
		"/v0.1/servers": object{"servers": []object{entry}},
		"/v0.1/servers/com.example%2Fforge/versions/latest": entry,
	} {
		routes.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			_ = json.NewEncoder(w).Encode(answer) // It fails only if the CLI hung up.
		})
	}
	registry := httptest.NewServer(routes)
	t.Cleanup(registry.Close)
	o, workspace := withVariables(t), ownWorkspace(t)
	o.env = append(o.env, "MCP_REGISTRY_URL="+registry.URL, "TOKEN="+secret)

	contains(t, "the search", o.run("instance", "search", "forge"), "oci,remote")
	_, stderr := o.expect(1, "instance", "import", "com.example/forge", workspace)
	contains(t, "what it needs", stderr, "token (a secret)")
	stdout, stderr := o.expect(0, "instance", "import", "com.example/forge", workspace, "--input=TOKEN")
	lacks(t, "the output", stdout+stderr, secret)
	equal(t, "the image's variable", o.run("instance", "call", workspace, "forge", "env", "text=KEY"), secret+"\n")

	o.run("instance", "create", "hosted", workspace, "--from=com.example/forge", "--via=remote", "--input=TOKEN")
	equal(t, "the remote's header", o.run("instance", "call", workspace, "hosted", "key"), "Bearer "+secret+"\n")
}
