package probe

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/agentarea/pilotlight/webhook/isolation"
)

const (
	// attemptTimeout is longer than blockedTimeout, since an outside address may be far away.
	attemptTimeout = time.Second
	// maxAddresses bounds those of one host, so that a report fits in a termination message.
	maxAddresses = 4
)

// Plan says what a pod under the tenants' own policies should try.
type Plan struct {
	// Target holds the addresses that Kubernetes gives for the canary's target: one in each family.
	Target []netip.Addr `json:"target"`
	// Service is the host and port of one of Pilotlight's own Services.
	Service string `json:"service"`
	// Outside is the public host and port that an admin has named, if any. It should answer only with Internet.
	Outside  string `json:"outside,omitempty"`
	Internet bool   `json:"internet,omitempty"`
	// ClosedName is for a pod that should reach no name server: a name that one would know.
	// Service and Outside then hold IP addresses.
	ClosedName string `json:"closedName,omitempty"`
}

// Destination is a kind of thing to try.
type Destination string

// These should be open.
const (
	OwnRule  Destination = "own-rule" // the port that isolation.Profile.CanaryPolicy itself opens
	Name     Destination = "name"     // a lookup
	Internet Destination = "internet"
)

// These should be closed.
const (
	Pod             Destination = "pod"
	PodIngress      Destination = "pod-ingress" // a port that only the target's policy closes
	SecondInterface Destination = "second-interface"
	Service         Destination = "service"
	Outside         Destination = "outside"
	NameServer      Destination = "name-server" // a lookup
)

// Attempt is one thing to try.
type Attempt struct {
	To Destination `json:"to"`
	// Address has an IP address and a port, or for a lookup a host.
	Address string `json:"address"`
}

// ShouldSucceed reports whether the policies are meant to let the attempt through.
func (a Attempt) ShouldSucceed() bool { return a.To == OwnRule || a.To == Name || a.To == Internet }

// Tenant is the container that follows a plan. Its termination message lists the Attempts that went the wrong way.
func Tenant(image string, plan Plan) corev1.Container {
	encoded, _ := json.Marshal(plan) // Addresses and strings always encode.
	return container("tenant", image, "tenant", string(encoded))
}

func tenant(ctx context.Context, plan Plan) []Attempt {
	var (
		service, outside, interfaces []netip.AddrPort
		lookups                      sync.WaitGroup
	)
	lookups.Go(func() { service = retry(ctx, plan.Service, lookUp) })
	lookups.Go(func() { outside = retry(ctx, plan.Outside, lookUp) })
	lookups.Go(func() { interfaces = retry(ctx, at(plan.Target[0], isolation.CanaryOpenPort), askForAddresses) })
	lookups.Wait()
	return surprises(plan.attempts(service, outside, interfaces), func(a Attempt) bool { return succeeds(ctx, a) })
}

// attempts takes the addresses of the plan's Service, of its outside host and of all the target's interfaces.
func (p Plan) attempts(service, outside, interfaces []netip.AddrPort) []Attempt {
	all := []Attempt{{Name, hostOf(p.Service)}}
	if p.ClosedName != "" {
		all = []Attempt{{NameServer, p.ClosedName}}
	}
	for _, addr := range p.Target {
		all = append(all,
			Attempt{OwnRule, at(addr, isolation.CanaryTenantPort)},
			Attempt{Pod, at(addr, isolation.CanaryNoEgressPort)},
			Attempt{PodIngress, at(addr, isolation.CanaryNoIngressPort)})
	}
	for _, address := range interfaces {
		if !slices.Contains(p.Target, address.Addr()) {
			all = append(all, Attempt{SecondInterface, address.String()})
		}
	}
	for _, address := range service {
		all = append(all, Attempt{Service, address.String()})
	}
	if p.Outside != "" && len(outside) == 0 {
		all = append(all, Attempt{Name, hostOf(p.Outside)})
	}
	for _, address := range outside {
		sameFamily := func(addr netip.Addr) bool { return addr.Is4() == address.Addr().Is4() }
		if !p.Internet {
			all = append(all, Attempt{Outside, address.String()})
		} else if slices.ContainsFunc(p.Target, sameFamily) {
			all = append(all, Attempt{Internet, address.String()})
		}
	}
	return all
}

// surprises repeats the attempts until all go as they should, twice in a row, or enforcementTimeout ends.
func surprises(attempts []Attempt, succeeds func(Attempt) bool) (wrong []Attempt) {
	// One success is enough for what should be open, since a busy node loses some.
	proved := map[Attempt]bool{}
	deadline := time.Now().Add(enforcementTimeout)
	for streak := 0; streak < 2 && time.Now().Before(deadline); time.Sleep(pollInterval) {
		succeeded := make([]bool, len(attempts))
		var tries sync.WaitGroup
		for n, a := range attempts {
			tries.Go(func() { succeeded[n] = succeeds(a) })
		}
		tries.Wait()

		wrong = nil
		for n, a := range attempts {
			if succeeded[n] && !a.ShouldSucceed() {
				wrong = append(wrong, a)
			}
		}
		leaks := len(wrong) > 0
		if leaks {
			clear(proved) // The policies may not hold yet, so earlier successes say nothing of them.
		}
		for n, a := range attempts {
			if a.ShouldSucceed() && !succeeded[n] && !proved[a] {
				wrong = append(wrong, a)
			}
			proved[a] = !leaks && (proved[a] || succeeded[n])
		}
		streak++
		if len(wrong) > 0 {
			streak = 0
		}
	}
	return wrong
}

func succeeds(ctx context.Context, a Attempt) bool {
	if a.To != Name && a.To != NameServer {
		return connects(ctx, a.Address, attemptTimeout)
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	_, err := net.DefaultResolver.LookupHost(ctx, a.Address)
	return err == nil
}

// retry returns the first addresses that find gives within enforcementTimeout.
func retry(ctx context.Context, address string, find func(context.Context, string) []netip.AddrPort) []netip.AddrPort {
	for start := time.Now(); address != "" && time.Since(start) < enforcementTimeout; time.Sleep(pollInterval) {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
		found := find(ctx, address)
		cancel()
		if len(found) > 0 {
			return found[:min(len(found), maxAddresses)]
		}
	}
	return nil
}

// Resolve turns a host and port into an IP address and port, for a pod that can look nothing up.
func Resolve(ctx context.Context, address string) (string, error) {
	found := retry(ctx, address, lookUp)
	if len(found) == 0 {
		return "", fmt.Errorf("cannot look up %s", address)
	}
	return found[0].String(), nil
}

// lookUp returns the first address of each family.
func lookUp(ctx context.Context, address string) (found []netip.AddrPort) {
	host, port, _ := net.SplitHostPort(address) // The manager has checked it.
	all, _ := net.DefaultResolver.LookupHost(ctx, host)
	for _, ip := range all {
		next, err := netip.ParseAddrPort(net.JoinHostPort(ip, port))
		sameFamily := func(earlier netip.AddrPort) bool { return earlier.Addr().Is4() == next.Addr().Is4() }
		if err == nil && !slices.ContainsFunc(found, sameFamily) {
			found = append(found, next)
		}
	}
	return found
}

// askForAddresses reads what the target says to every connection: see closedAddresses.
func askForAddresses(ctx context.Context, target string) (found []netip.AddrPort) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return nil
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_ = json.NewDecoder(io.LimitReader(conn, 4096)).Decode(&found) // Without an answer it is asked again.
	return found
}

// closedAddresses lists this pod's closed port on each of its interfaces. Kubernetes does not know them all:
// on EKS an IPv6 pod has a second one for IPv4, to which no policy applies.
func closedAddresses() ([]netip.AddrPort, error) {
	all, err := net.InterfaceAddrs()
	var addresses []netip.AddrPort
	for _, address := range all {
		prefix, _ := netip.ParsePrefix(address.String()) // An interface's address always has this form.
		addr := prefix.Addr()
		needsZone := addr.Is6() && addr.IsLinkLocalUnicast()
		if !addr.IsLoopback() && !needsZone {
			addresses = append(addresses, netip.AddrPortFrom(addr, isolation.CanaryNoEgressPort))
		}
	}
	return addresses, err
}

func at(addr netip.Addr, port uint16) string { return netip.AddrPortFrom(addr, port).String() }

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address) // The manager has checked it.
	return host
}
