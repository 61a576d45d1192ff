//go:build e2e

package bench

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/test/harness"
)

func describeMachine() (string, error) {
	info, err := os.ReadFile("/proc/cpuinfo")
	model := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info)
	if model == nil {
		return fmt.Sprintf("%d %s cores", runtime.NumCPU(), runtime.GOARCH), err
	}
	return fmt.Sprintf("%d cores (%s)", runtime.NumCPU(), model[1]), err
}

// residentMiB is the resident memory of a pod's first process, without its children.
func residentMiB(b *testing.B, pod *corev1.Pod) float64 {
	b.Helper()
	process, err := harness.FirstProcess(pod)
	must(b, err)
	resident, err := process.Resident()
	must(b, err)
	return float64(resident) / (1 << 20)
}

func listPods(b *testing.B, namespace, selector string) []corev1.Pod {
	b.Helper()
	pods, err := stack.Kube.CoreV1().Pods(namespace).List(b.Context(), metav1.ListOptions{LabelSelector: selector})
	must(b, err)
	return pods.Items
}

func replicas(b *testing.B, component string) []corev1.Pod {
	b.Helper()
	return listPods(b, harness.Namespace, "app.kubernetes.io/component="+component)
}

// awaitCalm gives the machine up to limit to finish what an earlier sample left it to do.
func awaitCalm(b *testing.B, limit time.Duration) {
	b.Helper()
	const window, calm = 200 * time.Millisecond, 30
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); {
		if busyPercent(b, window) <= calm {
			return
		}
	}
}

// busyPercent waits, and returns how much of its processors' time the machine has used meanwhile.
func busyPercent(b *testing.B, window time.Duration) float64 {
	idleBefore, allBefore := processorTicks(b)
	time.Sleep(window)
	idle, all := processorTicks(b)
	return 100 * (1 - (idle-idleBefore)/(all-allBefore))
}

func processorTicks(b *testing.B) (idle, all float64) {
	stat, err := os.ReadFile("/proc/stat")
	must(b, err)
	var user, nice, system float64
	_, err = fmt.Sscanf(string(stat), "cpu %f %f %f %f", &user, &nice, &system, &idle)
	must(b, err)
	return idle, user + nice + system + idle
}
