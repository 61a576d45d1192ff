package server_test

import (
	"testing"
	"time"

	"github.com/agentarea/pilotlight/activation/activationtest"
	"github.com/agentarea/pilotlight/activation/protocol"
)

// awaitExit fails if the service ends only because no manager has come.
func awaitExit(t *testing.T, pod *activationtest.Pod) {
	t.Helper()
	select {
	case <-pod.Exited:
	case <-time.After(protocol.ManagerTimeout / 2):
		t.Fatal("the service runs on")
	}
}

func TestAPodWithNothingToSaveEndsAtSIGTERM(t *testing.T) {
	t.Parallel()
	warm := activationtest.Start(t, activationtest.NewSigner(t), "warm")
	ok(0, warm.Terminate())
	awaitExit(t, warm)

	saved, client := activationtest.Assigned(t, protocol.Task{WorkspaceID: "acme", TaskID: "saved"})
	ok(0, client.Release(t.Context()))
	ok(0, saved.Terminate())
	awaitExit(t, saved)
}

func TestATerminatingPodServesFilesButStartsNothingUntilItIsReleased(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	pod, client := activationtest.Assigned(t, protocol.Task{WorkspaceID: "acme", TaskID: "evicted"})
	execute := func(id, script string, wait time.Duration) protocol.Execution {
		status, err := client.Execute(ctx, protocol.Command{ID: id, Script: script, Timeout: time.Hour}, wait)
		ok(0, err)
		return status
	}
	execute("writes", "echo kept > file", protocol.MaxWait)
	execute("runs", "sleep 600", 0)
	ok(0, pod.Terminate())
	if status, err := client.Probe(ctx, protocol.MaxWait); err != nil || !status.Terminating {
		t.Fatalf("the status is %+v: %v", status, err)
	}
	if status, err := client.Wait(ctx, "runs", protocol.MaxWait); err != nil || status.State != protocol.Killed {
		t.Errorf("the running command is %s: %v", status.State, err)
	}
	late := execute("late", "echo > never", protocol.MaxWait)
	if late.State != protocol.Killed || !late.StartedAt.IsZero() {
		t.Errorf("a late command: %+v", late)
	}
	listing, err := client.List(ctx, protocol.ListRequest{})
	if err != nil || len(listing.Paths) != 1 || listing.Paths[0] != "file" {
		t.Errorf("the files are %v: %v", listing.Paths, err)
	}
	_ = client.Release(ctx) // The service may end before its answer is sent.
	awaitExit(t, pod)
}
