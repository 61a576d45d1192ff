// Package figures turns a benchmark's samples into the table and the files that `make bench` gives.
// Taking the samples is left to package bench.
package figures

import (
	"math"
	"slices"
	"time"
)

// Samples are measurements of one thing, in one unit.
type Samples []float64

// AddTime adds a duration, in milliseconds.
func (s *Samples) AddTime(d time.Duration) { *s = append(*s, float64(d)/float64(time.Millisecond)) }

// Percentile returns the nearest-rank percentile, which is always one of the samples. There must be some.
func (s Samples) Percentile(p float64) float64 {
	rank := int(math.Ceil(p * float64(len(s)) / 100))
	return slices.Sorted(slices.Values(s))[max(rank, 1)-1]
}

// Steps are the times of the steps of something, by the names of their reports.
type Steps map[string]Samples

// Add adds one time of a step.
func (s Steps) Add(name string, took time.Duration) {
	times := s[name]
	times.AddTime(took)
	s[name] = times
}

// Row sets Pilotlight beside a baseline. Ours, Baseline and their Ratio are of the medians.
type Row struct {
	Ours     float64 `json:"ours"`
	Baseline float64 `json:"baseline"`
	Unit     string  `json:"unit"`
	Ratio    float64 `json:"ratio"`
	Samples  int     `json:"samples"`

	OursP99         float64 `json:"ours_p99"`
	BaselineP99     float64 `json:"baseline_p99"`
	BaselineSamples int     `json:"baseline_samples"`
	// Target is the highest ratio that is good enough. It is zero for a row that is only reported.
	Target float64 `json:"target,omitempty"`
}

// Compare makes a row of two sets of samples.
func Compare(ours, baseline Samples, unit string, target float64) Row {
	row := Row{
		Ours: ours.Percentile(50), OursP99: ours.Percentile(99), Samples: len(ours),
		Baseline: baseline.Percentile(50), BaselineP99: baseline.Percentile(99), BaselineSamples: len(baseline),
		Unit: unit, Target: target,
	}
	row.Ratio = row.Ours / row.Baseline
	return row
}

// Report is a figure that has no baseline.
type Report struct {
	P50     float64 `json:"p50"`
	P99     float64 `json:"p99"`
	Unit    string  `json:"unit"`
	Samples int     `json:"samples"`
	// Limit is the most that any sample should be, if there is such a bound.
	Limit *float64 `json:"limit,omitempty"`
}

// Summarise makes a report of the samples. limit may be nil.
func Summarise(samples Samples, unit string, limit *float64) Report {
	return Report{P50: samples.Percentile(50), P99: samples.Percentile(99), Unit: unit, Samples: len(samples), Limit: limit}
}
