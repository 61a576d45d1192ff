package backend

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
)

const (
	probeInterval = 50 * time.Millisecond
	// certificateTimeout covers the moment in which an ingress shows its default certificate for a new route.
	certificateTimeout = 2 * time.Second
)

// Await waits until an instance has started, or is known not to, and returns it as it is then.
func (b *Backends) Await(ctx context.Context, entry *directory.Entry) (*directory.Entry, error) {
	return b.await(ctx, entry, nil, false)
}

// await is Await that also waits until via, unless that is nil, can reach the instance.
// In that case a hibernated instance is restored if mayRestore is set, and refused if not.
func (b *Backends) await(
	ctx context.Context, first *directory.Entry, via backend, mayRestore bool,
) (*directory.Entry, error) {
	began, timeout := time.Now(), b.config.StartupTimeout
	var untrustedSince time.Time
	for {
		entry, err := b.config.Instances.Latest(ctx, first)
		if errors.Is(err, store.ErrNotFound) && spec.IsUUID(first.AskedAs) {
			return nil, call.ErrUnknownID
		}
		if err != nil {
			return nil, err
		}
		if entry.WorkspaceID != first.WorkspaceID {
			return nil, replaced() // The caller was let in for another workspace.
		}
		status := entry.Current()
		if !status.HeldSince.IsZero() {
			// A volume changes hands: the old pod's calls end, the new one starts, and perhaps the old one again.
			timeout = 3 * b.config.StartupTimeout
			if call.Responds(ctx) && status.Phase == instance.Starting && status.Address != "" {
				return entry, nil // One of those calls cannot end without this response.
			}
		}
		awaited, pause := status.Detail, timeout-time.Since(began)
		switch {
		case status.Phase == instance.Starting:
		case status.Phase == instance.Failed:
			return nil, startFailure(status)
		case !status.Phase.Routable():
			return nil, &call.Refusal{
				Code: http.StatusServiceUnavailable, RetryAfter: time.Second, Starting: true,
				Message: "the instance was stopped; the request was not forwarded, and repeating it starts the instance",
			}
		case via == nil || status.Phase == instance.Remote:
			return entry, nil
		case status.Phase == instance.Hibernated && call.Responds(ctx) && entry.Status.Address != "":
			return entry, nil // The pod waits for a call that cannot end without this response.
		case status.Phase == instance.Hibernated:
			if err := b.restore(ctx, entry, mayRestore); err != nil {
				return nil, err
			}
		case status.Restoring && (status.Split == "" || !b.config.CallRevisions):
		default:
			if err = via.probe(ctx, entry); err == nil {
				return entry, nil
			}
			if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
				untrustedSince = cmp.Or(untrustedSince, time.Now())
				if time.Since(untrustedSince) >= certificateTimeout {
					return nil, untrustedRoute(untrusted)
				}
			}
			awaited, pause = "Knative's route does not answer: "+err.Error(), probeInterval
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-entry.Outdated.Done():
		case <-time.After(pause):
		}
		if time.Since(began) >= timeout {
			cause := fmt.Sprintf("not ready within %v: %s", timeout, awaited)
			return nil, startFailure(instance.Status{Failure: cause})
		}
	}
}

// restore ends a hibernation that began after the call was admitted.
func (b *Backends) restore(ctx context.Context, entry *directory.Entry, allowed bool) error {
	if !allowed {
		const message = "the instance is hibernated; the request was not forwarded"
		return call.RefuseForNow(http.StatusServiceUnavailable, message, time.Second)
	}
	done, err := b.config.Policy.Admit(ctx, entry.Instance)
	if err == nil {
		done() // The call is counted already.
	}
	return err
}

func replaced() *call.Refusal {
	const message = "the instance was replaced; the request was not forwarded"
	return call.RefuseForNow(http.StatusServiceUnavailable, message, time.Second)
}

func startFailure(status instance.Status) *call.Refusal {
	return &call.Refusal{
		Code:         http.StatusServiceUnavailable,
		Message:      "the server failed to start: " + status.Failure,
		RetryAfter:   max(time.Until(status.RetryAt), time.Second),
		StartFailure: status.Failure,
	}
}

// untrustedRoute explains a route that Knative's cluster-local-domain-tls has given a certificate from an unknown CA.
func untrustedRoute(cause error) *call.Refusal {
	return &call.Refusal{
		Code: http.StatusBadGateway,
		Message: "the gateway does not trust Knative's route, so the request was not forwarded; add the CA of " +
			"cluster-local-domain-tls to the chart's caBundle, or set knative.callPath=revision: " + cause.Error(),
	}
}
