//go:build e2e

package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/test/chaos/history"
	"github.com/agentarea/pilotlight/test/harness"
)

var warmPods = selection{harness.SandboxNamespace, labels.Status + "=waiting"}

// awaitHealth waits for every sign of health, well past the limit, so that a failure says by how much it was missed.
func (r *run) awaitHealth(clients []client) {
	r.phase = history.Recovery
	defer func() { r.phase = history.Between }()
	r.logf("%s", r.phase)
	ctx, cancel := context.WithTimeout(r.t.Context(), 2*history.HealthLimit)
	defer cancel()
	newcomer := r.newInstance(workspaces[1], r.workload)
	signs := map[string]func() error{
		"two replicas of everything": r.allReplicasReady,
		"the managers' readiness":    func() error { return r.managersReady(ctx) },
		"the managers' events":       func() error { return r.managersSubscribed(ctx) },
		"the warm pool":              func() error { return r.poolIsWarm(ctx) },
		"a new task":                 r.worker("newcomer").step,
		"a new instance": func() error {
			if err := r.create(newcomer); err != nil {
				return err
			}
			return r.serves(ctx, newcomer)
		},
	}
	for _, c := range clients {
		signs[c.name] = c.step
	}
	var waiting sync.WaitGroup
	for name, sign := range signs {
		waiting.Go(func() {
			err := retry(ctx, sign)
			r.record(func(h *history.History) {
				if h.HealthyAt = r.now(); err != nil {
					h.Unhealthy = append(h.Unhealthy, name+": "+err.Error())
				}
				h.Slowest = name
			})
		})
	}
	waiting.Wait()
}

// managersReady asks each manager, since the Service would pick one.
func (r *run) managersReady(ctx context.Context) error {
	pods, err := r.pods(ctx, program("manager"))
	if err != nil {
		return err
	}
	if pods = slices.DeleteFunc(pods, isStopping); len(pods) != replicas {
		return fmt.Errorf("there are %d", len(pods))
	}
	for _, pod := range pods {
		for _, path := range []string{"/health", "/readyz"} {
			if answer, err := r.stack.AskReplica(ctx, pod.Name, path); err != nil {
				return fmt.Errorf("%s of %s: %w: %s", path, pod.Name, err, answer)
			}
		}
	}
	return nil
}

func (r *run) managersSubscribed(ctx context.Context) error {
	const channel = "MCPServerInstanceCreated"
	options, err := redis.ParseURL(r.stack.Vars["REDIS_URL"])
	if err != nil {
		return err
	}
	bus := redis.NewClient(options)
	defer bus.Close()
	counts, err := bus.PubSubNumSub(ctx, channel).Result()
	if err == nil && counts[channel] != replicas {
		err = fmt.Errorf("%d listen to Redis", counts[channel])
	}
	return err
}

func (r *run) poolIsWarm(ctx context.Context) error {
	pods, err := r.pods(ctx, warmPods)
	if err == nil && !slices.ContainsFunc(pods, isReady) {
		err = errors.New("no pod is warm")
	}
	return err
}
