//go:build e2e

package bench

import (
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/agentarea/pilotlight/hack/image"
	"github.com/agentarea/pilotlight/test/bench/figures"
)

const (
	// warmUp is enough calls for Node's compiler, and for every proxy to have its connections.
	warmUp = 1000
	calls  = 2000
)

// everything starts the protocol's reference server.
var everything = []string{"npx", "-y", "@modelcontextprotocol/server-everything@2026.8.31"}

// supergateway is installed in its image, as in its makers' own. It keeps a child for each session, and logs nothing.
func supergateway(b *testing.B) corev1.Container {
	spec := stack.Bases(b).Scripting()
	spec.Name = "bench/supergateway"
	spec.Layers = append(spec.Layers, image.Layer{{Path: "/opt/supergateway", Source: stack.NPMInstall(b, "supergateway@4.0.0")}})
	pushed, err := stack.Registry().Push(b.Context(), spec)
	must(b, err)
	return corev1.Container{Image: pushed.ByDigest, Env: npmMirror(), Command: []string{
		"node", "/opt/supergateway/node_modules/.bin/supergateway", "--stdio", strings.Join(everything, " "),
		"--outputTransport", "streamableHttp", "--stateful", "--logLevel", "none", "--port", strconv.Itoa(plainPort),
	}}
}

func npmMirror() []corev1.EnvVar {
	return []corev1.EnvVar{{Name: "NPM_CONFIG_REGISTRY", Value: stack.Vars["PILOTLIGHT_NPM_MIRROR"]}}
}

func warmUpBoth(b *testing.B, ours, baseline session, t tool) {
	interleave(warmUp, ours.sampler(t), baseline.sampler(t))
	awaitCalm(b, 5*time.Second)
}

func awaitListening(b *testing.B, address string) {
	eventually(b, address+" to listen", func() error {
		conn, err := stack.DialContext(b.Context(), "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// bridge runs each bridge as a plain pod, and calls it at the pod's own address.
func bridge(b *testing.B) {
	plain := newPlain(b)
	ourPod := plain.start(corev1.Container{
		Image: stack.ReleaseImage(b, "bridge"), Args: append([]string{"--"}, everything...),
		Env: append(npmMirror(), corev1.EnvVar{Name: "PORT", Value: strconv.Itoa(plainPort)}),
	})
	theirPod := plain.start(supergateway(b))
	connect := func(pod *corev1.Pod) session {
		address := net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(plainPort))
		awaitListening(b, address)
		return endpoint{url: "http://" + address + "/mcp"}.connect(b)
	}
	baseline := connect(theirPod)
	defer baseline.close()
	ours := connect(ourPod)
	defer ours.close()
	warmUpBoth(b, ours, baseline, everythingEcho)
	ourTimes, baselineTimes := interleave(calls, ours.sampler(everythingEcho), baseline.sampler(everythingEcho))
	compareTimes("bridge_call", 0.60, ourTimes, baselineTimes)

	var ourMemory, theirMemory samples
	for range 20 {
		for range 20 {
			ours.call(everythingEcho)
			baseline.call(everythingEcho)
		}
		ourMemory, theirMemory = append(ourMemory, residentMiB(b, ourPod)), append(theirMemory, residentMiB(b, theirPod))
	}
	sheet.Rows["bridge_memory"] = figures.Compare(ourMemory, theirMemory, "MiB", 0.25)
}
