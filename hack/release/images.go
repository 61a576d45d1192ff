// Package release builds Pilotlight's own images, packs them with the CLI and the chart, and installs the chart on any cluster.
package release

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/agentarea/pilotlight/hack/command"
	"github.com/agentarea/pilotlight/hack/image"
	"github.com/agentarea/pilotlight/hack/step"
	"github.com/agentarea/pilotlight/hack/tools"
	"github.com/agentarea/pilotlight/internal/repositories"
)

// components lists the images of our programs. Each is ./cmd/<name> on a base, and is the chart's images.<name>.
var components = []struct {
	name string
	base func(Bases) image.Image
}{
	{"manager", Bases.Static},
	{"gateway", Bases.Static},
	{"webhook", Bases.Static},
	{"bridge", Bases.Scripting},
	{"activation", Bases.Static},
}

const (
	uid  = 65532
	home = "/home/pilotlight"
)

// parallelPushes is more than one because hashing and compressing a layer use only one core.
const parallelPushes = 3

// Bases makes base images from the directories of the tools of the same names.
// Nothing in them comes from this machine's own configuration.
type Bases struct{ Clients, Shell, Runtimes, Userland, Languages string }

// EnsureBases installs what the base images are made of.
func EnsureBases(ctx context.Context, steps *step.Reporter) (Bases, error) {
	var b Bases
	err := tools.EnsureAll(ctx, steps, map[*string]tools.Tool{
		&b.Clients:   tools.Clients,
		&b.Shell:     tools.Shell,
		&b.Runtimes:  tools.Runtimes,
		&b.Userland:  tools.Userland(runtime.GOARCH),
		&b.Languages: tools.Languages,
	})
	return b, err
}

// arm64 returns the same bases for arm64.
func (b Bases) arm64(ctx context.Context, steps *step.Reporter) (Bases, error) {
	err := tools.EnsureAll(ctx, steps, map[*string]tools.Tool{
		&b.Shell:     tools.ShellARM64(b.Shell),
		&b.Runtimes:  tools.RuntimesARM64(b.Runtimes),
		&b.Userland:  tools.Userland("arm64"),
		&b.Languages: tools.LanguagesARM64(b.Languages),
	})
	return b, err
}

// Static is the base for static programs: CA certificates, a user, its home and /tmp.
func (b Bases) Static() image.Image {
	return image.Image{User: image.NonRoot, Env: []string{"HOME=" + home}, Layers: []image.Layer{{
		b.certificates(),
		{Path: "/etc/passwd", Mode: 0o644, Content: "root:x:0:0::/root:/bin/sh\npilotlight:x:65532:65532::" + home + ":/bin/sh\n"},
		{Path: "/etc/group", Mode: 0o644, Content: "root:x:0:\npilotlight:x:65532:\n"},
		{Path: home, Mode: fs.ModeDir | 0o755, Owner: uid},
		{Path: "/tmp", Mode: fs.ModeDir | fs.ModeSticky | 0o777},
	}}}
}

// certificates is Mozilla's CA bundle, where Go and Debian's programs look for it.
func (b Bases) certificates() image.File {
	return image.File{Path: "/etc/ssl/certs/ca-certificates.crt", Source: filepath.Join(b.Clients, "ssl/cacert.pem")}
}

// WithShell is Static with libc, bash and busybox, and then the given layers.
func (b Bases) WithShell(layers ...image.Layer) image.Image {
	base := b.Static()
	base.Layers = append(append(base.Layers, b.ShellLayer()), layers...)
	return base
}

// ShellLayer is libc, bash and busybox.
func (b Bases) ShellLayer() image.Layer { return image.Layer{{Path: "/", Source: b.Shell}} }

// Scripting is WithShell with Node, npm, Python, pip and uv.
func (b Bases) Scripting() image.Image {
	base := b.WithShell(image.Layer{{Path: tools.RuntimesPrefix, Source: b.Runtimes}})
	base.Env = append(base.Env, "LANG=C.UTF-8")
	base.WorkingDir = home
	return base
}

// Programs maps each component to its executable.
type Programs map[string]string

// DownloadModules fetches what the checkout's programs import, so that a later Build need not wait for the network.
func DownloadModules(ctx context.Context, steps *step.Reporter, checkout string) error {
	return steps.Do("Download Go modules", func(log io.Writer) error {
		// `go mod download` would also fetch those of the tests.
		return command.Runner{Dir: checkout, Log: log}.Run(ctx, "go", "list", "-buildvcs=false", "-deps", "./cmd/...")
	})
}

// Build compiles the components of the checkout, for this machine.
func Build(ctx context.Context, steps *step.Reporter, checkout string) (Programs, error) {
	return build(ctx, steps, "Build Pilotlight", checkout, image.Target{})
}

func build(ctx context.Context, steps *step.Reporter, title, checkout string, target image.Target) (Programs, error) {
	programs := Programs{}
	return programs, steps.Do(title, func(log io.Writer) (err error) {
		for _, c := range components {
			if programs[c.name], err = target.Build(ctx, command.Runner{Dir: checkout, Log: log}, "./cmd/"+c.name); err != nil {
				return err
			}
		}
		return nil
	})
}

// images returns all but the bundled stores' images, by their keys in the chart's `images`.
func (p Programs) images(bases Bases) map[string]image.Image {
	specs := map[string]image.Image{"runtime": bases.Runtime(), "opensandbox": bases.OpenSandbox().WithProgram(p["activation"])}
	for _, c := range components {
		specs[c.name] = c.base(bases).WithProgram(p[c.name])
	}
	return specs
}

// Push pushes Pilotlight's images and those of the bundled stores named, and returns their references by digest.
func (p Programs) Push(ctx context.Context, steps *step.Reporter, bases Bases, registry image.Registry, stores ...string) (map[string]string, error) {
	if err := repositories.Check(registry.Host); err != nil {
		return nil, fmt.Errorf("registry %q %w", registry.Host, err)
	}
	specs := p.images(bases)
	for _, name := range stores {
		spec, err := bases.Store(ctx, steps, name)
		if err != nil {
			return nil, err
		}
		specs[name] = spec
	}
	references := map[string]string{}
	return references, steps.Do("Push images", func(io.Writer) error {
		var mu sync.Mutex // guards references
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallelPushes)
		for name, spec := range specs {
			group.Go(func() error {
				spec.Name = repositories.Image(registry.Host, name)
				pushed, err := registry.Push(ctx, spec)
				mu.Lock()
				defer mu.Unlock()
				references[name] = pushed.ByDigest
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return repositories.Explain(registry.Host, err)
		}
		return image.PruneLayers()
	})
}
