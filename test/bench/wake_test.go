//go:build e2e

package bench

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/serving/pkg/apis/serving"

	"github.com/agentarea/pilotlight/test/harness"
)

// drowsy is the shortest idle timeout that Knative can express.
var drowsy = object{"mode": "serverless", "idle_timeout": "6s"}

// sleeper is a Knative Service that scales to zero, ours or a plain one.
type sleeper struct {
	endpoint
	namespace, service string
}

func instanceSleeper(i *harness.Instance) sleeper {
	return sleeper{throughGateway(i), i.Namespace, i.Slug}
}

// routeSleeper goes past the gateway, by Knative's route.
func routeSleeper(i *harness.Instance) sleeper {
	return sleeper{throughRoute(i.Service().Status.Address.URL.String()), i.Namespace, i.Slug}
}

func (s sleeper) livePods(b *testing.B) int {
	pods := listPods(b, s.namespace, serving.ServiceLabelKey+"="+s.service)
	return len(slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }))
}

// awaitZero waits until the Service has started, and has since lost its pod.
func (s sleeper) awaitZero(b *testing.B) {
	b.Helper()
	eventually(b, s.service+" to sleep", func() error {
		service, err := stack.Serving.ServingV1().Services(s.namespace).Get(b.Context(), s.service, metav1.GetOptions{})
		switch {
		case err != nil:
			return err
		case !service.IsReady():
			return fmt.Errorf("it is not ready: %+v", service.Status.Conditions)
		case s.livePods(b) > 0:
			return errors.New("it has a pod")
		}
		return nil
	})
}

// phases spreads wakes evenly over the second in which the kubelet looks at its containers once. Where in that
// second a wake begins decides much of its time, and each wake ends just after a look.
type phases struct{ lastLook time.Time }

// wake times work that starts at zero pods, and that must get a new one. A round has the same phase on both sides.
func (p *phases) wake(b *testing.B, s sleeper, round int, work func(session)) time.Duration {
	b.Helper()
	s.awaitZero(b)
	return p.time(b, s, round, work)
}

// time is wake for a sleeper that is known to have no pod.
func (p *phases) time(b *testing.B, s sleeper, round int, work func(session)) time.Duration {
	b.Helper()
	const goldenStep = 618 * time.Millisecond
	phase := time.Duration(round) * goldenStep % time.Second
	time.Sleep((time.Second + phase - time.Since(p.lastLook)%time.Second) % time.Second)
	took := s.first(b, work)
	if p.lastLook = time.Now(); s.livePods(b) == 0 {
		b.Fatalf("%s answered without a new pod", s.service)
	}
	return took
}

// compareWakes goes round several Services on each side, so that some are asleep while another wakes.
func compareWakes(b *testing.B, rounds int, ours, baseline []sleeper, t tool) (ourTimes, baselineTimes samples) {
	for _, s := range slices.Concat(ours, baseline) {
		s.awaitZero(b)
	}
	p := phases{time.Now()}
	side := func(sleepers []sleeper) func(int) time.Duration {
		return func(round int) time.Duration {
			return p.wake(b, sleepers[round%len(sleepers)], round, func(s session) { s.call(t) })
		}
	}
	return interleave(rounds, side(ours), side(baseline))
}

// wakes has three rows share the wakes of an image's instance, which are one's own side and the others' baseline.
func wakes(b *testing.B) {
	// Each kind has enough Services for one to be asleep again when its turn comes.
	const rounds, ofEach = 21, 4
	spec, p, profile := stack.HTTPServer(b), phases{time.Now()}, newWakeProfile(b)
	echo := func(s session) { s.call(fixtureEcho) }
	var all []sleeper
	ordinary := func(kind string, sleepers []sleeper) side {
		all = append(all, sleepers...)
		return func(round int) time.Duration {
			awaitCalm(b, time.Second)
			s := sleepers[round%len(sleepers)]
			took := p.wake(b, s, round, echo)
			profile.add(kind, s, p.lastLook.Add(-took), p.lastLook)
			return took
		}
	}
	var (
		instances []*harness.Instance
		sleepers  []sleeper
	)
	for n := range ofEach + 2 {
		instances = append(instances, stack.Create(b, spec.With(drowsy)))
		sleepers = append(sleepers, instanceSleeper(instances[n]))
	}
	keys, sides := []string{"instance"}, []side{ordinary("instance", sleepers)}
	if wanted("wake_image") {
		var services []sleeper
		plain := newPlain(b)
		for range ofEach {
			services = append(services, plain.service(corev1.Container{Image: spec["image"].(string)}))
		}
		keys, sides = append(keys, "plain"), append(sides, ordinary("plain", services))
	}
	if wanted("wake_stdio") {
		keys, sides = append(keys, "stdio"), append(sides, ordinary("stdio", stdioSleepers(b, ofEach, 0)))
	}
	if wanted("wake_hibernated") {
		// The same instances take both kinds of wake, half a cycle apart. This kind takes long to prepare.
		keys, sides = append(keys, "hibernated"), append(sides, func(round int) time.Duration {
			if round%3 != 0 {
				return skipped
			}
			n := (round + len(sleepers)/2) % len(sleepers)
			sleepers[n].awaitZero(b)
			hibernate(b, instances[n])
			awaitCalm(b, 2*time.Second)
			return p.time(b, sleepers[n], round, echo)
		})
	}
	for _, s := range all {
		s.awaitZero(b)
	}
	times := map[string]samples{}
	for n, taken := range takeTurns(rounds, sides...) {
		times[keys[n]] = taken
	}
	sheet.ReportSteps(profile.stages)
	compare := func(key string, target float64, ours, baseline string) {
		if wanted(key) {
			compareTimes(key, target, times[ours], times[baseline])
		}
	}
	compare("wake_image", 1.05, "instance", "plain")
	compare("wake_stdio", 1.15, "stdio", "instance")
	compare("wake_hibernated", 2.0, "hibernated", "instance")
}

// hibernate returns once the instance has neither a Service nor a Revision.
func hibernate(b *testing.B, i *harness.Instance) {
	b.Helper()
	i.Hibernate()
	eventually(b, "the objects of "+i.ID+" to go", func() error {
		if left := len(i.Revisions()) + len(i.Pods()); left > 0 {
			return fmt.Errorf("%d are left", left)
		}
		return nil
	})
}

// stdioSleepers checks the number of init containers, which shows by which way the image has got the bridge.
func stdioSleepers(b *testing.B, count, initContainers int) (sleepers []sleeper) {
	for range count {
		i := stack.Create(b, stack.StdioImage(b).With(drowsy))
		i.Echo()
		if got := len(i.Pods()[0].Spec.InitContainers); got != initContainers {
			b.Fatalf("its pod has %d init containers, want %d: %q", got, initContainers, i.Get().Warnings)
		}
		sleepers = append(sleepers, instanceSleeper(i))
	}
	return sleepers
}

func wakeStdioWithNoRegistry(b *testing.B) {
	var baseline []sleeper
	for range 4 {
		baseline = append(baseline, instanceSleeper(stack.Create(b, stack.HTTPServer(b).With(drowsy))))
	}
	ourTimes, baselineTimes := compareWakes(b, 6, stdioSleepers(b, 4, 1), baseline, fixtureEcho)
	compareTimes("wake_stdio_no_registry", 0, ourTimes, baselineTimes)
}

func wakeCommand(b *testing.B) {
	spec := object{"type": "command", "command": everything[0], "args": everything[1:]}.With(drowsy)
	plain, container := newPlain(b), supergateway(b)
	ours := []sleeper{instanceSleeper(stack.Create(b, spec)), instanceSleeper(stack.Create(b, spec))}
	baseline := []sleeper{plain.service(container), plain.service(container)}
	ourTimes, baselineTimes := compareWakes(b, 3, ours, baseline, everythingEcho)
	compareTimes("wake_command", 0.40, ourTimes, baselineTimes)
}

// listAsleep takes instances that sleep, and wakes each for its baseline.
func listAsleep(b *testing.B, instances []*harness.Instance) {
	list := func(s session) {
		listed, err := s.ListTools(b.Context(), nil)
		must(b, err)
		if len(listed.Tools) == 0 {
			b.Fatal("the list has no tools")
		}
	}
	var ours, baseline samples
	p := phases{time.Now()}
	for round, i := range instances {
		s := instanceSleeper(i)
		awaitCalm(b, time.Second)
		for range 15 {
			ours.AddTime(s.first(b, list))
		}
		if s.livePods(b) > 0 {
			b.Fatal("listing through the gateway woke a pod")
		}
		baseline.AddTime(p.wake(b, routeSleeper(i), round, list))
	}
	compareTimes("list_asleep", 0.01, ours, baseline)
}
