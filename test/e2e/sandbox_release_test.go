//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/hack/node"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/test/harness"
)

// leaveUnsavedFile installs a dependency, and has a background process write the file "late" after
// its command's commit.
func leaveUnsavedFile(t *testing.T, task *harness.Task) {
	t.Helper()
	first := task.Run(`mkdir node_modules; echo mocha > node_modules/mocha
		(until [ -e /tmp/go ]; do sleep 0.1; done; echo late > late; sleep 600) >/dev/null 2>&1 &`)
	equal(t, "a first pod's result", first.Status+first.Stderr, "completed")
	// Every command or upload would commit, so the signal comes by another way.
	stack.Kubectl(t, "exec", "--namespace="+harness.SandboxNamespace, task.Pod().Name, "--container=sandbox", "--",
		"sh", "-c", "touch /tmp/go; until [ -s /workspace/late ]; do sleep 0.1; done")
}

func expectSaved(t *testing.T, task *harness.Task, reason string) {
	t.Helper()
	next := task.Run("cat late node_modules/mocha")
	equal(t, "the files in the next pod", next.Status+next.Error+" "+next.Stdout, "completed late\nmocha\n")
	contains(t, "its stderr", next.Stderr, "this is a new sandbox (the last one ended: "+reason)
	lacks(t, "its stderr", next.Stderr, "Lost")
}

func TestAnEvictedPodsFilesAreSaved(t *testing.T) {
	t.Parallel()
	task := stack.Task(t)
	leaveUnsavedFile(t, task)
	pod := task.Pod()
	running := task.Start("echo partial > partial; echo begun; sleep 600")
	must(t, task.Follow(running, "", func(event harness.OutputEvent) bool { return event.Type != "stdout" }))

	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}}
	must(t, stack.Kube.CoreV1().Pods(pod.Namespace).EvictV1(t.Context(), eviction))
	graceEnds := time.Now().Add(time.Duration(*pod.Spec.TerminationGracePeriodSeconds) * time.Second)
	contains(t, "the running command's error", task.Await(running).Error, "its files are committed")
	expectSaved(t, task, "its pod was evicted")
	equal(t, "the killed command's file", task.Output("cat partial"), "partial")
	awaitNoSandboxPod(t, labels.LeaseID+"="+pod.Labels[labels.LeaseID])
	equal(t, "the pod ended before its grace period", time.Now().Before(graceEnds), true)
}

func TestABackgroundProcessesFileSurvivesADelete(t *testing.T) {
	t.Parallel()
	task := stack.Task(t)
	leaveUnsavedFile(t, task)
	task.Delete(true)
	expectSaved(t, task, "it was deleted on request")

	task.Output("rm late")
	pod := task.Pod().Name
	stack.Kubectl(t, "exec", "--namespace="+harness.SandboxNamespace, pod, "--container=sandbox", "--",
		"sh", "-c", "echo late > /workspace/late")
	stack.Kubectl(t, "delete", "pod", "--namespace="+harness.SandboxNamespace, pod)
	expectSaved(t, task, "its pod was deleted")
}

func TestAnIdlePodIsKeptWhileS3IsAway(t *testing.T) {
	task := stack.Task(t)
	leaveUnsavedFile(t, task)
	database, err := pgx.Connect(t.Context(), stack.Vars["DATABASE_URL"])
	must(t, err)
	defer database.Close(t.Context())
	t.Cleanup(func() { must(t, stack.StartService(context.Background(), node.ServiceS3)) })
	must(t, stack.StopService(t.Context(), node.ServiceS3))

	// In place of waiting for the idle TTL.
	_, err = database.Exec(t.Context(), `UPDATE pilotlight.leases SET used_at = now() - interval '1 week' WHERE task_id = $1`, task.ID)
	must(t, err)
	eventually(t, "a save to fail", func() error {
		var failed bool
		err := database.QueryRow(t.Context(), `SELECT unsaved_since IS NOT NULL FROM pilotlight.leases WHERE task_id = $1`, task.ID).Scan(&failed)
		if err != nil || !failed {
			return fmt.Errorf("none has (%w)", err)
		}
		return nil
	})
	equal(t, "the task's pods", len(task.Pods()), 1)
	must(t, stack.StartService(t.Context(), node.ServiceS3))
	awaitNoSandboxPod(t, labels.TaskID+"="+task.ID)
	task.Files("GET", "/sandbox/file-content"+task.Query("path", "late", "ensure", "false"), nil).Expect(t, http.StatusGone)
	expectSaved(t, task, "it was idle")
}
