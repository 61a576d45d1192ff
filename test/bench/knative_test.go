//go:build e2e

package bench

import (
	"encoding/json"
	"testing"
)

// These settings of Knative shorten the preparation of rows, and have no part in what is timed.

// shortenFirstSleeps lets a new Service sleep as soon as an older one. It would otherwise keep its pod for 30 s.
func shortenFirstSleeps(b *testing.B) {
	configureAutoscaler(b, object{"scale-to-zero-grace-period": "6s"})
}

// withoutInitialPods has Knative give no new Revision a pod.
func withoutInitialPods(b *testing.B) {
	configureAutoscaler(b, object{"allow-zero-initial-scale": "true", "initial-scale": "0"})
}

// configureAutoscaler removes the settings again when b ends.
func configureAutoscaler(b *testing.B, settings object) {
	patch := func(data object) {
		text, err := json.Marshal(object{"data": data})
		must(b, err)
		stack.Kubectl(b, "patch", "configmap/config-autoscaler", "--namespace=knative-serving",
			"--type=merge", "--patch="+string(text))
	}
	removals := object{}
	for name := range settings {
		removals[name] = nil
	}
	b.Cleanup(func() { patch(removals) })
	patch(settings)
}

// speedUpKnative lifts its controller's limit on requests until the row ends.
func speedUpKnative(b *testing.B) {
	setEnv := func(variables ...string) {
		stack.Kubectl(b, append([]string{"set", "env", "deployment/controller", "--namespace=knative-serving"}, variables...)...)
	}
	b.Cleanup(func() { setEnv("KUBE_API_QPS-", "KUBE_API_BURST-") })
	setEnv("KUBE_API_QPS=500", "KUBE_API_BURST=1000")
}
