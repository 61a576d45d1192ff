package tools

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentarea/pilotlight/hack/command"
)

// Programs that neither Debian nor conda-forge has in a usable version. Each is in bin.
var (
	// Containerd is version 2, the first with both user namespaces and NRI.
	Containerd = source{
		modules: []string{"github.com/containerd/containerd/v2 v2.1.4"},
		tags:    "no_btrfs,no_devmapper,no_zfs,no_aufs",
		packages: []string{
			"github.com/containerd/containerd/v2/cmd/containerd",
			"github.com/containerd/containerd/v2/cmd/containerd-shim-runc-v2",
		},
		ourVersions: true,
	}.tool("containerd", "Build containerd")

	// Knative has Serving's programs, and its manifests under config/{serving,networking,caching}.
	// It also has the enforcer of NetworkPolicies, whose program is bin/cmd.
	Knative = source{
		modules: []string{"knative.dev/serving v0.48.2", "sigs.k8s.io/kube-network-policies v0.8.0"},
		packages: []string{
			"knative.dev/serving/cmd/activator",
			"knative.dev/serving/cmd/autoscaler",
			"knative.dev/serving/cmd/controller",
			"knative.dev/serving/cmd/queue",
			"knative.dev/serving/cmd/webhook",
			"sigs.k8s.io/kube-network-policies/cmd",
		},
		configs:     []string{"knative.dev/serving", "knative.dev/networking", "knative.dev/caching"},
		ourVersions: true,
		// Most of client-go imports this module, so a version newer than ours would compile it all a second time.
		excluded: []string{"github.com/go-openapi/swag v0.23.1"},
		// Knative panics at its start if OpenTelemetry's SDK has another schema version than Knative was released with.
		pinned: []string{
			"go.opentelemetry.io/otel v1.39.0",
			"go.opentelemetry.io/otel/metric v1.39.0",
			"go.opentelemetry.io/otel/sdk v1.39.0",
			"go.opentelemetry.io/otel/sdk/metric v1.39.0",
			"go.opentelemetry.io/otel/trace v1.39.0",
		},
	}.tool("knative", "Build Knative and the enforcer")

	// LocalPath is the provisioner of the local cluster's volumes.
	LocalPath = source{
		modules:     []string{"github.com/rancher/local-path-provisioner v0.0.37"},
		packages:    []string{"github.com/rancher/local-path-provisioner"},
		ourVersions: true,
	}.tool("local-path", "Build the volume provisioner")

	// APIDiff compares two versions of a module's exported names.
	APIDiff = source{
		modules:  []string{"golang.org/x/exp v0.0.0-20261121134650-e1094eeca1b5"},
		packages: []string{"golang.org/x/exp/cmd/apidiff"},
	}.tool("apidiff", "Build apidiff")
)

// source is a build of other modules' programs. It happens in a module of its own, so that their
// dependencies stay out of ours.
type source struct {
	modules  []string // as lines of go.mod
	tags     string
	packages []string
	configs  []string // modules whose config directory is kept
	// ourVersions starts from a copy of Pilotlight's go.mod. Go's build cache then serves client-go, gRPC and
	// the other common libraries to every program, where another version of any of them would be compiled anew.
	ourVersions bool
	pinned      []string // modules, as lines of go.mod, that keep this version whatever ours is
	excluded    []string // versions, as lines of go.mod, that must not take the place of ours
}

func (s source) tool(name, title string) Tool {
	inputs := slices.Concat(s.modules, s.packages, s.configs, []string{s.tags}, s.pinned, s.excluded)
	if s.ourVersions {
		inputs = append(inputs, "our versions")
	}
	return Tool{name: name, title: title, inputs: inputs, fill: s.build}
}

func (s source) build(ctx context.Context, run command.Runner, dir string) error {
	if err := s.writeModule(ctx, run, dir); err != nil {
		return err
	}
	run.Dir = dir
	// Builds share Go's cache only if they have the same flags, so the Makefile's are kept.
	flags := os.Getenv("GOFLAGS") + " -mod=mod -buildvcs=false -trimpath"
	run.Env = []string{"CGO_ENABLED=0", "GOWORK=off", "GOFLAGS=" + flags}
	build := []string{"build", "-ldflags=-s -w", "-tags=" + s.tags, "-o", "bin/"}
	if err := run.Run(ctx, "go", append(build, s.packages...)...); err != nil {
		return err
	}
	for _, module := range s.configs {
		moduleDir, err := run.Output(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module)
		if err != nil {
			return err
		}
		config := os.DirFS(filepath.Join(moduleDir, "config"))
		if err := os.CopyFS(filepath.Join(dir, "config", filepath.Base(module)), config); err != nil {
			return err
		}
	}
	return nil
}

// writeModule makes dir the module in which the programs are built.
func (s source) writeModule(ctx context.Context, run command.Runner, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	goMod := []byte("module build\ngo 1.26\n")
	if s.ourVersions {
		ours, err := run.Output(ctx, "go", "env", "GOMOD")
		if err != nil {
			return err
		}
		if goMod, err = os.ReadFile(ours); err != nil {
			return err
		}
		// Our checksums spare a request to the checksum database for each module.
		if err := run.Run(ctx, "cp", filepath.Join(filepath.Dir(ours), "go.sum"), dir); err != nil {
			return err
		}
	}
	lines := []string{string(goMod)}
	for _, module := range s.modules {
		lines = append(lines, "require "+module)
	}
	for _, module := range s.excluded {
		lines = append(lines, "exclude "+module)
	}
	for _, module := range s.pinned {
		path, _, _ := strings.Cut(module, " ")
		lines = append(lines, "replace "+path+" => "+module)
	}
	return os.WriteFile(filepath.Join(dir, "go.mod"), []byte(strings.Join(lines, "\n")+"\n"), 0o644)
}
