// Command bridge serves a stdio MCP server as Streamable HTTP:
//
//	bridge -- COMMAND [ARG...]
//
// docs/reference/bridge.md is its manual. As `bridge install ORDER` it is the program of an
// install pod, which docs/reference/packages.md describes. As `bridge copy PATH` it is the
// init container that brings it to a stdio image.
package main

import (
	"fmt"
	"os"

	"github.com/agentarea/pilotlight/activation/bridge"
	"github.com/agentarea/pilotlight/activation/install"
	"github.com/agentarea/pilotlight/activation/process"
	"github.com/agentarea/pilotlight/internal/bridgewire"
)

func main() {
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "install":
		os.Exit(install.Main(args[1], os.Stderr))
	case len(args) == 2 && args[0] == bridgewire.CopyCommand:
		if err := process.CopySelf(args[1]); err != nil {
			fmt.Fprintln(os.Stderr, "cannot copy the bridge:", err)
			os.Exit(1)
		}
	default:
		os.Exit(bridge.Main(args, os.Environ(), os.Stderr))
	}
}
