package pool

import (
	"context"
	"time"

	"github.com/agentarea/pilotlight/internal/telemetry"
)

// register measures the pools as one.
func register(t telemetry.Telemetry, leads func() bool, pools []*Pool) {
	misses := t.Counter("pilotlight_pool_misses_total", "Claims that found no warm pod.")
	for _, p := range pools {
		p.misses = misses
	}
	sum := func(count func(*Pool) int) func(context.Context) (map[string]int, error) {
		return func(context.Context) (map[string]int, error) {
			total := 0
			for _, p := range pools {
				total += count(p)
			}
			return map[string]int{"": total}, nil
		}
	}
	t.Census(telemetry.Census{
		Name: "pilotlight_pool_ready", Help: "Warm pods that a task could claim now.", Leads: leads,
		Take: sum(func(p *Pool) int { return len(p.claimable()) }),
	})
	t.Census(telemetry.Census{
		Name: "pilotlight_pool_target", Help: "Warm pods that the pool wants, given recent demand.", Leads: leads,
		Take: sum(func(p *Pool) int { return p.size(time.Now()) }),
	})
}
