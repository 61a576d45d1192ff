package config

import "slices"

// RouteGroups says which are open, of the routes that the Python API's older releases call with no credential.
type RouteGroups struct {
	// Instances is /instances, /containers and /monitoring.
	Instances bool
	// MCP is the gateway's /mcp.
	MCP bool
	// Executions is /sandbox/executions, /sandbox/execute and /sandbox/workflow.
	Executions bool
	// Files is /sandbox/files.
	Files bool
}

func allowUnauthenticatedSetting(target *bool) setting {
	return setting{
		names: names("ALLOW_UNAUTHENTICATED_CALLERS"), fallback: "false",
		doc:   "Opens every group that `UNAUTHENTICATED_ROUTES` can name.",
		parse: into(target, boolean),
	}
}

func unauthenticatedRoutesSetting(set func(RouteGroups)) setting {
	return setting{
		names: names("UNAUTHENTICATED_ROUTES"),
		doc: "The groups of routes that older callers may use with no credential: " +
			"`instances`, `mcp`, `executions` or `files`. With `instances` or `executions`, " +
			"whoever can reach the port can run code.",
		parse: func(value string) error {
			groups, err := list(oneOf("instances", "mcp", "executions", "files"))(value)
			set(RouteGroups{
				Instances:  slices.Contains(groups, "instances"),
				MCP:        slices.Contains(groups, "mcp"),
				Executions: slices.Contains(groups, "executions"),
				Files:      slices.Contains(groups, "files"),
			})
			return err
		},
	}
}
