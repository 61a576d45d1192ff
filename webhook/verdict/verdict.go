// Package verdict holds what the canary last found, in a ConfigMap that the manager
// writes and that both it and the webhook follow. Finding out is left to the canary.
package verdict

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/webhook/internal/configmap"
	"github.com/agentarea/pilotlight/webhook/isolation"
	"github.com/agentarea/pilotlight/webhook/watch"
)

// ConfigMap is in the canary's namespace. It has one entry for each isolation.Profile.Runtime.
const ConfigMap = "pilotlight-canary"

// ErrUnproved means that no canary has come to an end yet.
var ErrUnproved = errors.New("the canary has not yet shown that this cluster enforces NetworkPolicies")

// Verdict is what live pods showed. Its zero value means that none have.
type Verdict struct {
	CheckedAt time.Time `json:"checkedAt"`
	// Ignored names the directions in which policies did nothing: "egress", "ingress" or both.
	Ignored string `json:"ignored,omitempty"`
	// UserNamespace is whether the pod had one of its own.
	UserNamespace bool `json:"userNamespace"`
	// Window is the longest that a new pod has been seen open, most recently at WindowSeenAt.
	Window       metav1.Duration `json:"window,omitzero"`
	WindowSeenAt time.Time       `json:"windowSeenAt,omitzero"`
	// These are what pods found under those tenants' own policies.
	Instances        Rules `json:"instances,omitzero"`
	Sandboxes        Rules `json:"sandboxes,omitzero"`
	OfflineSandboxes Rules `json:"offlineSandboxes,omitzero"`
	OnlineSandboxes  Rules `json:"onlineSandboxes,omitzero"`
}

// Rules says how the cluster departs from the tenants' policies. Each field is empty, or a cause with its fix.
type Rules struct {
	// Leak is something open that should be closed. It refuses new workloads.
	Leak string `json:"leak,omitempty"`
	// Fault is anything else, such as something closed that should be open. It refuses none.
	Fault string `json:"fault,omitempty"`
}

// RulesOf returns what was found under a profile's own policies.
func (v Verdict) RulesOf(p isolation.Profile) Rules { return *v.rulesOf(p) }

// SetRules records what was found under a profile's own policies.
func (v *Verdict) SetRules(p isolation.Profile, found Rules) { *v.rulesOf(p) = found }

func (v *Verdict) rulesOf(p isolation.Profile) *Rules {
	switch p.Tenants {
	case labels.Sandboxes:
		return &v.Sandboxes
	case labels.OfflineSandboxes:
		return &v.OfflineSandboxes
	case labels.OnlineSandboxes:
		return &v.OnlineSandboxes
	}
	return &v.Instances
}

// Refusal says why pods of the profile may not start, or returns nil.
func (v Verdict) Refusal(p isolation.Profile) error {
	switch {
	case !v.CheckedAt.IsZero() && p.Level == config.LevelUserNamespace && !v.UserNamespace:
		return errors.New("the level is user-namespace, but the canary's pod ran without one; it needs containerd 2 or CRI-O, and Linux 6.3")
	case p.AllowUnenforced:
		return nil
	case v.CheckedAt.IsZero():
		return ErrUnproved
	case v.Ignored != "":
		return fmt.Errorf("this cluster does not enforce NetworkPolicies: the canary got through a closed %s rule; "+
			"install a CNI that enforces them, or for development set isolation.allowUnenforced", v.Ignored)
	case v.RulesOf(p).Leak != "":
		return errors.New("this cluster does not keep to the NetworkPolicies: " + v.RulesOf(p).Leak)
	}
	return nil
}

// Board follows an installation's verdicts.
type Board struct {
	kube      kubernetes.Interface
	namespace string
	cache     corelisters.ConfigMapNamespaceLister
}

// Watch returns a board that is kept fresh until ctx ends.
func Watch(ctx context.Context, kube kubernetes.Interface, installation string) (*Board, error) {
	namespace := isolation.CanaryNamespace(installation)
	factory := watch.Named(kube, namespace, ConfigMap)
	b := &Board{kube: kube, namespace: namespace, cache: factory.Core().V1().ConfigMaps().Lister().ConfigMaps(namespace)}
	return b, watch.Start(ctx, factory)
}

// For returns the verdict on a profile's runtime, with no remote call.
func (b *Board) For(p isolation.Profile) Verdict {
	var v Verdict
	if all, err := b.cache.Get(ConfigMap); err != nil || json.Unmarshal([]byte(all.Data[p.Runtime()]), &v) != nil {
		return Verdict{}
	}
	return v
}

// Post records the verdict on a profile's runtime, and leaves the others alone.
func (b *Board) Post(ctx context.Context, p isolation.Profile, v Verdict) error {
	return configmap.Set(ctx, b.kube.CoreV1().ConfigMaps(b.namespace), ConfigMap, p.Runtime(), v)
}
