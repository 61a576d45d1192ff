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
	var (
		c        *cluster
		programs release.Programs
	)
	group, preparing := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		c, err = s.cluster(preparing)
		return err
	})
	group.Go(func() (err error) {
		if programs, err = release.Build(preparing, s.steps, s.layout.Checkout()); err != nil {
			return err
		}
		return s.buildCLI(preparing)
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	images, err := programs.Push(ctx, s.steps, c.bases, c.registry)
	if err != nil {
		return nil, err
	}
	// A helm that was killed leaves its release pending, and every later one would refuse to touch it.
	if _, err := c.kube.Kubectl(ctx, "delete", "secrets", "--namespace="+release.DefaultNamespace,
		"--selector=owner=helm,status in (pending-install,pending-upgrade,pending-rollback)"); err != nil {
		return nil, err
	}
	values, err := filepath.Glob(filepath.Join(s.layout.Checkout(), release.Chart, "ci/local-*.yaml"))
	if err != nil {
		return nil, err
	}
	return c, release.Release{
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
