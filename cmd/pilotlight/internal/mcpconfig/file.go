// Package mcpconfig reads the files in which desktop MCP clients keep their servers, and turns each
// entry into a spec. No error or note ever quotes a value, since any of them may be a secret.
// Creating the instances is left to its caller.
package mcpconfig

import (
	"errors"
	"fmt"
	"strings"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/jsonfile"
)

// maxServers is stated in docs/reference/limits.md.
const maxServers = 500

// Server is one entry of a file.
type Server struct {
	Name     string
	Line     int
	Disabled bool
	Spec     client.Spec
	// Notes say where the instance will differ from what a desktop client runs.
	Notes []string
	// Problem is why the entry cannot be imported. It names a line.
	Problem error
}

// Parse returns a file's servers, in order. lookupEnv fills in placeholders such as ${env:NAME}.
func Parse(root jsonfile.Node, lookupEnv func(string) (string, bool)) ([]Server, error) {
	entries, err := findServers(root)
	if err != nil {
		return nil, err
	}
	var servers []Server
	for _, entry := range entries {
		r := reader{Server: Server{Name: strings.TrimSpace(entry.Name), Line: entry.Line()}, lookupEnv: lookupEnv}
		r.Problem = r.read(entry)
		servers = append(servers, r.Server)
	}
	return servers, nil
}

// findServers knows "mcpServers", VS Code's "servers", and the same under "mcp" in its settings.json.
func findServers(root jsonfile.Node) ([]jsonfile.Node, error) {
	var (
		entries []jsonfile.Node
		found   bool
	)
	for _, path := range [][]string{{"mcpServers"}, {"servers"}, {"mcp", "servers"}} {
		section, err := root.Descend(path...)
		if err != nil {
			return nil, err
		}
		members, err := section.Members()
		if err != nil {
			return nil, err
		}
		entries, found = append(entries, members...), found || !section.Absent()
	}
	switch {
	case !found:
		return nil, errors.New(`has no "mcpServers" or "servers" at its top, nor the "packages" or "remotes" ` +
			`of a server.json; it should hold {"mcpServers": {"name": {"command": ...}}}`)
	case len(entries) > maxServers:
		return nil, fmt.Errorf("has %d servers; the limit is %d", len(entries), maxServers)
	}
	return entries, jsonfile.Distinct(entries)
}
