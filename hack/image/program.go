package image

import (
	"context"
	"path"
	"path/filepath"

	"github.com/agentarea/pilotlight/hack/cache"
	"github.com/agentarea/pilotlight/hack/command"
)

// WithProgram returns the image with one more layer, holding the given executable as
// /usr/local/bin/<its name>. That becomes the entrypoint, unless the image has one.
func (i Image) WithProgram(executable string) Image {
	installed := "/usr/local/bin/" + filepath.Base(executable)
	i.Layers = append(append([]Layer{}, i.Layers...), Layer{{Path: installed, Source: executable}})
	if i.Entrypoint == nil {
		i.Entrypoint = []string{installed}
	}
	return i
}

// PushGo builds a Go main package and pushes it on top of spec, as WithProgram describes.
// pkg is an import path, or relative to the working directory.
func (r Registry) PushGo(ctx context.Context, pkg string, spec Image) (Pushed, error) {
	executable, err := BuildGo(ctx, command.Runner{}, pkg)
	if err != nil {
		return Pushed{}, err
	}
	return r.Push(ctx, spec.WithProgram(executable))
}

// BuildGo builds a main package of this module for this machine, as Target.Build describes.
func BuildGo(ctx context.Context, run command.Runner, pkg string) (string, error) {
	return Target{}.Build(ctx, run, pkg)
}

// Target is what a program is built for. Its zero value is this machine, with no version.
type Target struct{ Arch, Version string }

// Build builds a static executable of a main package of this module, and returns its path.
// That path is the same each time, so the go command links only when the code changed.
func (t Target) Build(ctx context.Context, run command.Runner, pkg string) (string, error) {
	run.Env = append([]string{"CGO_ENABLED=0", "GOARCH=" + t.Arch}, run.Env...)
	output, err := run.Output(ctx, "go", "list", "-find", "-f", "{{.Module.Dir}}/.local/bin/{{.ImportPath}}", pkg)
	if err != nil {
		return "", err
	}
	executable := filepath.Join(output, t.Arch, path.Base(output))
	unlock, err := cache.Lock(executable)
	if err != nil {
		return "", err
	}
	defer unlock()
	flags := "-ldflags=-s -w"
	if t.Version != "" {
		flags += " -X github.com/agentarea/pilotlight/internal/program.Version=" + t.Version
	}
	// A version-control stamp would give every commit a new digest, and restart unchanged pods.
	// The tag leaves out gin's MessagePack, which no route uses and which is slow to compile.
	return executable, run.Run(ctx, "go", "build", "-buildvcs=false", "-tags=nomsgpack", flags, "-o", executable, pkg)
}
