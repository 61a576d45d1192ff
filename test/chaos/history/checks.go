package history

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/agentarea/pilotlight/test/chaos/schedule"
)

// HealthLimit is how long after the last fault all must be healthy.
const HealthLimit = 60 * time.Second

// Check is a promise, and a function that returns each breach of it.
type Check struct {
	Name     string
	Breaches func(*History) []string
}

// Checks must all hold.
var Checks = []Check{
	{"the traffic and the faults happened", happened},
	{"the upgrade failed no call", upgradeFailures},
	{"every edge call succeeded", edgeFailures},
	{"hibernation failed no call", hibernationFailures},
	{"a live process outlived the faults", liveFailures},
	{"the noise got through", noiseHappened},
	{"the noise failed no call of another workspace", bystanderFailures},
	{"no gateway passed half its memory limit", greedyGateways},
	{"no answer was wrong", wrongAnswers},
	{"no acknowledged instance was lost", func(h *History) []string { return h.Instances.lost() }},
	{"no acknowledged file was lost", func(h *History) []string { return h.Files.lost() }},
	{"no command ran twice", repeatedCommands},
	{"every command ended with a true status", untrueStatuses},
	{"no pod was shared", sharedPods},
	{"no pod was unattested", unattestedPods},
	{"all was healthy in time", lateHealth},
	{"nothing leaked", func(h *History) []string { return h.Leaks }},
}

type breaches []string

func (b *breaches) addf(format string, args ...any) { *b = append(*b, fmt.Sprintf(format, args...)) }

// happened keeps a run that did nothing from passing.
func happened(h *History) []string {
	var b breaches
	for _, kind := range []Kind{Tool, List, Register, Command, Upload, Download} {
		if n, _ := h.Count(func(c Call) bool { return c.Kind == kind && h.Rollout.meets(c) }); n == 0 {
			b.addf("no %s succeeded during the upgrade", kind)
		}
	}
	// An outage of S3 may last as long as the faults, so these need only have been tried.
	for _, kind := range []Kind{Tool, Register, Command, LiveCommand} {
		if succeeded, failed := h.Count(func(c Call) bool { return c.Kind == kind && c.Phase == Faults }); succeeded+failed == 0 {
			b.addf("no %s was made during the faults", kind)
		}
	}
	if succeeded, failed := h.Count(func(c Call) bool { return c.Phase == Faults }); succeeded == 0 || failed == 0 {
		b.addf("during the faults %d calls succeeded and %d failed; there must be some of each", succeeded, failed)
	}
	for _, kind := range []Kind{LongTool, LongCommand, LongExecute} {
		if succeeded, failed := h.Count(func(c Call) bool { return c.Kind == kind && h.Rollout.meets(c) }); succeeded+failed == 0 {
			b.addf("no %s met the upgrade", kind)
		}
	}
	if h.Instances.Acknowledged() == 0 || h.Files.Acknowledged() == 0 {
		b.addf("%d writes of instances and %d of files were acknowledged", h.Instances.Acknowledged(), h.Files.Acknowledged())
	}

	if len(h.Rollout.Before) == 0 {
		b.addf("the upgrade had no pod to replace")
	}
	for _, pod := range h.Rollout.Before {
		if slices.Contains(h.Rollout.After, pod) {
			b.addf("the upgrade did not replace %s", pod)
		}
	}
	if len(h.Faults) != h.PlannedFaults {
		b.addf("%d of %d faults were inflicted", len(h.Faults), h.PlannedFaults)
	}
	for _, fault := range h.Faults {
		if fault.Error != "" {
			b.addf("a fault missed %s: %s", fault.Target, fault.Error)
		}
	}
	for _, target := range schedule.Targets {
		if !slices.ContainsFunc(h.Faults, func(f Fault) bool { return f.Target == target }) {
			b.addf("no fault hit %s", target)
		}
	}
	return b
}

func (r Rollout) meets(c Call) bool { return c.Began < r.Ended && c.Ended > r.Began }

func (h *History) failures(selected func(Call) bool) breaches {
	var b breaches
	for _, call := range h.Calls {
		if call.Error != "" && selected(call) {
			b.addf("%s from %.1fs to %.1fs: %s", call.Kind, call.Began.Seconds(), call.Ended.Seconds(), call.Error)
		}
	}
	return b
}

func upgradeFailures(h *History) []string {
	return h.failures(func(c Call) bool { return c.Phase == Upgrade })
}

func edgeFailures(h *History) []string {
	b := h.failures(func(c Call) bool { return c.Phase == ScaleDown })
	if succeeded, failed := h.Count(func(c Call) bool { return c.Kind == Edge }); succeeded+failed < max(h.EdgeCalls, 1) {
		b.addf("only %d of %d were made", succeeded+failed, h.EdgeCalls)
	}
	return b
}

func hibernationFailures(h *History) []string {
	b := h.failures(func(c Call) bool { return c.Phase == Hibernation })
	if h.Evictions == 0 {
		b.addf("no instance was hibernated to make room for another")
	}
	return b
}

func liveFailures(h *History) []string {
	afterFaults := func(c Call) bool { return c.Kind == LiveProcess && c.Phase == Between }
	b := h.failures(afterFaults)
	if succeeded, failed := h.Count(afterFaults); succeeded+failed == 0 {
		b.addf("nobody looked for it")
	}
	return b
}

func wrongAnswers(h *History) []string { return h.failures(func(c Call) bool { return c.Wrong }) }

// lost finds the keys that hold neither their last acknowledged value nor one that was sent after it.
func (l Ledger) lost() []string {
	var b breaches
	for _, key := range slices.Sorted(maps.Keys(l.Writes)) {
		possible := []string{""}
		for _, write := range l.Writes[key] {
			if write.Acknowledged {
				possible = nil
			}
			possible = append(possible, write.Value)
		}
		if !slices.Contains(possible, l.Found[key]) {
			b.addf("%s is %q, want one of %q", key, l.Found[key], possible)
		}
	}
	return b
}

// podsOf returns where each command started, once for each start.
func (h *History) podsOf() map[string][]string {
	pods := map[string][]string{}
	for _, run := range h.Runs {
		pods[run.Command] = append(pods[run.Command], run.Pod)
	}
	return pods
}

func repeatedCommands(h *History) []string {
	var b breaches
	for command, pods := range h.podsOf() {
		if len(pods) > 1 {
			b.addf("%s ran in %v", command, pods)
		}
	}
	return b
}

func untrueStatuses(h *History) []string {
	var b breaches
	pods := h.podsOf()
	for command, outcome := range h.Commands {
		switch ran := len(pods[command]) > 0; outcome.Status {
		case "":
		case "completed":
			if !ran && outcome.ExitCode == 0 {
				b.addf("%s is completed, and never ran", command)
			}
		case "failed", "cancelled":
			if outcome.Error == "" || ran && strings.Contains(outcome.Error, "was not started") {
				b.addf("%s is %s with the error %q, and ran in %v", command, outcome.Status, outcome.Error, pods[command])
			}
		default:
			b.addf("%s stayed %s", command, outcome.Status)
		}
	}
	return b
}

// sharedPods goes by the pods' labels, and also by what really ran in them.
func sharedPods(h *History) []string {
	owners := map[string][]string{}
	add := func(pod, owner string) {
		if owner != "" && !slices.Contains(owners[pod], owner) {
			owners[pod] = append(owners[pod], owner)
		}
	}
	for _, pod := range h.Pods {
		add(pod.Name, pod.Owner)
	}
	for _, run := range h.Runs {
		add(run.Pod, h.Commands[run.Command].Task)
	}
	var b breaches
	for pod, all := range owners {
		if len(all) > 1 {
			b.addf("%s served %v", pod, all)
		}
	}
	return b
}

func unattestedPods(h *History) []string {
	var b breaches
	seen := map[string]bool{}
	for _, pod := range h.Pods {
		if seen[pod.Name] = true; pod.Unattested != "" {
			b.addf("%s: %s", pod.Name, pod.Unattested)
		}
	}
	for _, run := range h.Runs {
		if !seen[run.Pod] {
			b.addf("%s ran in %s, whose attestation was never seen", run.Command, run.Pod)
		}
	}
	return b
}

func lateHealth(h *History) []string {
	if took := h.TimeToHealthy(); len(h.Unhealthy) == 0 && (took < 0 || took > HealthLimit) {
		return []string{fmt.Sprintf("it took %.1fs; the limit is %.0fs", took.Seconds(), HealthLimit.Seconds())}
	}
	return h.Unhealthy
}
