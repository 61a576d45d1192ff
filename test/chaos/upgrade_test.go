//go:build e2e

package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	corev1 "k8s.io/api/core/v1"

	"github.com/agentarea/pilotlight/hack/release"
	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/test/chaos/history"
	"github.com/agentarea/pilotlight/test/harness"
)

// values are the release's, as far as a run needs them.
type values struct {
	Images    map[string]string
	Sandboxes struct{ Pool struct{ Max int } }
}

func (r *run) values() (v values) {
	text, err := r.stack.Try("helm", "get", "values", release.Name, "--namespace="+harness.Namespace, "--all", "--output=json")
	harness.Must(r.t, err)
	harness.Must(r.t, json.Unmarshal([]byte(text), &v))
	return v
}

// upgrade gives every image a new tag beside its digest. To the cluster that is a new version: it replaces
// Pilotlight's pods, the warm sandboxes and the command instances' Revisions. And nothing has to be undone.
func (r *run) upgrade(overstay time.Duration) {
	t := r.t
	ctx, cancel := context.WithCancel(t.Context())
	var calls sync.WaitGroup
	defer calls.Wait()
	defer cancel()
	args := []string{"upgrade", release.Name, release.Chart, "--namespace=" + harness.Namespace, "--reuse-values", "--force-conflicts"}
	for component, reference := range r.values().Images {
		if reference == "" {
			continue
		}
		image, err := name.NewDigest(reference)
		harness.Must(t, err)
		args = append(args, fmt.Sprintf("--set=images.%s=%s:chaos-%d@%s", component, image.Context(), r.began.Unix(), image.DigestStr()))
	}
	revision := func() string {
		var view harness.View
		r.stack.API(t, http.MethodGet, r.standing[0].path(), nil).Expect(t, http.StatusOK).Decode(t, &view)
		return view.Revision
	}
	rollout, oldRevision := history.Rollout{Before: r.podNames(nil)}, revision()
	queued, synchronous := r.beginLongCalls(ctx, &calls, overstay)
	live := r.beginLiveSandbox()

	rollout.Began = r.now()
	r.logf("helm upgrade")
	_, err := r.stack.Try("helm", args...)
	harness.Must(t, err)
	awaitOld := func(what string, except func(corev1.Pod) bool) {
		harness.Eventually(t, "the old pods to be "+what, func() error {
			rollout.After = r.podNames(except)
			return asError(slices.DeleteFunc(slices.Clone(rollout.After), func(pod string) bool { return !slices.Contains(rollout.Before, pod) }))
		})
		r.logf("the old pods are %s", what)
	}
	awaitOld("stopping", isStopping)
	// A synchronous call holds a gateway and a manager until it ends. A queued command holds neither.
	clock.Sleep(ctx, overstay)
	synchronous.open()
	awaitOld("gone", nil)
	queued.open()
	live.finish()
	harness.Eventually(t, "a command instance to get the new bridge", func() error {
		if revision() == oldRevision {
			return fmt.Errorf("it is still at %s", oldRevision)
		}
		return nil
	})
	rollout.Ended = r.now()
	r.record(func(h *history.History) { h.Rollout = rollout })
}

// podNames names Pilotlight's pods. except may be nil.
func (r *run) podNames(except func(corev1.Pod) bool) (names []string) {
	pods, err := r.pods(r.t.Context(), programs)
	harness.Must(r.t, err)
	for _, pod := range pods {
		if except == nil || !except(pod) {
			names = append(names, pod.Name)
		}
	}
	return names
}

// beginLongCalls starts a slow tool call, and returns when two commands run that wait at these gates.
func (r *run) beginLongCalls(ctx context.Context, calls *sync.WaitGroup, overstay time.Duration) (queued, synchronous *gate) {
	queued, synchronous = r.witness.hold(ctx, "queued"), r.witness.hold(ctx, "synchronous")
	// The errors of these calls are in the history.
	calls.Go(func() { _ = r.command(history.LongCommand, r.newTask(workspaces[0]), "queued", 0) })
	calls.Go(func() {
		_ = r.call(history.LongExecute, func(ctx context.Context) error { return r.execute(ctx, "synchronous") })
	})
	harness.Eventually(r.t, "the long commands to start", func() error {
		if queued.reached.Err() == nil || synchronous.reached.Err() == nil {
			return fmt.Errorf("they have not reported to %s", r.witness.address)
		}
		return nil
	})
	calls.Go(func() {
		_ = r.call(history.LongTool, func(ctx context.Context) error {
			session, err := r.dial(ctx, r.standing[0])
			if err != nil {
				return err
			}
			defer session.Close()
			const newPodsStart = 12 * time.Second
			return echo(ctx, session, "long", newPodsStart+overstay)
		})
	})
	return queued, synchronous
}

// execute runs a command through the synchronous call.
func (r *run) execute(ctx context.Context, command string) error {
	r.record(func(h *history.History) { h.Commands[command] = history.Outcome{} })
	body, _ := json.Marshal(object{ // It holds text and numbers.
		"script_name": "run.sh", "script_content": r.witness.script(command) + "echo done", "timeout_seconds": int(harness.Patience.Seconds()),
	})
	answer, err := r.send(ctx, http.MethodPost, "/sandbox/execute", r.stack.SandboxAuth("CONTROL"), string(body))
	if err != nil {
		return err
	}
	var result struct{ Stdout string }
	if err := json.Unmarshal(answer, &result); err != nil {
		return err
	}
	return expect("the output", strings.TrimSpace(result.Stdout), "done")
}
