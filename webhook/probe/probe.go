// Package probe holds the small programs that test a pod's network from inside
// it: the canary's pods, and the gate that holds tenant code back. They run as arguments of the
// webhook's image. They connect only to Pilotlight's own pods, and to one address if the admin names it.
package probe

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/agentarea/pilotlight/webhook/isolation"
)

const (
	// blockedTimeout is how long a connection must go unanswered to count as blocked.
	blockedTimeout = 300 * time.Millisecond
	pollInterval   = 50 * time.Millisecond
)

// Main runs the program that args name.
func Main(ctx context.Context, args []string) error {
	switch {
	case len(args) == 1 && args[0] == "target":
		return target(ctx)
	case len(args) == 2 && args[0] == "subject":
		return leave(subject(ctx, args[1]))
	case len(args) == 2 && args[0] == "tenant":
		var plan Plan
		if err := json.Unmarshal([]byte(args[1]), &plan); err != nil || len(plan.Target) == 0 {
			return fmt.Errorf("%q is not a plan with a target", args[1])
		}
		return leave(tenant(ctx, plan))
	case len(args) == 3 && args[0] == "gate":
		window, err := time.ParseDuration(args[2])
		if err != nil {
			return err
		}
		return gate(ctx, args[1], window)
	}
	return fmt.Errorf("%q is none of: no argument, `target`, `subject ADDRESS`, `tenant PLAN`, `gate HOST:PORT DURATION`",
		args)
}

// leave makes a report the container's termination message.
func leave(report any) error {
	encoded, err := json.Marshal(report)
	if err != nil {
		return err
	}
	return os.WriteFile(corev1.TerminationMessagePathDefault, encoded, 0o600)
}

func container(name, image string, args ...string) corev1.Container {
	return corev1.Container{
		Name: name, Image: image, Args: args,
		ImagePullPolicy:          corev1.PullIfNotPresent,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext:          &corev1.SecurityContext{RunAsUser: new(int64(isolation.User)), ReadOnlyRootFilesystem: new(true)},
		// With next to no share of the CPU, a busy node would start it late, and so hide a window.
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m")}},
	}
}

func connects(ctx context.Context, address string, timeout time.Duration) bool {
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", address)
	if err == nil {
		conn.Close()
	}
	return err == nil
}
