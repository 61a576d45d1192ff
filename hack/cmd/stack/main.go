// Command stack does the work of the Makefile's targets. docs/reference/local-stack.md describes them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/agentarea/pilotlight/hack/stack"
	"github.com/agentarea/pilotlight/internal/imagearchive"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL ", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	usage := errors.New("usage: stack up | cluster | lint | compiler | demo [flags] | dist [flags] | images [flags]")
	if len(args) == 0 {
		return usage
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	s, err := stack.Open(os.Stdout)
	if err != nil {
		return err
	}
	switch args[0] {
	case "up":
		return s.Up(ctx)
	case "cluster":
		return s.Cluster(ctx)
	case "lint":
		return s.Lint(ctx)
	case "compiler":
		return s.InstallCompiler(ctx)
	case "demo":
		return s.Demo(ctx, parseTarget(args[1:]))
	case "dist", "images":
		return release(ctx, s, args[0], args[1:])
	}
	return usage
}

func release(ctx context.Context, s *stack.Stack, target string, args []string) error {
	flags := flag.NewFlagSet(target, flag.ExitOnError)
	version := flags.String("version", "", "the release's version (default the chart's)")
	arch := flags.String("arch", "", "amd64 or arm64 (default both)")
	var registry imagearchive.Registry
	flags.StringVar(&registry.Address, "registry", "", "images: push here")
	flags.StringVar(&registry.PullFrom, "pull-from", "", "images: that registry as the cluster's nodes name it")
	_ = flags.Parse(args) // exits on error
	if target == "dist" {
		return s.Dist(ctx, *version, *arch)
	}
	return s.Images(ctx, *version, *arch, registry)
}

func parseTarget(args []string) (target stack.Target) {
	flags := flag.NewFlagSet("demo", flag.ExitOnError)
	flags.StringVar(&target.Kubeconfig, "kubeconfig", "", "use this existing Knative cluster instead of the local stack")
	flags.StringVar(&target.Registry, "registry", "", "push the images here, for that cluster to pull")
	flags.StringVar(&target.Namespace, "namespace", "", "install into this namespace (default pilotlight-demo)")
	flags.StringVar(&target.DatabaseURL, "database-url", "", "use this database instead of deploying one")
	flags.StringVar(&target.Values, "values", "", "a file of further chart values")
	_ = flags.Parse(args) // exits on error
	return target
}
