// Package doctor checks what Pilotlight needs of a cluster and of its stores, and gives the fix for
// each thing that is missing. It reads the cluster itself wherever it can, so it works before Pilotlight
// is installed and while it is down. It changes nothing there.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/installation"
)

const (
	minKubernetes = "1.33"
	timeout       = 45 * time.Second
)

// Status is how a check ended.
type Status string

// The statuses.
const (
	OK Status = "ok"
	// Warning is something that may be meant, or that could not be checked.
	Warning Status = "warning"
	Failed  Status = "failed"
)

// Finding is the result of one check. Only one that is OK has no fix.
type Finding struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// check names a check, and makes its findings.
type check string

func (c check) ok(format string, args ...any) Finding {
	return Finding{string(c), OK, fmt.Sprintf(format, args...), ""}
}
func (c check) warn(detail, fix string) Finding { return Finding{string(c), Warning, detail, fix} }
func (c check) fail(detail, fix string) Finding { return Finding{string(c), Failed, detail, fix} }

func (c check) unread(err error) Finding {
	return c.warn("not checked: "+err.Error(), "run doctor again, as a user who may read that")
}

// Target is what to examine.
type Target struct {
	Connect func() (*installation.Cluster, error)
	API     func(context.Context) (*client.Client, error)
	// HasURL means that the API can be reached without the cluster.
	HasURL bool
	// RuntimeClasses are checked beside the installation's own.
	RuntimeClasses []string
}

// exam reads one cluster.
type exam struct {
	kube kubernetes.Interface
	// found is nil if Pilotlight is not installed.
	found *installation.Installation
}

// setting is "" before Pilotlight is installed.
func (e exam) setting(name string) string {
	if e.found == nil {
		return ""
	}
	return e.found.Setting(name)
}

// Examine runs every check that can be run, and returns the findings in the order in which to fix them.
func Examine(ctx context.Context, target Target) []Finding {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cluster, reached := reach(target)
	findings := []Finding{reached}
	var (
		checks []func(context.Context) []Finding
		e      exam
	)
	if cluster != nil {
		var err error
		e.kube = cluster.Kube
		e.found, err = cluster.Find(ctx)
		checks = append(checks, e.knative,
			func(ctx context.Context) []Finding { return e.runtimeClasses(ctx, target.RuntimeClasses) },
			e.platform,
			e.volumes,
			e.quotas,
			func(ctx context.Context) []Finding { return e.components(ctx, err) })
	}
	if e.found != nil || target.HasURL {
		checks = append(checks, func(ctx context.Context) []Finding { return e.api(ctx, target.API) })
	}
	results := make([][]Finding, len(checks))
	var running sync.WaitGroup
	for n, run := range checks {
		running.Go(func() { results[n] = run(ctx) })
	}
	running.Wait()
	return append(findings, slices.Concat(results...)...)
}

// reach returns no cluster if it does not answer.
func reach(target Target) (*installation.Cluster, Finding) {
	const c = check("kubernetes")
	cluster, err := target.Connect()
	if err != nil && target.HasURL {
		return nil, c.warn("not checked: "+err.Error(),
			"give doctor the kubeconfig of the cluster behind PILOTLIGHT_URL")
	}
	if err != nil {
		return nil, c.fail(err.Error(), "make `kubectl version` work, and give doctor the same kubeconfig")
	}
	info, err := cluster.Kube.Discovery().ServerVersion()
	if err != nil {
		return nil, c.fail(err.Error(), "start the cluster or log in to it, or choose another with --context")
	}
	if found, err := version.ParseGeneric(info.GitVersion); err == nil && found.LessThan(version.MustParseGeneric(minKubernetes)) {
		return cluster, c.fail(info.GitVersion+" is too old", "upgrade the cluster to "+minKubernetes+" or later")
	}
	return cluster, c.ok("%s at %s", info.GitVersion, cluster.Server)
}

// components takes the error of the search for the installation.
func (e exam) components(ctx context.Context, search error) []Finding {
	const c = check("pilotlight")
	switch {
	case errors.Is(search, installation.ErrNotInstalled):
		return []Finding{c.warn(search.Error(), "install the chart, and run doctor again to check its stores")}
	case search != nil:
		return []Finding{c.fail(search.Error(), "pass --namespace, as a user who may read Deployments there")}
	}
	return e.deployments(ctx, c, e.found.Namespace, "pilotlight-manager", "pilotlight-gateway", "pilotlight-webhook")
}
