package access

import (
	"testing"
	"time"
)

func TestALimiterGivesCallsBackEvenly(t *testing.T) {
	l, start := NewLimiter(), time.Now()
	caller := Caller{Kind: Key, ID: "k", CallsPerMinute: 6}
	for n, step := range []struct {
		second, elsewhere, calls int
		wait                     time.Duration
	}{
		{0, 0, 7, time.Minute}, {0, 0, 4, 0}, {0, 0, 3, 10 * time.Second}, {0, 0, 2, 0}, {0, 0, 0, 0},
		{5, 0, 1, 5 * time.Second}, {11, 0, 1, 0}, {600, 4, 2, 0}, {600, 3, 1, 40 * time.Second},
	} {
		now := start.Add(time.Duration(step.second) * time.Second)
		l.Charge(now, caller.Allowance(), step.elsewhere)
		if wait := l.Take(now, caller, step.calls).Round(time.Second); wait != step.wait {
			t.Errorf("step %d waits %v, want %v", n, wait, step.wait)
		}
	}
}

func TestALimiterForgetsTheLeastRecentCaller(t *testing.T) {
	l := NewLimiter()
	for n := range MaxLimitedCallers + 10 {
		l.Take(time.Now(), Caller{Kind: Key, CallsPerMinute: n + 1}, 1)
	}
	if kept := l.buckets.Len(); kept != MaxLimitedCallers {
		t.Errorf("it keeps %d", kept)
	}
}
