// Command activation is the first process of a sandbox pod:
//
//	activation serve
//	activation install PATH
//
// docs/reference/activation.md is its manual.
package main

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/agentarea/pilotlight/activation/server"
	"github.com/agentarea/pilotlight/activation/supervisor"
	"github.com/agentarea/pilotlight/internal/program"
)

func main() {
	args := os.Args[1:]
	if len(args) == 1 && args[0] == supervisor.Subcommand {
		supervisor.Main(nil)
		return
	}
	program.Main("activation", func(ctx context.Context) error {
		switch {
		case len(args) == 1 && args[0] == "serve":
			return server.Serve(ctx, os.Environ(), slog.New(slog.NewJSONHandler(os.Stderr, nil)))
		case len(args) == 2 && args[0] == "install":
			return server.Install(args[1])
		}
		return errors.New("usage: activation serve | activation install PATH")
	})
}
