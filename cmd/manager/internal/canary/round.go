package canary

import (
	"context"
	"errors"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/podmeta"
	"github.com/agentarea/pilotlight/webhook/isolation"
	"github.com/agentarea/pilotlight/webhook/probe"
	"github.com/agentarea/pilotlight/webhook/verdict"
)

const (
	roundTimeout = 2 * time.Minute
	// windowMemory is long, because a round can miss a window that is only sometimes there.
	windowMemory = 7 * 24 * time.Hour
)

var errTaken = errors.New("another round is under way")

// runRound starts a target, and posts what the pods beside it report.
func (c *Canary) runRound(ctx context.Context, previous verdict.Verdict) error {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	if err := c.copyPullSecrets(ctx); err != nil {
		return err
	}
	for _, p := range c.Sharing {
		if err := c.Policies.ProtectCanary(ctx, p); err != nil {
			return err
		}
	}
	target, err := c.startTarget(ctx)
	if err != nil {
		return err
	}
	defer c.remove(ctx, target)
	running, err := c.await(ctx, target, corev1.PodRunning)
	if err != nil {
		return err
	}
	found, err := c.tryAll(ctx, running, previous)
	if err != nil {
		return err
	}
	for _, p := range c.Sharing {
		c.logVerdict(p, found)
	}
	return c.Verdicts.Post(ctx, c.Profile, found)
}

// tryAll runs the subject, under the canary's own policies, and a pod for each kind of tenant.
func (c *Canary) tryAll(ctx context.Context, target *corev1.Pod, previous verdict.Verdict) (verdict.Verdict, error) {
	var report probe.Report
	rules := make([]verdict.Rules, len(c.Sharing))
	pods, ctx := errgroup.WithContext(ctx)
	subject := c.podBeside(target, probe.Subject(c.Image, target.Status.PodIP))
	pods.Go(func() error { return c.runToEnd(ctx, subject, &report) })
	for i, p := range c.Sharing {
		pods.Go(func() (err error) {
			rules[i], err = c.tryAsTenants(ctx, p, target)
			return err
		})
	}
	if err := pods.Wait(); err != nil {
		return verdict.Verdict{}, err
	}
	found, err := judge(report, previous, time.Now())
	// Where no policy holds, the tenants' own add nothing.
	if found.Ignored == "" {
		for i, p := range c.Sharing {
			found.SetRules(p, rules[i])
		}
	}
	return found, err
}

func (c *Canary) logVerdict(p isolation.Profile, found verdict.Verdict) {
	log, rules := c.Log.With("tenants", p.Tenants, "runtime", p.Runtime()), found.RulesOf(p)
	switch refusal := found.Refusal(p); {
	case refusal != nil:
		log.Error("isolation does not hold, so new workloads are refused", "reason", refusal)
	case found.Ignored != "" || rules.Leak != "":
		log.Warn("tenants run without network isolation, as ISOLATION_ALLOW_UNENFORCED permits",
			"ignored", found.Ignored, "leak", rules.Leak)
	case rules.Fault != "":
		log.Error("the tenants' network is not as their policies say", "reason", rules.Fault)
	}
}

// startTarget also takes the round for this replica, since the target's name is fixed.
func (c *Canary) startTarget(ctx context.Context) (*corev1.Pod, error) {
	target := c.pod(probe.Target(c.Image))
	target.Name = target.GenerateName + labels.Hash(8, c.Profile.Runtime())
	for _, p := range c.Sharing {
		metav1.SetMetaDataLabel(&target.ObjectMeta, isolation.CanaryLabel(p.Tenants), "true")
	}
	owners, err := podmeta.NamespaceOwner(ctx, c.Kube.CoreV1(), c.namespace())
	if err != nil {
		return nil, err
	}
	target.OwnerReferences = owners
	started, err := c.create(ctx, target)
	if !apierrors.IsAlreadyExists(err) {
		return started, err
	}
	if held, err := c.pods().Get(ctx, target.Name, metav1.GetOptions{}); err == nil && time.Since(held.CreationTimestamp.Time) > roundTimeout {
		c.remove(ctx, held) // Its manager died.
	}
	return nil, errTaken
}

// judge turns a report into a verdict, unless it proves nothing either way.
func judge(report probe.Report, previous verdict.Verdict, now time.Time) (verdict.Verdict, error) {
	found := verdict.Verdict{CheckedAt: now.UTC(), UserNamespace: report.UserNamespace}
	if now.Sub(previous.WindowSeenAt) < windowMemory {
		found.Window, found.WindowSeenAt = previous.Window, previous.WindowSeenAt
	}
	var ignored []string
	if report.Last.Egress {
		ignored = append(ignored, "egress")
	}
	if report.Last.Ingress {
		ignored = append(ignored, "ingress")
	}
	found.Ignored = strings.Join(ignored, " and ")
	switch {
	case !report.Held && found.Ignored == "":
		return verdict.Verdict{}, errors.New("the canary's pods did not steadily reach each other on the port that their policy opens")
	case report.Held && report.Window > 0:
		found.Window.Duration, found.WindowSeenAt = max(found.Window.Duration, report.Window.Truncate(time.Millisecond)+time.Millisecond), found.CheckedAt
	}
	return found, nil
}
