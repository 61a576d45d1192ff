// Command client stands in for a desktop MCP client in docs/tutorial-team.md. It connects to the one server in a
// configuration file, and lists its tools or calls one.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 && len(os.Args) != 4 {
		log.Fatal("usage: client CONFIG_FILE [TOOL JSON_ARGUMENTS]")
	}
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func run(configFile string, args []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	s, err := readServer(configFile)
	if err != nil {
		return err
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "tutorial", Version: "1"}, nil)
	transport := &mcp.StreamableClientTransport{Endpoint: s.URL, HTTPClient: &http.Client{Transport: s}}
	session, err := client.Connect(ctx, transport, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	if len(args) == 0 {
		return listTools(ctx, session)
	}
	return callTool(ctx, session, args[0], args[1])
}

// server is an entry of mcpServers.
type server struct {
	URL     string
	Headers map[string]string
}

func readServer(configFile string) (server, error) {
	content, err := os.ReadFile(configFile)
	if err != nil {
		return server{}, err
	}
	var config struct{ MCPServers map[string]server }
	if err := json.Unmarshal(content, &config); err != nil {
		return server{}, fmt.Errorf("%s: %w", configFile, err)
	}
	servers := slices.Collect(maps.Values(config.MCPServers))
	if len(servers) != 1 {
		return server{}, fmt.Errorf("%s: mcpServers must have one entry, and has %d", configFile, len(servers))
	}
	return servers[0], nil
}

// RoundTrip adds the entry's headers to a request, with variables such as ${PILOTLIGHT_KEY} filled in.
func (s server) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	for name, value := range s.Headers {
		request.Header.Set(name, os.ExpandEnv(value))
	}
	return http.DefaultTransport.RoundTrip(request)
}

// listTools asks again while Pilotlight says that the list is incomplete, as it is just after a server's first start.
func listTools(ctx context.Context, session *mcp.ClientSession) error {
	for {
		list, err := session.ListTools(ctx, nil)
		if err != nil {
			return err
		}
		if problems := list.Meta["pilotlight/problems"]; problems != nil {
			log.Println("waiting for", problems)
			time.Sleep(time.Second)
			continue
		}
		for _, tool := range list.Tools {
			fmt.Println(tool.Name)
		}
		return nil
	}
}

func callTool(ctx context.Context, session *mcp.ClientSession, name, arguments string) error {
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: json.RawMessage(arguments)})
	if err != nil {
		return err
	}
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			fmt.Println(text.Text)
		}
	}
	if result.IsError {
		return fmt.Errorf("%s reported an error", name)
	}
	return nil
}
