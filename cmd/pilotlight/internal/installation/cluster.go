// Package installation finds Pilotlight through a kubeconfig: its namespace, its settings and
// secrets, and a way to its gateway. Speaking to the gateway is left to package client.
package installation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // for kubeconfigs that use OIDC
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	managerName    = "pilotlight-manager"
	requestTimeout = 20 * time.Second
)

// ErrNotInstalled means that the cluster answers, and has no installation.
var ErrNotInstalled = errors.New("no Pilotlight is installed")

// Flags choose a cluster and an installation, as kubectl's do.
type Flags struct{ Kubeconfig, Context, Namespace string }

// Cluster is the one that the flags chose.
type Cluster struct {
	// Kube gives each request a deadline. Streams does not, and is for logs.
	Kube, Streams kubernetes.Interface
	// Server is the API server's address.
	Server string
	// Chosen is the only namespace to look in, if the flags name one.
	Chosen string

	config *rest.Config
	// namespace is the kubeconfig's, which is looked in first.
	namespace string
}

// Connect reads the kubeconfig. It makes no call.
func Connect(flags Flags) (*Cluster, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = flags.Kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules,
		&clientcmd.ConfigOverrides{CurrentContext: flags.Context})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New(
			"found no kubeconfig; pass --kubeconfig, set KUBECONFIG, or for the local stack run `source .local/env`")
	}
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w; check --kubeconfig and --context", err)
	}
	config.QPS, config.Burst = 50, 100
	bounded := rest.CopyConfig(config)
	bounded.Timeout = requestTimeout

	c := &Cluster{Server: config.Host, config: config, Chosen: flags.Namespace}
	var problems [3]error
	c.namespace, _, problems[0] = loader.Namespace()
	c.Kube, problems[1] = kubernetes.NewForConfig(bounded)
	c.Streams, problems[2] = kubernetes.NewForConfig(config)
	if err := errors.Join(problems[:]...); err != nil {
		return nil, fmt.Errorf("use the kubeconfig: %w", err)
	}
	return c, nil
}

// Find returns the installation in the chosen namespace, or in the context's, or else the only one.
func (c *Cluster) Find(ctx context.Context) (*Installation, error) {
	manager, err := c.Kube.AppsV1().Deployments(cmp.Or(c.Chosen, c.namespace)).Get(ctx,
		managerName, metav1.GetOptions{})
	switch {
	case err == nil:
		return &Installation{Cluster: c, Namespace: manager.Namespace, manager: manager}, nil
	case !apierrors.IsNotFound(err) && (c.Chosen != "" || !apierrors.IsForbidden(err)):
		return nil, fmt.Errorf("look for Pilotlight: %w; check that kubectl works with this kubeconfig", err)
	case c.Chosen != "":
		return nil, fmt.Errorf("%w in the namespace %q; leave out --namespace to search them all",
			ErrNotInstalled, c.Chosen)
	}
	all, err := c.Kube.AppsV1().Deployments("").List(ctx,
		metav1.ListOptions{FieldSelector: "metadata.name=" + managerName})
	if err != nil {
		return nil, fmt.Errorf("look for Pilotlight in all namespaces: %w; name its namespace with --namespace", err)
	}
	return c.only(all.Items)
}

func (c *Cluster) only(managers []appsv1.Deployment) (*Installation, error) {
	switch len(managers) {
	case 0:
		return nil, fmt.Errorf("%w on the cluster at %s; choose another with --context, or install the chart",
			ErrNotInstalled, c.Server)
	case 1:
		return &Installation{Cluster: c, Namespace: managers[0].Namespace, manager: &managers[0]}, nil
	}
	var namespaces []string
	for _, manager := range managers {
		namespaces = append(namespaces, manager.Namespace)
	}
	return nil, fmt.Errorf("the namespaces %s each have a Pilotlight; choose one with --namespace",
		strings.Join(namespaces, ", "))
}
