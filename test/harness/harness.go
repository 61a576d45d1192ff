// Package harness gives end-to-end tests the local stack as its users meet it:
// the REST API, the gateway, kubectl's view of the cluster, and Helm.
package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	servingclient "knative.dev/serving/pkg/client/clientset/versioned"

	"github.com/agentarea/pilotlight/hack/localenv"
	"github.com/agentarea/pilotlight/hack/node"
	"github.com/agentarea/pilotlight/test/ensure"
)

// Patience bounds every wait. It is generous, since many tests share two cores.
const Patience = 3 * time.Minute

// Stack is the running local stack.
type Stack struct {
	*localenv.Env
	Config   *rest.Config
	Kube     kubernetes.Interface
	Serving  servingclient.Interface
	URL      string
	Secret   string
	Checkout string
	// ExternalURL is the gateway's external listener, which takes only keys and tokens.
	ExternalURL string

	images    images
	described description
}

// Connect finds the stack that `make up` started.
func Connect() (*Stack, error) {
	env, err := localenv.Load()
	if err != nil {
		return nil, err
	}
	if err := env.Export(); err != nil {
		return nil, err
	}
	layout, err := node.FindLayout()
	if err != nil {
		return nil, err
	}
	cfg, err := clientcmd.BuildConfigFromFlags("", env.Vars["KUBECONFIG"])
	if err != nil {
		return nil, err
	}
	cfg.QPS, cfg.Burst, cfg.Timeout = 200, 400, time.Minute
	cfg.WarningHandler = rest.NoWarnings{}
	described, err := loadDescription()
	if err != nil {
		return nil, err
	}
	return &Stack{
		described: described,
		Env:       env,
		Config:    cfg,
		Kube:      kubernetes.NewForConfigOrDie(cfg),
		Serving:   servingclient.NewForConfigOrDie(cfg),
		URL:       env.Vars["PILOTLIGHT_URL"],
		Secret:    env.Vars["MCP_GATEWAY_AUTH_SECRET"],
		Checkout:  layout.Checkout(),

		ExternalURL: env.Vars["PILOTLIGHT_EXTERNAL_URL"],
	}, nil
}

// Eventually waits until check returns nil, and fails the test with its last error otherwise.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s: %v", Patience, what, err)
		}
		time.Sleep(pause)
	}
}

// Must ends the test on an error.
var Must = ensure.NoError

// Try runs kubectl, helm or another program in the checkout, and returns all its output.
// It works in a cleanup too, when the test's own context has ended.
func (s *Stack) Try(program string, args ...string) (string, error) {
	return s.run((*exec.Cmd).CombinedOutput, program, args)
}

// Kubectl runs kubectl, which must succeed. It returns only the standard output,
// since kubectl now and then writes a warning that has nothing to do with the command.
func (s *Stack) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	output, err := s.run((*exec.Cmd).Output, "kubectl", args)
	Must(t, err)
	return output
}

func (s *Stack) run(collect func(*exec.Cmd) ([]byte, error), program string, args []string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*Patience)
	defer cancel()
	command := exec.CommandContext(ctx, program, args...)
	command.Dir = s.Checkout
	output, err := collect(command)
	if err != nil {
		var stderr []byte
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			stderr = exit.Stderr
		}
		err = fmt.Errorf("%s %s: %w\n%s%s", program, strings.Join(args, " "), err, output, stderr)
	}
	return strings.TrimSpace(string(output)), err
}

// setUp does a step of the harness's own that depends on the network, and that no test is about. It has three tries.
func setUp(t testing.TB, what string, step func() error) {
	t.Helper()
	err := step()
	for range 2 {
		if err != nil {
			t.Logf("trying again to %s: %v", what, err)
			err = step()
		}
	}
	Must(t, err)
}

// Fixture returns a file of test/fixtures.
func (s *Stack) Fixture(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(s.Checkout, "test", "fixtures", name))
	Must(t, err)
	return string(content)
}

// Explain logs what most often explains a failure: the selected objects, their pods' logs and those pods' warnings.
func (s *Stack) Explain(t testing.TB, namespace, selector string) {
	t.Helper()
	look := func(args ...string) string {
		output, _ := s.Try("kubectl", append(args, "--namespace="+namespace)...) // Its complaints are in the output.
		return output
	}
	t.Log(look("get", "pods,revisions", "--selector="+selector))
	for pod := range strings.FieldsSeq(look("get", "pods", "--selector="+selector, "--output=name")) {
		t.Logf("%s:\n%s\n%s", pod, look("logs", pod, "--tail=15"), look("events", "--for="+pod, "--types=Warning"))
	}
}
