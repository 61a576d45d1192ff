// Command pilotlight is the operator's CLI. Under the name kn-pilotlight it is a plugin of kn.
package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/klog/v2"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/cli"
)

func main() {
	// client-go logs what it also returns.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first interrupt lets a command clean up. The second ends it.
	context.AfterFunc(ctx, stop)
	process := cli.Process{Args: os.Args, LookupEnv: os.LookupEnv, In: os.Stdin, Out: os.Stdout, Err: os.Stderr}
	os.Exit(cli.Run(ctx, process))
}
