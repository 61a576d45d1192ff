//go:build e2e

package release

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/test/harness"
)

const (
	// awaitOldPods ends when none of Pilotlight's pods is stopping, which helm does not wait for.
	awaitOldPods = "while [ -n \"$(kubectl get pods --namespace " + harness.Namespace +
		" --output jsonpath='{..deletionTimestamp}')\" ]; do sleep 1; done"
	callInterval = 100 * time.Millisecond
)

// keepCalling calls a tool in each instance's open session until stop is called. No call may fail.
func (instances storedInstances) keepCalling(t *testing.T) (stop func()) {
	calling, cancel := context.WithCancel(t.Context())
	var (
		clients sync.WaitGroup
		calls   atomic.Int64
	)
	for name, instance := range instances {
		clients.Go(func() {
			for clock.Sleep(calling, callInterval) {
				calls.Add(1)
				if err := instance.echo(context.WithoutCancel(calling)); err != nil {
					t.Errorf("a call to the %s instance at %s: %v", name, time.Now().Format(time.TimeOnly), err)
				}
			}
		})
	}
	stop = sync.OnceFunc(func() {
		cancel()
		clients.Wait()
		t.Logf("%d tool calls ran during the upgrades", calls.Load())
	})
	t.Cleanup(stop)
	return stop
}

// upgradeUnderCommands runs helm while a client runs commands and moves files.
// None of that may fail, and a command that runs all the while must end well, too.
func upgradeUnderCommands(t *testing.T, stack *harness.Stack, helm string) {
	busy, long := stack.Task(t), stack.Task(t)
	running := long.Start("echo before >log; until [ -e upgraded ]; do sleep 0.2; done; echo after >>log",
		harness.Object{"timeout_seconds": 600})
	long.AwaitStatus(running, "running")

	upgrading, upgraded := context.WithCancel(t.Context())
	defer func() { <-upgrading.Done() }()
	go func() {
		defer upgraded()
		if _, err := ownUser(stack).try(t, helm+" && "+awaitOldPods); err != nil {
			t.Error(err)
		}
	}()
	var written strings.Builder
	commands := 0
	for ; upgrading.Err() == nil; commands++ {
		line := fmt.Sprintln(commands)
		busy.Put("next", line).Expect(t, http.StatusOK)
		busy.Output("cat next >>all")
		written.WriteString(line)
	}
	t.Logf("%d commands ran during the upgrade", commands)

	long.Put("upgraded", "").Expect(t, http.StatusOK)
	long.AwaitStatus(running, "completed")
	expectOnNewPod(t, busy, "cat all", strings.TrimSpace(written.String()))
	expectOnNewPod(t, long, "cat log", "before\nafter")
	busy.Delete(true)
	long.Delete(true)
}
