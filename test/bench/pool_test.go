//go:build e2e

package bench

import (
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentarea/pilotlight/test/bench/figures"
	"github.com/agentarea/pilotlight/test/harness"
)

const poolSize = 10

// claimsUnderLoad needs a larger pool, so its two reports share one row.
func claimsUnderLoad(b *testing.B) {
	for _, load := range []func(*testing.B) []*harness.Task{claimBurst, claimFlood} {
		stack.AwaitWarmPods(b, poolSize)
		awaitCalm(b, 20*time.Second)
		for _, task := range load(b) {
			task.Delete(true)
		}
	}
}

// claimBurst starts 30 tasks at once.
func claimBurst(b *testing.B) []*harness.Task {
	c, tasks := newCaller(b), make([]*harness.Task, 30)
	times := make([]time.Duration, len(tasks))
	reportShares := profileMachine(b, "claim_burst")
	var burst errgroup.Group
	for i := range tasks {
		tasks[i] = stack.Task(b)
		burst.Go(func() (err error) {
			times[i], _, err = c.run(b.Context(), tasks[i], firstScript)
			return err
		})
	}
	must(b, burst.Wait())
	reportShares()
	var all samples
	for _, took := range slices.Sorted(slices.Values(times)) {
		all.AddTime(took)
	}
	sheet.Reports["claim_burst"] = figures.Summarise(all, "ms", nil)
	sheet.Reports["claim_burst_first_10"] = figures.Summarise(all[:10], "ms", nil)
	return tasks
}

// claimFlood starts one workspace's tasks, one after another, from the moment that another workspace has queued 200.
func claimFlood(b *testing.B) (tasks []*harness.Task) {
	c := newCaller(b)
	var flood errgroup.Group
	flood.SetLimit(20)
	for range 200 {
		task := stack.TaskIn(b, "flooder")
		tasks = append(tasks, task)
		flood.Go(func() error {
			_, err := c.submit(b.Context(), task, "sleep 100")
			return err
		})
	}
	must(b, flood.Wait())
	var times samples
	for range 10 {
		task := stack.TaskIn(b, "neighbour")
		tasks = append(tasks, task)
		times.AddTime(c.time(b, task, firstScript))
		time.Sleep(500 * time.Millisecond)
	}
	sheet.Reports["claim_flood"] = figures.Summarise(times, "ms", nil)
	// The queued ones go first, or each would take the place of one that is deleted.
	slices.Reverse(tasks)
	return tasks
}
