//go:build e2e

package bench

import (
	"fmt"
	"slices"
	"testing"

	"github.com/agentarea/pilotlight/test/bench/figures"
	"github.com/agentarea/pilotlight/test/harness"
)

// profileExecutions reports the steps of that many more executions, from their traces. run makes one.
func profileExecutions(b *testing.B, key string, count int, run func(caller, int)) {
	c, collector := newCaller(b), stack.Collect(b)
	var traces []string
	for round := range count {
		var trace string
		trace, c.traceparent = harness.NewTrace()
		traces = append(traces, trace)
		run(c, round)
	}
	steps := figures.Steps{}
	for _, trace := range traces {
		eventually(b, "an execution's trace", func() error { return hasExecution(collector.Joined(trace)) })
		for _, span := range collector.Joined(trace) {
			if span.Name == "execution" || span.Parent != nil && span.Parent.Name == "execution" {
				steps.Add(key+"_span_"+span.Name, span.Duration)
			}
		}
	}
	sheet.ReportSteps(steps)
}

func hasExecution(spans []*harness.Span) error {
	if !slices.ContainsFunc(spans, func(span *harness.Span) bool { return span.Name == "execution" }) {
		return fmt.Errorf("it has only %d other spans", len(spans))
	}
	return nil
}
