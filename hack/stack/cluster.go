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
	bases    release.Bases
	secrets  release.Secrets
}

// Cluster brings up everything but Pilotlight.
func (s *Stack) Cluster(ctx context.Context) error {
	if err := s.claim(ctx); err != nil {
		return err
	}
	if _, err := s.cluster(ctx); err != nil {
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

func (s *Stack) cluster(ctx context.Context) (*cluster, error) {
	c := &cluster{registry: image.Registry{Host: node.HostRegistry, Cluster: node.Registry}}
	var dirs node.Tools
	group, installing := errgroup.WithContext(ctx)
	group.Go(func() error { return tools.Network.Ensure(installing, s.steps) })
	group.Go(func() (err error) {
		c.bases, err = release.EnsureBases(installing, s.steps)
		return err
	})
	group.Go(func() error {
		return tools.EnsureAll(installing, s.steps, map[*string]tools.Tool{
			&dirs.Servers: tools.Servers, &dirs.Containerd: tools.Containerd, &dirs.Knative: tools.Knative,
			&dirs.Packages: tools.NodePackages, &dirs.Postgres: tools.Postgres, &dirs.SeaweedFS: tools.SeaweedFS,
		})
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	c.kube = kube.Client{Bin: filepath.Join(c.bases.Clients, "bin"), Kubeconfig: s.layout.Kubeconfig()}

	if err := s.steps.Do("Start Kubernetes", func(log io.Writer) (err error) {
		if c.node, err = s.ensureNode(ctx, log, dirs, c.bases); err != nil {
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
	}); err != nil {
		return nil, err
	}

	// By now Pilotlight's own build has compiled client-go, which two builds at once would each do.
	provisioner, err := tools.LocalPath.Ensure(ctx, s.steps)
	if err != nil {
		return nil, err
	}
	if err := s.steps.Do("Install the volume provisioner", func(log io.Writer) error {
		installation := storage.Installation{Provisioner: provisioner, Shell: c.bases.ShellLayer(), Registry: c.registry}
		return installation.Install(ctx, c.kube.Logging(log))
	}); err != nil {
		return nil, err
	}

	return c, s.steps.Do("Install Knative", func(log io.Writer) error {
		return serving.Installation{
			Knative:  dirs.Knative,
			Traefik:  filepath.Join(dirs.Servers, "bin/traefik"),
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
