//go:build e2e

package bench

import (
	"net"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/test/bench/figures"
	"github.com/agentarea/pilotlight/test/harness"
)

const (
	fewSleepers = 50
	// These are budgets of Knative Services. The target is for the small one, and the large one is the default.
	smallBudget, largeBudget = 100, config.DefaultMaxServices

	sleeperRows = "list_workspace+list_asleep+wake_burst+"
	fleetRows   = "list_hibernated+growth+memory+restart+writes_at_rest+postgres_at_rest"
)

// scale measures all rows that need many instances, as it adds them. It stops after the last that is wanted.
func scale(b *testing.B) {
	others := newUnstarted(b)
	workspace := newWorkspace(b)
	sleepers := startSleepers(b, workspace, fewSleepers)
	if wanted("list_workspace+list_asleep") {
		listWorkspace(b, workspace, sleepers)
		listAsleep(b, sleepers[:5])
	}
	if wanted("wake_burst") {
		wakeBurst(b, sleepers[20:])
	}
	if !wanted(fleetRows) {
		return
	}
	g := newGrowth(b)
	awaitFleetAsleep(b)
	few := g.measure("50")

	fleet := writeFleet(b)
	fleet.listSample(sleepers[5:10])
	fleet.wakeSample()
	if !wanted("growth+memory+restart+writes_at_rest+postgres_at_rest") {
		return
	}
	withoutInitialPods(b)
	others.fill(smallBudget)
	sheet.Rows["growth"] = figures.Compare(g.measure("100k"), few, "times", 1.10)
	atRest(b)
	fleet.listAll()
	reportMemory(b, "100k_peak", harness.Process.PeakResident)
	restartManagers(b)
}

// growthWithLargeBudget is the row growth, with the budget that an installation has by default.
func growthWithLargeBudget(b *testing.B) {
	others := newUnstarted(b)
	startSleepers(b, newWorkspace(b), fewSleepers)
	g := newGrowth(b)
	few := g.measure("50")

	writeFleet(b)
	withoutInitialPods(b)
	speedUpKnative(b)
	others.fill(largeBudget)
	sheet.Rows["growth_500"] = figures.Compare(g.measure("500"), few, "times", 0)
}

// growth times a warm call beside fleets that take minutes to grow, in which the machine's own speed changes.
// So each call is set against a reference: the same call to a plain pod, with neither Knative nor Pilotlight between.
type growth struct {
	b         *testing.B
	instance  *harness.Instance
	reference endpoint
}

func newGrowth(b *testing.B) growth {
	pod := newPlain(b).start(corev1.Container{
		Image: stack.HTTPServer(b)["image"].(string),
		Env:   []corev1.EnvVar{{Name: "PORT", Value: strconv.Itoa(plainPort)}},
	})
	address := net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(plainPort))
	awaitListening(b, address)
	return growth{b, awake(b), endpoint{url: "http://" + address + "/mcp"}}
}

// measure returns, for each hundred calls, their median time as a multiple of the reference's. size names its reports.
func (g growth) measure(size string) (relative samples) {
	const block = 100
	b := g.b
	ours, route := connectBoth(b, g.instance, 1)
	defer ours.close()
	defer route.close()
	reference := g.reference.connect(b)
	defer reference.close()
	sides := []side{ours[0].sampler(fixtureEcho), route[0].sampler(fixtureEcho), reference.sampler(fixtureEcho)}
	takeTurns(warmUp/2, sides...)
	awaitCalm(b, 15*time.Second)
	// Idle work slows the reference too, so the ratio hides some of it. This shows all of it.
	sheet.Reports["busy_at_rest_"+size] = figures.Summarise(samples{busyPercent(b, 4*time.Second)}, "%", nil)

	defer ours.expectKeptConnections(b, "growth_"+size+"_dials_ours", calls)()
	defer route.expectKeptConnections(b, "growth_"+size+"_dials_route", calls)()
	times := takeTurns(calls, sides...)
	for n, name := range []string{"call_", "route_", "reference_"} {
		sheet.Reports[name+size] = figures.Summarise(times[n], "ms", nil)
	}
	references := slices.Collect(slices.Chunk(times[2], block))
	for n, ourTimes := range slices.Collect(slices.Chunk(times[0], block)) {
		relative = append(relative, ourTimes.Percentile(50)/references[n].Percentile(50))
	}
	reportMemory(b, size, harness.Process.Resident)
	return relative
}

func reportMemory(b *testing.B, name string, read func(harness.Process) (int64, error)) {
	for _, component := range []string{"manager", "gateway"} {
		var memory samples
		for _, pod := range replicas(b, component) {
			process, err := harness.FirstProcess(&pod)
			must(b, err)
			bytes, err := read(process)
			must(b, err)
			memory = append(memory, float64(bytes)/(1<<20))
		}
		sheet.Reports["memory_"+component+"_"+name] = figures.Summarise(memory, "MiB", new(256.0))
	}
}
