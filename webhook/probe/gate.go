package probe

import (
	"context"
	"fmt"
	"net"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// gateTimeout ends a wait with a message. The kubelet then starts the gate again.
const gateTimeout = time.Minute

// Gate is an init container that ends once the pod's egress policy holds. closed is
// the host and port of a live Service that the policy closes, and window is how long
// new pods have been seen to stay open.
func Gate(image, closed string, window time.Duration) corev1.Container {
	gate := container("pilotlight-gate", image, "gate", closed, window.String())
	gate.Resources = corev1.ResourceRequirements{} // It must not raise what the tenant's pod reserves.
	return gate
}

func gate(ctx context.Context, closed string, window time.Duration) error {
	host, port, err := net.SplitHostPort(closed)
	if err != nil {
		return err
	}
	return awaitClosed(ctx, closed, window, func() (blocked bool) {
		// The name must resolve, or a network that is not up yet would pass for a closed one.
		addresses, err := net.DefaultResolver.LookupHost(ctx, host)
		return err == nil && !connects(ctx, net.JoinHostPort(addresses[0], port), blockedTimeout)
	})
}

// awaitClosed waits out the window as well, since a Service that is down is silent too.
func awaitClosed(ctx context.Context, closed string, window time.Duration, blocked func() bool) error {
	start := time.Now()
	for streak := 0; ctx.Err() == nil && time.Since(start) < gateTimeout; time.Sleep(pollInterval) {
		if streak++; !blocked() {
			streak = 0
		}
		if streak >= 2 && time.Since(start) >= window && ctx.Err() == nil {
			return nil
		}
	}
	return fmt.Errorf("the pod's NetworkPolicy does not hold yet: %s can still be reached, or does not resolve; check the CNI, and that egress.allow does not cover it", closed)
}
