//go:build e2e

// Package chaos runs seeded traffic against the local stack while it upgrades and then breaks
// it, and records what happens. Judging that is left to package history. See docs/reference/chaos.md.
package chaos

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/test/chaos/history"
	"github.com/agentarea/pilotlight/test/harness"
)

var (
	seedFlag   = flag.Uint64("seed", 0, "the seed of the traffic and the faults; 0 picks one")
	lengthFlag = flag.Duration("length", 0, "how long faults are inflicted; 0 means 70s, or 20s with -short")
)

// size is how much a run does.
type size struct {
	faults time.Duration
	// Each of the edge instances scales down that many times.
	edgeInstances, edges int
	// overstay is how long commands run on after the upgrade has told the old pods to stop.
	overstay time.Duration
	// largeAnswers are in flight at once.
	largeAnswers int
	// turns are those of three instances on two pods, before the faults.
	turns int
}

var (
	// Its overstay is more than the 30 s that Kubernetes gives a pod by default.
	full = size{
		faults: 70 * time.Second, edgeInstances: 10, edges: 5, overstay: 36 * time.Second, largeAnswers: 200, turns: 12,
	}
	short = size{
		faults: 20 * time.Second, edgeInstances: 3, edges: 1, overstay: 4 * time.Second, largeAnswers: 50, turns: 2,
	}
)

func TestChaos(t *testing.T) {
	stack, err := harness.Connect()
	harness.Must(t, err)
	seed, size := *seedFlag, full
	if seed == 0 {
		seed = 1 + rand.Uint64N(1_000_000)
	}
	if testing.Short() {
		size = short
	}
	if *lengthFlag < 0 {
		t.Fatalf("-length is %v, and must not be negative", *lengthFlag)
	} else if *lengthFlag > 0 {
		size.faults = *lengthFlag
	}
	fmt.Fprintf(t.Output(), "seed %d\n", seed)

	h := &history.History{Seed: seed}
	finished := t.Run("run", func(t *testing.T) {
		r := newRun(t, stack, h)
		clients := r.setUp()
		r.during(history.ScaleDown, nil, func() { r.callOnEdges(size.edgeInstances, size.edges) })
		hibernator := r.hibernator()
		r.during(history.Hibernation, nil, func() {
			for range size.turns {
				_ = hibernator.step() // Its calls are in the history.
			}
		})
		r.during(history.Upgrade, clients, func() { r.upgrade(size.overstay) })
		// The upgrade has just made the gateways, so their peak memory is of this run alone.
		r.makeNoise(size.largeAnswers, clients[:len(r.standing)])
		live := r.beginLiveSandbox()
		clients = append(clients, hibernator, live.writer()) // Not before: in an upgrade no room is made.
		r.during(history.Faults, clients, func() { r.inflict(size.faults) })
		r.awaitHealth(clients)
		live.finish()
		r.readBack()
		r.removeInstances()
		if !testing.Short() {
			r.removeWorkspaces()
		}
	})
	summarize(t, h, filepath.Join(stack.Layout.Logs(), fmt.Sprintf("chaos-%d.json", seed)))
	if !finished {
		return
	}
	for _, check := range history.Checks {
		const shown = 20
		if breaches := check.Breaches(h); len(breaches) > 0 {
			some := strings.Join(breaches[:min(len(breaches), shown)], "\n")
			t.Errorf("FAIL: %s, with %d breaches:\n%s", check.Name, len(breaches), some)
		} else {
			t.Logf("holds: %s", check.Name)
		}
	}
}

func summarize(t *testing.T, h *history.History, file string) {
	record, err := json.MarshalIndent(h, "", " ")
	harness.Must(t, err)
	harness.Must(t, os.WriteFile(file, record, 0o644))

	row := func(name, format string, args ...any) {
		fmt.Fprintf(t.Output(), "%-22s %s\n", name, fmt.Sprintf(format, args...))
	}
	calls := func(name string, selected func(history.Call) bool) {
		succeeded, failed := h.Count(selected)
		row(name, "%d, of which %d failed", succeeded+failed, failed)
	}
	pods := map[string]bool{}
	for _, pod := range h.Pods {
		pods[pod.Name] = true
	}
	row("seed", "%d", h.Seed)
	calls("calls on the edge", func(c history.Call) bool { return c.Kind == history.Edge })
	calls("calls in turns", func(c history.Call) bool { return c.Kind == history.Restore })
	row("evictions", "%d", h.Evictions)
	calls("calls in the upgrade", func(c history.Call) bool { return c.Phase == history.Upgrade })
	calls("large answers", func(c history.Call) bool { return c.Kind == history.LargeAnswer })
	calls("floods", func(c history.Call) bool { return c.Kind == history.Flood })
	row("notifications heard", "%d", h.Noise.Heard)
	calls("calls beside the noise", func(c history.Call) bool { return c.Phase == history.Noise && !c.Kind.Noisy() })
	for _, m := range h.Noise.Gateways {
		row("a gateway's peak", "%d MiB resident and %d in sockets, of %d",
			m.Resident>>20, m.InSockets>>20, m.Limit>>20)
	}
	calls("calls in the faults", func(c history.Call) bool { return c.Phase.Faulty() })
	calls("of them, E2B's", func(c history.Call) bool { return c.Kind == history.LiveCommand })
	row("acknowledged writes", "%d of instances, %d of files", h.Instances.Acknowledged(), h.Files.Acknowledged())
	row("commands", "%d sent, %d run", len(h.Commands), len(h.Runs))
	row("tenant pods", "%d", len(pods))
	row("faults", "%d", len(h.Faults))
	row("time to healthy", "%.1fs, the last being %s", h.TimeToHealthy().Seconds(), h.Slowest)
	row("history", "%s", file)
}
