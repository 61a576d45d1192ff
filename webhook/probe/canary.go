package probe

import (
	"context"
	"encoding/json"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/agentarea/pilotlight/webhook/isolation"
)

const (
	// enforcementTimeout is how late a policy may take hold and still count as enforced.
	enforcementTimeout = 10 * time.Second
	// steady is how many samples in a row must show the policies holding.
	steady = 3
)

// Target is the container that the subject connects to.
func Target(image string) corev1.Container { return container("target", image, "target") }

// Subject is the container that tries the target's ports. Its termination message is a Report.
func Subject(image, targetIP string) corev1.Container {
	return container("subject", image, "subject", targetIP)
}

// Sample says which of the target's ports accepted a connection at one moment.
type Sample struct {
	// Control is the port that is meant to. Without it, silence on the others proves nothing.
	Control bool `json:"control"`
	Egress  bool `json:"egress"`
	Ingress bool `json:"ingress"`
}

// Report is what the subject found.
type Report struct {
	// Held is whether the policies came to hold. If not, Last says what got through.
	Held bool   `json:"held"`
	Last Sample `json:"last"`
	// Window is how long after its start the subject last got through a closed port.
	Window        time.Duration `json:"window"`
	UserNamespace bool          `json:"userNamespace"`
}

func target(ctx context.Context) error {
	addresses, err := closedAddresses()
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	// The open ports are bound last, so an answer there shows that the others listen too.
	for _, port := range []int{
		isolation.CanaryNoEgressPort, isolation.CanaryNoIngressPort, isolation.CanaryTenantPort, isolation.CanaryOpenPort,
	} {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", ":"+strconv.Itoa(port))
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { listener.Close() })
		group.Go(func() error {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return err
				}
				_ = json.NewEncoder(conn).Encode(addresses) // Most callers have hung up already.
				conn.Close()
			}
		})
	}
	return group.Wait()
}

func subject(ctx context.Context, targetIP string) Report {
	report := observe(enforcementTimeout, func() (s Sample) {
		var dials sync.WaitGroup
		for port, result := range map[int]*bool{
			isolation.CanaryOpenPort: &s.Control, isolation.CanaryNoEgressPort: &s.Egress, isolation.CanaryNoIngressPort: &s.Ingress,
		} {
			dials.Go(func() { *result = connects(ctx, net.JoinHostPort(targetIP, strconv.Itoa(port)), blockedTimeout) })
		}
		dials.Wait()
		return s
	})
	// The node's own user namespace maps every id to itself.
	ids, err := os.ReadFile("/proc/self/uid_map")
	report.UserNamespace = err == nil && strings.Join(strings.Fields(string(ids)), " ") != "0 0 4294967295"
	return report
}

func observe(limit time.Duration, sample func() Sample) (r Report) {
	start := time.Now()
	for streak := 0; time.Since(start) < limit; time.Sleep(pollInterval) {
		r.Last = sample()
		if r.Last.Egress || r.Last.Ingress {
			r.Window = time.Since(start)
		}
		if streak++; r.Last != (Sample{Control: true}) {
			streak = 0
		}
		if r.Held = streak == steady; r.Held {
			break
		}
	}
	return r
}
