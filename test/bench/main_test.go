//go:build e2e

// Package bench is `make bench`. It measures the local stack beside baselines, and fails only
// if it cannot: a missed target is a result. docs/reference/benchmark.md has the method.
package bench

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/test/bench/figures"
	"github.com/agentarea/pilotlight/test/harness"
)

type (
	object  = harness.Object
	samples = figures.Samples
)

var (
	stack      *harness.Stack
	sheet      = figures.NewSheet()
	must       = harness.Must
	eventually = harness.Eventually
	rowsRun    int
)

// An upgrade takes long, so rows share a release where neither depends on the other's setting.
var (
	noRegistryButPublishing = []string{"--set=packages.registry=,sandboxes.publish=true"}
	largePoolSmallBudget    = []string{fmt.Sprintf(
		"--set=sandboxes.pool.min=%[1]d,sandboxes.pool.max=%[1]d,instances.hibernation.maxServices=%d",
		poolSize, smallBudget)}
)

type row struct {
	key string
	run func(*testing.B)
}

// slowRow runs only when ROW is its key, since Kubernetes needs many minutes to make its fleet on a small machine.
var slowRow = row{"growth_500", growthWithLargeBudget}

// rows run in this order, which needs the fewest upgrades, and puts those that leave the machine busy last.
var rows = []row{
	{"warm_call+key_call", warmCall},
	{"warm_load", warmLoad},
	{"bridge_call+bridge_memory", bridge},
	{"sandbox_exec+e2b_exec", heldSandboxes},
	{"sandbox_claim+e2b_create", newSandboxes},
	{"wake_image+wake_stdio+wake_hibernated", wakes},
	{"wake_command", wakeCommand},
	{"files_save+files_restore+files_change", files},
	{"files_growth", filesGrowth},
	{"idle_stream", idleStream},
	{"wake_stdio_no_registry", wakeStdioWithNoRegistry},
	{"sandbox_exec_publishing+sandbox_claim_publishing", sandboxesWithPublishing},
	{"claim_burst+claim_flood", claimsUnderLoad},
	{sleeperRows + fleetRows, scale},
}

// releases has Helm's flags for the rows that do not run on the stack as it is.
var releases = map[string][]string{
	"wake_stdio_no_registry":                           noRegistryButPublishing,
	"sandbox_exec_publishing+sandbox_claim_publishing": noRegistryButPublishing,
	"claim_burst+claim_flood":                          largePoolSmallBudget,
	sleeperRows + fleetRows:                            largePoolSmallBudget,
}

func TestMain(m *testing.M) {
	var err error
	if stack, err = harness.Connect(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	began := time.Now()
	code := m.Run()
	fmt.Print(sheet)
	err = sheet.Save(filepath.Join(stack.Checkout, ".local"))
	if err == nil && code == 0 && rowsRun == len(rows) {
		err = publish(time.Since(began))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// publish puts the figures of a whole run into the manual.
func publish(took time.Duration) error {
	machine, err := describeMachine()
	if err != nil {
		return err
	}
	return sheet.Publish(filepath.Join(stack.Checkout, "docs"), machine, took)
}

// Benchmark runs each row once, which takes -benchtime=1x. A row decides how many samples it needs.
func Benchmark(b *testing.B) {
	installed.remember(b)
	shortenFirstSleeps(b)
	candidates := rows
	if rowPattern() == slowRow.key {
		candidates = []row{slowRow}
	}
	for _, row := range candidates {
		b.Run(row.key, func(b *testing.B) {
			installed.configure(b, releases[row.key]...)
			row.run(b)
			rowsRun++
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(b.Elapsed().Seconds(), "s")
		})
	}
	if len(sheet.Rows)+len(sheet.Reports) == 0 && !b.Failed() {
		b.Fatal("no row has that name; docs/reference/benchmark.md lists them")
	}
}

// wanted reports whether ROW selects any of the keys between plus signs. It is for rows that share their fixtures.
func wanted(keys string) bool {
	return slices.ContainsFunc(strings.Split(keys, "+"), regexp.MustCompile(rowPattern()).MatchString)
}

// rowPattern is ROW, which the Makefile passes on as /(ROW).
func rowPattern() string {
	pattern := flag.Lookup("test.bench").Value.String()
	return strings.TrimSuffix(strings.TrimPrefix(pattern, "/("), ")")
}

// side takes one sample.
type side = func(round int) time.Duration

// skipped is what a side of takeTurns returns for a round in which it takes no sample.
const skipped time.Duration = -1

// takeTurns is interleave for any number of sides. Their order is shuffled for each round, alike in every run.
func takeTurns(rounds int, sides ...side) []samples {
	times, order := make([]samples, len(sides)), rand.New(rand.NewPCG(0, 0))
	for round := range rounds {
		for _, n := range order.Perm(len(sides)) {
			if took := sides[n](round); took != skipped {
				times[n].AddTime(took)
			}
		}
	}
	return times
}

// interleave takes a sample of each side in every round. The sides take turns at going first.
func interleave(rounds int, ours, baseline func(round int) time.Duration) (ourTimes, baselineTimes samples) {
	for round := range rounds {
		if round%2 == 0 {
			ourTimes.AddTime(ours(round))
		}
		baselineTimes.AddTime(baseline(round))
		if round%2 == 1 {
			ourTimes.AddTime(ours(round))
		}
	}
	return ourTimes, baselineTimes
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

// logTime is for the long steps that prepare a row.
func logTime(b *testing.B, what string) (done func()) {
	began := time.Now()
	return func() { b.Logf("%s took %v", what, time.Since(began).Round(time.Second)) }
}

func compareTimes(key string, target float64, ours, baseline samples) {
	sheet.Rows[key] = figures.Compare(ours, baseline, "ms", target)
}
