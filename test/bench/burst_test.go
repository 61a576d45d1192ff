//go:build e2e

package bench

import (
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentarea/pilotlight/test/bench/figures"
	"github.com/agentarea/pilotlight/test/harness"
)

// wakeBurst calls sleeping instances all at once, each in a session that it already has.
func wakeBurst(b *testing.B, sleepers []*harness.Instance) {
	sessions := make([]session, len(sleepers))
	for n, i := range sleepers {
		sessions[n] = throughGateway(i).connect(b)
		defer sessions[n].close()
	}
	awaitFleetAsleep(b)
	awaitCalm(b, 10*time.Second)

	reportShares := profileMachine(b, "wake_burst")
	times := make([]time.Duration, len(sessions))
	var burst errgroup.Group
	for n, s := range sessions {
		burst.Go(func() (err error) {
			times[n], err = s.tryCall(fixtureEcho)
			return err
		})
	}
	must(b, burst.Wait())
	reportShares()

	var all samples
	for _, took := range times {
		all.AddTime(took)
	}
	sheet.Reports["wake_burst"] = figures.Summarise(all, "ms", nil)
}

// profileMachine returns a function that reports how the processors' time has been spent since.
func profileMachine(b *testing.B, name string) (report func()) {
	groups := map[string][]harness.Process{}
	for group, namespace := range map[string]string{"pilotlight": harness.Namespace, "knative": "knative-serving"} {
		for _, pod := range listPods(b, namespace, "!batch.kubernetes.io/job-name") {
			process, err := harness.FirstProcess(&pod)
			must(b, err)
			groups[group] = append(groups[group], process)
		}
	}
	used := func() map[string]float64 {
		idle, all := processorTicks(b)
		ticks := map[string]float64{"idle": idle, "all": all}
		for group, processes := range groups {
			for _, process := range processes {
				own, err := process.Ticks()
				must(b, err)
				ticks[group] += float64(own)
			}
		}
		return ticks
	}
	before := used()
	return func() {
		after := used()
		for _, part := range []string{"idle", "pilotlight", "knative"} {
			share := 100 * (after[part] - before[part]) / (after["all"] - before["all"])
			sheet.Reports[name+"_cpu_"+part] = figures.Summarise(samples{share}, "%", nil)
		}
	}
}
