package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/yaml"

	"github.com/agentarea/pilotlight/hack/demo"
	"github.com/agentarea/pilotlight/hack/image"
	"github.com/agentarea/pilotlight/hack/kube"
	"github.com/agentarea/pilotlight/hack/node"
	"github.com/agentarea/pilotlight/hack/release"
	"github.com/agentarea/pilotlight/hack/tools"
	"github.com/agentarea/pilotlight/internal/labels"
)

// demoNamespace is not the chart's usual one, so that the demo cannot overwrite a real installation.
const demoNamespace = "pilotlight-demo"

// Target is an existing Knative cluster for the demo. Its zero value stands for the local stack.
type Target struct {
	Kubeconfig, Registry           string
	Namespace, DatabaseURL, Values string // optional
}

func (t Target) validate() error {
	if t.Kubeconfig == "" || t.Registry == "" {
		return errors.New("to use an existing cluster give both: make demo KUBECONFIG=FILE REGISTRY=HOST/PATH")
	}
	for name, file := range map[string]string{"KUBECONFIG": t.Kubeconfig, "VALUES": t.Values} {
		if _, err := os.Stat(file); file != "" && err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// chartValues are those that decide what the demo can show.
type chartValues struct {
	Sandboxes struct {
		Enabled bool
		S3      struct{ Bucket string }
		Auth    struct{ ExistingSecret string }
	}
	Mirrors   struct{ NPM string }
	Isolation struct{ Sandboxes struct{ Internet bool } }
}

func (t Target) values() (chartValues, error) {
	var values chartValues
	values.Sandboxes.Enabled = true
	if t.Values == "" {
		return values, nil
	}
	content, err := os.ReadFile(t.Values)
	if err == nil {
		err = yaml.Unmarshal(content, &values)
	}
	if err != nil {
		return values, fmt.Errorf("VALUES: %w", err)
	}
	return values, nil
}

// sandboxSecret names the Secret with the sandbox routes' credentials. It is empty unless the values
// name a bucket, and leave sandboxes on.
func (v chartValues) sandboxSecret() string {
	if !v.Sandboxes.Enabled || v.Sandboxes.S3.Bucket == "" {
		return ""
	}
	return cmp.Or(v.Sandboxes.Auth.ExistingSecret, release.Name)
}

func (v chartValues) sandboxesReachNPM() bool {
	return v.Mirrors.NPM != "" || v.Isolation.Sandboxes.Internet
}

// Demo installs Pilotlight on the target and shows it at work.
func (s *Stack) Demo(ctx context.Context, target Target) error {
	if target != (Target{}) {
		return s.demoElsewhere(ctx, target)
	}
	c, err := s.up(ctx)
	if err != nil {
		return err
	}
	instance, err := s.play(ctx, c.kube, "http://"+node.HostGateway, c.secrets.Gateway)
	if err != nil {
		return err
	}
	sandbox := demo.Sandbox{URL: "http://" + node.HostGateway, Secrets: c.secrets}
	if err := s.playSandbox(ctx, c.kube, release.DefaultNamespace, sandbox, true); err != nil {
		return err
	}
	fmt.Fprintf(s.out, `
The stack is still running. Next:
  source .local/env
  kubectl get ksvc,pods -n %s
  curl -H "Authorization: Bearer $MCP_GATEWAY_AUTH_SECRET" $PILOTLIGHT_URL%s
  make down
docs/tutorial-team.md and docs/tutorial-agent.md go on from here.
`, instance.Namespace, demo.Path)
	return nil
}

func (s *Stack) demoElsewhere(ctx context.Context, target Target) error {
	if err := target.validate(); err != nil {
		return err
	}
	target.Namespace = cmp.Or(target.Namespace, demoNamespace)
	clients, err := tools.Clients.Ensure(ctx, s.steps)
	if err != nil {
		return err
	}
	cluster := kube.Client{Bin: filepath.Join(clients, "bin"), Kubeconfig: target.Kubeconfig}
	values, err := target.values()
	if err != nil {
		return err
	}
	sandboxSecret := values.sandboxSecret()
	if sandboxSecret == "" {
		fmt.Fprintln(s.out, "note  Sandboxes are off. They need S3: set sandboxes.s3.bucket in a file given as VALUES.")
	}
	if err := s.installElsewhere(ctx, cluster, target, sandboxSecret != ""); err != nil {
		return err
	}
	secret, err := cluster.Secret(ctx, target.Namespace, release.Name, "MCP_GATEWAY_AUTH_SECRET")
	if err != nil {
		return err
	}
	address, stop, err := cluster.PortForward(ctx, target.Namespace, release.Name, 8000)
	if err != nil {
		return err
	}
	defer stop()
	instance, err := s.play(ctx, cluster, "http://"+address, secret)
	if err != nil {
		return err
	}
	if sandboxSecret != "" {
		var secrets release.Secrets
		for name, value := range secrets.ByVariable() {
			if strings.HasPrefix(name, "SANDBOX_") {
				if *value, err = cluster.Secret(ctx, target.Namespace, sandboxSecret, name); err != nil {
					return err
				}
			}
		}
		sandbox := demo.Sandbox{URL: "http://" + address, Secrets: secrets}
		if err := s.playSandbox(ctx, cluster, target.Namespace, sandbox, values.sandboxesReachNPM()); err != nil {
			return err
		}
	}
	fmt.Fprintf(s.out, `
Pilotlight is still installed. Next:
  export KUBECONFIG=%[1]q PATH=%[2]q:"$PATH"
  kubectl get ksvc,pods -n %[4]s
  kubectl port-forward -n %[3]s service/pilotlight 8000
To remove it:
  helm uninstall -n %[3]s pilotlight && kubectl delete namespace %[3]s %[4]s
`, target.Kubeconfig, cluster.Bin, target.Namespace, instance.Namespace)
	return nil
}

func (s *Stack) installElsewhere(ctx context.Context, cluster kube.Client, target Target, sandboxes bool) error {
	if err := s.steps.Do("Look for Knative", func(log io.Writer) error {
		if _, err := cluster.Logging(log).Kubectl(ctx, "get", "--raw=/apis/serving.knative.dev/v1", "--request-timeout=20s"); err != nil {
			return fmt.Errorf("%s must lead to a cluster with Knative Serving: %w", target.Kubeconfig, err)
		}
		return nil
	}); err != nil {
		return err
	}
	registry := image.Registry{Host: strings.TrimSuffix(target.Registry, "/")}
	r := release.Release{Checkout: s.layout.Checkout(), Namespace: target.Namespace, DatabaseURL: target.DatabaseURL}
	r.Sandboxes = map[string]any{"enabled": sandboxes}
	if target.Values != "" {
		r.ValuesFiles = []string{target.Values}
	}

	var (
		bases    release.Bases
		programs release.Programs
	)
	group, preparing := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		programs, err = release.Build(preparing, s.steps, r.Checkout)
		return err
	})
	group.Go(func() (err error) {
		bases, err = release.EnsureBases(preparing, s.steps)
		return err
	})
	err := group.Wait()
	if err != nil {
		return err
	}
	var stores []string
	if r.DatabaseURL == "" {
		stores = []string{"postgres"}
	}
	if r.Images, err = programs.Push(ctx, s.steps, bases, registry, stores...); err != nil {
		return err
	}
	return r.Install(ctx, s.steps, cluster)
}

func (s *Stack) play(ctx context.Context, cluster kube.Client, url, secret string) (demo.Instance, error) {
	pods := func(ctx context.Context, namespace string) ([]string, error) {
		return livePods(ctx, cluster, namespace, demo.PodSelector)
	}
	instance, err := demo.Demo{URL: url, Secret: secret, Pods: pods, Out: s.out}.Run(ctx)
	if instance.Namespace != "" {
		err = cluster.Explain(ctx, instance.Namespace, err)
	}
	return instance, err
}

func (s *Stack) playSandbox(ctx context.Context, cluster kube.Client, installation string,
	sandbox demo.Sandbox, npm bool,
) error {
	namespace := labels.Owner{Installation: installation}.SandboxNamespace()
	sandbox.Out = s.out
	sandbox.Pods = func(ctx context.Context, selector string) ([]string, error) {
		return livePods(ctx, cluster, namespace, selector)
	}
	if err := sandbox.Run(ctx); err != nil {
		return cluster.Explain(ctx, namespace, err)
	}
	if !npm {
		fmt.Fprintln(s.out, "\nnote  The coding task is left out. "+
			"It needs mirrors.npm or isolation.sandboxes.internet in VALUES.")
		return nil
	}
	return cluster.Explain(ctx, namespace, sandbox.RunCodingTask(ctx))
}

// livePods returns the names of the selected pods, without those that are stopping.
func livePods(ctx context.Context, cluster kube.Client, namespace, selector string) ([]string, error) {
	names, err := cluster.Kubectl(ctx, "get", "pods", "--namespace="+namespace, "--selector="+selector,
		"--output=go-template={{range .items}}{{if not .metadata.deletionTimestamp}}{{.metadata.name}} {{end}}{{end}}")
	return strings.Fields(names), err
}
