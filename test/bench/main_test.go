//go:build e2e

// Package bench is `make bench`. It measures the local stack beside baselines, and fails only
// if it cannot: a missed target is a result. docs/performance.md has the method.
package bench

import (
	"fmt"
	"os"
	"path/filepath"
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
)

// rows run in this order, which puts those that leave the machine busy last.
var rows = []struct {
	key string
	run func(*testing.B)
}{
	{"warm_call+key_call", warmCall},
	{"warm_load", warmLoad},
	{"bridge_call+bridge_memory", bridge},
	{"sandbox_exec", sandboxExec},
	{"sandbox_claim", sandboxClaim},
	{"e2b_exec", e2bExec},
	{"e2b_create", e2bCreate},
	{"wake_image", wakeImage},
	{"wake_stdio", wakeStdio},
	{"wake_stdio_no_registry", wakeStdioWithNoRegistry},
	{"wake_command", wakeCommand},
	{"files_save+files_restore+files_change", files},
	{"files_growth", filesGrowth},
	{"claim_burst+claim_flood", claimsUnderLoad},
	{"idle_stream", idleStream},
	{"list_workspace+list_asleep", lists},
	{"growth+memory+writes_at_rest", growth},
}

func TestMain(m *testing.M) {
	var err error
	if stack, err = harness.Connect(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	fmt.Print(sheet)
	if err := sheet.Save(filepath.Join(stack.Checkout, ".local")); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// Benchmark runs each row once, which takes -benchtime=1x. A row decides how many samples it needs.
func Benchmark(b *testing.B) {
	for _, row := range rows {
		b.Run(row.key, func(b *testing.B) {
			row.run(b)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(b.Elapsed().Seconds(), "s")
		})
	}
	if len(sheet.Rows)+len(sheet.Reports) == 0 && !b.Failed() {
		b.Fatal("no row has that name; docs/performance.md lists them")
	}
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

func compareTimes(key string, target float64, ours, baseline samples) {
	sheet.Rows[key] = figures.Compare(ours, baseline, "ms", target)
}
