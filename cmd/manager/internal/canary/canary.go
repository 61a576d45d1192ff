// Package canary finds out whether isolation holds, by trying it: dry runs show that the webhook admits and
// refuses, and live pods show that the cluster enforces policies, and the tenants' own rules as they are meant.
// Refusing workloads is left to those who call Check, and to the webhook.
package canary

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/internal/netguard"
	"github.com/agentarea/pilotlight/webhook/isolation"
	"github.com/agentarea/pilotlight/webhook/keys"
	"github.com/agentarea/pilotlight/webhook/policy"
	"github.com/agentarea/pilotlight/webhook/verdict"
)

const (
	tick = 250 * time.Millisecond
	// The webhook is asked this often while it works, and this often while it does not.
	admissionPeriod, admissionRetry = 5 * time.Second, 500 * time.Millisecond
	// A round is repeated this soon after a verdict that refuses workloads, and this soon after none.
	refusalRetry, roundRetry = 15 * time.Second, 2 * time.Second
	// faultRetry is longer, since an outside address may be down for long, and no workload waits.
	faultRetry = time.Minute
	// minShelfLife keeps a short interval from refusing workloads while a full cluster has no room for a round.
	minShelfLife = time.Hour
	firstWait    = time.Minute
)

// Canary watches over one kind of tenant. Every manager runs one; they share rounds and verdicts.
type Canary struct {
	Log         *slog.Logger
	Kube        kubernetes.Interface
	Keys        *keys.Ring
	Verdicts    *verdict.Board
	Profile     isolation.Profile
	Image       string
	Interval    time.Duration
	PullSecrets []string
	Placement   config.Placement
	Policies    *policy.Restorer
	// Sharing holds every profile with this one's runtime, itself included. A round tries the rules of each.
	Sharing []isolation.Profile
	// Allow is EGRESS_ALLOW, and Outside is ISOLATION_CANARY_ADDRESS.
	Allow   []netguard.Rule
	Outside string

	mu sync.Mutex
	// admission is what is wrong with admitting pods, and round is why the last round came to nothing.
	admission, round error
}

// Check says why new workloads must be refused, or returns nil. It makes no remote call.
func (c *Canary) Check() error { return c.CheckFor(c.Profile) }

// CheckFor is Check, for one of the profiles in Sharing.
func (c *Canary) CheckFor(p isolation.Profile) error {
	admission, round := c.troubles()
	if admission != nil {
		return admission
	}
	found := c.Verdicts.For(c.Profile)
	err := found.Refusal(p)
	if err == nil && !c.Profile.AllowUnenforced && round != nil && time.Since(found.CheckedAt) > max(3*c.Interval, minShelfLife) {
		return fmt.Errorf("the canary last showed that isolation holds at %s: %w", found.CheckedAt.Format(time.RFC3339), round)
	}
	if errors.Is(err, verdict.ErrUnproved) && round != nil {
		return fmt.Errorf("%w: %w", err, round)
	}
	return err
}

// Fault says what is wrong with the tenants' rules although workloads may start, or returns "".
func (c *Canary) Fault() string { return c.Verdicts.For(c.Profile).RulesOf(c.Profile).Fault }

func (c *Canary) troubles() (admission, round error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.admission, c.round
}

// note records a trouble or its end, and logs it when it is news.
func (c *Canary) note(trouble *error, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil && *trouble == nil {
		c.Log.Warn("cannot show that isolation holds", "tenants", c.Profile.Tenants, "error", err)
	}
	*trouble = err
}

// AwaitFirst waits up to a minute for a first verdict, good or bad, so that a new installation does not begin by refusing work.
func (c *Canary) AwaitFirst(ctx context.Context) {
	_ = wait.PollUntilContextTimeout(ctx, tick, firstWait, true, func(context.Context) (bool, error) { // Check tells how it ended.
		admission, _ := c.troubles()
		return !c.Verdicts.For(c.Profile).CheckedAt.IsZero() || apierrors.IsForbidden(admission), nil
	})
}

// Run checks until ctx ends.
func (c *Canary) Run(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { c.watchAdmission(ctx) })
	loops.Go(func() { c.runRounds(ctx) })
	loops.Wait()
}

func (c *Canary) watchAdmission(ctx context.Context) {
	failures := 0
	for pause := time.Duration(0); clock.Sleep(ctx, pause); {
		err := c.tryAdmission(ctx)
		if failures, pause = failures+1, admissionRetry; err == nil {
			failures, pause = 0, admissionPeriod
		}
		// One lost call, as when a replica stops, is no outage.
		if failures != 1 && ctx.Err() == nil {
			c.note(&c.admission, err)
		}
	}
}

func (c *Canary) runRounds(ctx context.Context) {
	started := time.Now()
	for clock.Sleep(ctx, tick) {
		previous := c.Verdicts.For(c.Profile)
		if !c.due(previous, started, time.Now()) {
			c.note(&c.round, nil)
			continue
		}
		if admission, _ := c.troubles(); admission != nil {
			continue
		}
		if err := c.runRound(ctx, previous); !errors.Is(err, errTaken) && ctx.Err() == nil {
			c.note(&c.round, err)
		}
		clock.Sleep(ctx, roundRetry)
	}
}

func (c *Canary) due(last verdict.Verdict, started, now time.Time) bool {
	period := c.Interval
	leaks := func(p isolation.Profile) bool { return last.Refusal(p) != nil }
	if last.Refusal(c.Profile) != nil {
		period = min(period, refusalRetry)
	} else if last.RulesOf(c.Profile).Fault != "" || slices.ContainsFunc(c.Sharing, leaks) {
		period = min(period, faultRetry)
	}
	return last.CheckedAt.Before(started) || now.Sub(last.CheckedAt) >= period
}
