package stack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/agentarea/pilotlight/hack/cache"
	"github.com/agentarea/pilotlight/hack/command"
	"github.com/agentarea/pilotlight/hack/image"
	"github.com/agentarea/pilotlight/hack/kube"
	"github.com/agentarea/pilotlight/hack/node"
	"github.com/agentarea/pilotlight/hack/npmmirror"
	"github.com/agentarea/pilotlight/hack/release"
	"github.com/agentarea/pilotlight/hack/serving"
	"github.com/agentarea/pilotlight/hack/storage"
	"github.com/agentarea/pilotlight/hack/tools"
)

const npmMirrorURL = "http://" + node.NPMMirror

// cluster is the running local cluster, with Knative.
type cluster struct {
	node     *node.Node
	kube     kube.Client
	registry image.Registry
	secrets  release.Secrets

	// The directories of the tools.
	bases       release.Bases
	nodeTools   node.Tools
	provisioner string
}

// Cluster brings up everything but Pilotlight.
func (s *Stack) Cluster(ctx context.Context) error {
	if err := s.claim(ctx); err != nil {
		return err
	}
	c, err := s.startCluster(ctx, make(chan struct{}))
	if err != nil {
		return err
	}
	if err := s.installAddOns(ctx, c); err != nil {
		return err
	}
	fmt.Fprintln(s.out, "The cluster is up. To use it: source .local/env")
	return nil
}

// claim fails early if this checkout cannot have the machine's one stack.
func (s *Stack) claim(ctx context.Context) error {
	if os.Geteuid() != 0 {
		return node.ErrNotRoot
	}
	n, err := node.Find()
	switch {
	case errors.Is(err, node.ErrNotRunning):
		return nil
	case err != nil:
		return err
	case n.Abandoned():
		fmt.Fprintf(s.out, "Removing the stack of %s, whose files are gone.\n", n.Layout.Checkout())
		return node.Down(ctx, s.layout, io.Discard)
	}
	return n.BelongsTo(s.layout)
}

// installTools downloads what can be downloaded while it compiles the rest.
//
// Two builds at once would each compile the libraries that they share. So Knative, which has most of them, is built
// first, and the other builds then find them in Go's build cache. knativeBuilt is closed when those may begin.
func (s *Stack) installTools(ctx context.Context, c *cluster, knativeBuilt chan<- struct{}) error {
	dirs := &c.nodeTools
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return tools.Network.Ensure(ctx, s.steps) })
	group.Go(func() (err error) {
		c.bases, err = release.EnsureBases(ctx, s.steps)
		return err
	})
	group.Go(func() error {
		return tools.EnsureAll(ctx, s.steps, map[*string]tools.Tool{
			&dirs.Servers: tools.Servers, &dirs.Packages: tools.NodePackages,
			&dirs.Postgres: tools.Postgres, &dirs.SeaweedFS: tools.SeaweedFS,
		})
	})
	group.Go(func() (err error) {
		if dirs.Knative, err = tools.Knative.Ensure(ctx, s.steps); err != nil {
			return err
		}
		close(knativeBuilt)
		return tools.EnsureAll(ctx, s.steps, map[*string]tools.Tool{
			&dirs.Containerd: tools.Containerd, &c.provisioner: tools.LocalPath,
		})
	})
	return group.Wait()
}

// startCluster returns once Kubernetes and the registry serve.
func (s *Stack) startCluster(ctx context.Context, knativeBuilt chan<- struct{}) (*cluster, error) {
	c := &cluster{registry: image.Registry{Host: node.HostRegistry, Cluster: node.Registry}}
	if err := s.installTools(ctx, c, knativeBuilt); err != nil {
		return nil, err
	}
	c.kube = kube.Client{Bin: filepath.Join(c.bases.Clients, "bin"), Kubeconfig: s.layout.Kubeconfig()}

	return c, s.steps.Do("Start Kubernetes", func(log io.Writer) (err error) {
		if c.node, err = s.ensureNode(ctx, log, c.nodeTools, c.bases); err != nil {
			return err
		}
		if err := c.node.Resume(ctx); err != nil {
			return err
		}
		if _, err := c.registry.Push(ctx, image.Image{
			Name: node.PauseImage, User: image.NonRoot, Layers: []image.Layer{c.bases.ShellLayer()},
			Entrypoint: []string{"sleep", "2147483647"},
		}); err != nil {
			return err
		}
		if err := s.linkNode(c.bases.Runtimes); err != nil {
			return err
		}
		return s.writeEnv(c)
	})
}

// installAddOns installs the volume provisioner and Knative.
func (s *Stack) installAddOns(ctx context.Context, c *cluster) error {
	if err := s.steps.Do("Install the volume provisioner", func(log io.Writer) error {
		installation := storage.Installation{Provisioner: c.provisioner, Shell: c.bases.ShellLayer(), Registry: c.registry}
		return installation.Install(ctx, c.kube.Logging(log))
	}); err != nil {
		return err
	}
	return s.steps.Do("Install Knative", func(log io.Writer) error {
		return serving.Installation{
			Knative:  c.nodeTools.Knative,
			Traefik:  filepath.Join(c.nodeTools.Servers, "bin/traefik"),
			Libc:     c.bases.ShellLayer(),
			Registry: c.registry,
			WorkDir:  filepath.Join(s.layout.State(), "knative"),
		}.Install(ctx, c.kube.Logging(log))
	})
}

// ensureNode returns the running node, starting one if there is none.
func (s *Stack) ensureNode(ctx context.Context, log io.Writer, dirs node.Tools, bases release.Bases) (*node.Node, error) {
	run := command.Runner{Dir: s.layout.Checkout(), Log: log}
	program, err := image.BuildGo(ctx, run, "./hack/cmd/node")
	if err != nil {
		return nil, err
	}
	code, err := os.ReadFile(program)
	if err != nil {
		return nil, err
	}
	config := node.Config{Layout: s.layout, Tools: dirs, Build: cache.Key(string(code), fmt.Sprint(dirs))}

	n, err := node.Find()
	if errors.Is(err, node.ErrNotRunning) {
		if config.NPM, err = npmUpstream(ctx, bases.Runtimes); err != nil {
			return nil, err
		}
		return node.Start(ctx, program, config)
	} else if err != nil {
		return nil, err
	}
	// Replacing it would lose the cluster's data, which is not for `make up` to decide.
	if n.Build != config.Build {
		fmt.Fprintln(s.out, "note  The node's own code has changed since it started; `make down up` applies that.")
	}
	return n, n.BelongsTo(s.layout)
}

// npmUpstream asks the host's npm for its registry, or the bridge image's npm if the host has none.
func npmUpstream(ctx context.Context, runtimes string) (npmmirror.Upstream, error) {
	npm := []string{"npm"}
	if _, err := exec.LookPath("npm"); err != nil {
		npm = []string{filepath.Join(runtimes, "bin/node"), filepath.Join(runtimes, "bin/npm")}
	}
	var upstream npmmirror.Upstream
	for key, field := range map[string]*string{"registry": &upstream.URL, "cafile": &upstream.CAFile} {
		value, err := command.Runner{}.Output(ctx, npm[0], append(npm[1:], "config", "get", key)...)
		if err != nil {
			return upstream, err
		}
		if value != "null" && value != "undefined" {
			*field = value
		}
	}
	return upstream, nil
}
