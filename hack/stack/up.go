package stack

import (
	"context"
	"fmt"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/agentarea/pilotlight/hack/node"
	"github.com/agentarea/pilotlight/hack/release"
	"github.com/agentarea/pilotlight/hack/seaweedfs"
)

// Up starts the stack, or updates it to the working tree.
func (s *Stack) Up(ctx context.Context) error {
	if _, err := s.up(ctx); err != nil {
		return err
	}
	fmt.Fprintf(s.out, "Pilotlight is up at http://%s. To use it: source .local/env\n", node.HostGateway)
	return nil
}

func (s *Stack) up(ctx context.Context) (*cluster, error) {
	if err := s.claim(ctx); err != nil {
		return nil, err
	}
	c, images, err := s.prepare(ctx)
	if err != nil {
		return nil, err
	}
	// Installing mostly waits, which leaves the processors to the CLI's build.
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.buildCLI(ctx) })
	group.Go(func() error { return s.install(ctx, c, images) })
	return c, group.Wait()
}

// install installs or upgrades Pilotlight's chart.
func (s *Stack) install(ctx context.Context, c *cluster, images map[string]string) error {
	// A helm that was killed leaves its release pending, and every later one would refuse to touch it.
	if _, err := c.kube.Kubectl(ctx, "delete", "secrets", "--namespace="+release.DefaultNamespace,
		"--selector=owner=helm,status in (pending-install,pending-upgrade,pending-rollback)"); err != nil {
		return err
	}
	values, err := filepath.Glob(filepath.Join(s.layout.Checkout(), release.Chart, "ci/local-*.yaml"))
	if err != nil {
		return err
	}
	return release.Release{
		Checkout:    s.layout.Checkout(),
		Namespace:   release.DefaultNamespace,
		ValuesFiles: values,
		Images:      images,
		DatabaseURL: c.node.DatabaseURL(node.Postgres),
		RedisURL:    c.node.RedisURL(node.Redis),
		Secrets:     c.secrets,
		Sandboxes: map[string]any{"s3": map[string]any{
			"endpoint": "http://" + node.S3, "bucket": seaweedfs.Bucket, "region": seaweedfs.Region,
			"accessKeyID": seaweedfs.AccessKeyID, "secretAccessKey": c.node.Password,
		}},
		NPMMirror: npmMirrorURL,
		EgressAllow: []string{
			node.Registry, node.PrivateRegistry, node.NPMMirror,
			fmt.Sprintf("%s:%d-%d", node.Address, node.FirstTestPort, node.LastTestPort),
		},
	}.Install(ctx, s.steps, c.kube)
}

// prepare brings up the cluster while it builds and pushes Pilotlight's images, whose references it returns.
func (s *Stack) prepare(ctx context.Context) (c *cluster, images map[string]string, err error) {
	knativeBuilt, clusterStarted := make(chan struct{}), make(chan struct{})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		if c, err = s.startCluster(ctx, knativeBuilt); err != nil {
			return err
		}
		close(clusterStarted)
		return s.installAddOns(ctx, c)
	})
	group.Go(func() error {
		if err := release.DownloadModules(ctx, s.steps, s.layout.Checkout()); err != nil {
			return err
		}
		if err := await(ctx, knativeBuilt); err != nil {
			return err
		}
		programs, err := release.Build(ctx, s.steps, s.layout.Checkout())
		if err != nil {
			return err
		}
		if err := await(ctx, clusterStarted); err != nil {
			return err
		}
		images, err = programs.Push(ctx, s.steps, c.bases, c.registry)
		return err
	})
	err = group.Wait()
	return c, images, err
}

func await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
