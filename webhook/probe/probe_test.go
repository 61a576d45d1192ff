package probe

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTheSubjectTellsEnforcedFromLateIgnoredAndUnreachable(t *testing.T) {
	held, open := Sample{Control: true}, Sample{Control: true, Egress: true, Ingress: true}
	for name, c := range map[string]struct {
		firstSecond, later Sample
		want               Report
	}{
		"enforced":      {held, held, Report{Held: true, Last: held}},
		"slow to route": {Sample{}, held, Report{Held: true, Last: held}},
		"late":          {open, held, Report{Held: true, Last: held, Window: time.Second - pollInterval}},
		"ignored":       {open, open, Report{Last: open, Window: enforcementTimeout - pollInterval}},
		"unreachable":   {Sample{}, Sample{}, Report{}},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			got := observe(enforcementTimeout, func() Sample {
				if time.Since(start) < time.Second {
					return c.firstSecond
				}
				return c.later
			})
			if got != c.want {
				t.Errorf("%s: got %+v, want %+v", name, got, c.want)
			}
		})
	}
}

func TestTheGateWaitsForBothTheBlockAndTheWindow(t *testing.T) {
	for name, c := range map[string]struct{ blockedAfter, window, want time.Duration }{
		"later than measured":  {5 * time.Second, time.Second, 5*time.Second + pollInterval},
		"sooner than measured": {0, time.Second, time.Second},
		"never":                {time.Hour, time.Second, gateTimeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			err := awaitClosed(t.Context(), "service:1", c.window, func() bool { return time.Since(start) >= c.blockedAfter })
			if waited := time.Since(start); waited != c.want || (err != nil) != (c.want == gateTimeout) {
				t.Errorf("%s: waited %v, want %v: %v", name, waited, c.want, err)
			}
		})
	}
}
