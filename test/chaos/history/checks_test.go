package history

import (
	"slices"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/test/chaos/schedule"
)

// sound is a history with all that faults excuse: failed calls, and writes and commands whose fate the client never learnt.
func sound() *History {
	h := &History{
		Instances: Ledger{
			Writes: map[string][]Write{"renamed": {{"a", true}, {"b", true}, {"c", false}}, "deleted": {{"a", true}, {"", true}}},
			Found:  map[string]string{"renamed": "c"},
		},
		Files: Ledger{
			Writes: map[string][]Write{"sure": {{"a", true}}, "landed": {{"b", false}}, "dropped": {{"c", false}}},
			Found:  map[string]string{"sure": "a", "landed": "b"},
		},
		Commands: map[string]Outcome{
			"done":      {Task: "one", Status: "completed"},
			"cut":       {Task: "one", Status: "failed", Error: "the sandbox was lost"},
			"unstarted": {Task: "two", Status: "failed", Error: "the command was not started: S3 is away"},
			"unsure":    {Task: "two"},
		},
		Runs:      []Run{{"done", "p1"}, {"cut", "p1"}, {"unsure", "p2"}},
		Pods:      []Pod{{Name: "p1"}, {Name: "p1", Owner: "one"}, {Name: "p2", Owner: "two"}},
		Rollout:   Rollout{Began: 2 * time.Second, Ended: 20 * time.Second, Before: []string{"old"}, After: []string{"new"}},
		EdgeCalls: 1, Evictions: 1, PlannedFaults: len(schedule.Targets), HealthyAt: time.Minute + HealthLimit,
	}
	for _, kind := range []Kind{Tool, List, Register, Command, Upload, Download, LongTool, LongCommand, LongExecute} {
		h.Calls = append(h.Calls, Call{Phase: Upgrade, Kind: kind, Began: time.Second, Ended: 3 * time.Second})
	}
	h.Noise = NoiseRecord{Answers: 1, Heard: 1}
	h.Noise.Gateways = []Memory{{Pod: "new", Limit: 1000, Resident: 400, InSockets: 100}}
	h.Calls = append(h.Calls, Call{Phase: Noise, Kind: LargeAnswer}, Call{Phase: Noise, Kind: Tool},
		Call{Phase: Noise, Kind: Flood}, Call{Phase: Noise, Kind: Flood, Error: "cut off"})
	h.Calls = append(h.Calls, Call{Phase: Between, Kind: Register, Error: "503"},
		Call{Phase: Between, Kind: LiveProcess}, Call{Phase: Faults, Kind: LiveCommand})
	h.Calls = append(h.Calls, Call{Phase: ScaleDown, Kind: Edge},
		Call{Phase: Faults, Kind: Tool}, Call{Phase: Faults, Kind: Register}, Call{Phase: Faults, Kind: Command, Error: "502"})
	for _, target := range schedule.Targets {
		h.Faults = append(h.Faults, Fault{Target: target, Ended: time.Minute})
	}
	return h
}

func broken(h *History) (names []string) {
	for _, check := range Checks {
		if len(check.Breaches(h)) > 0 {
			names = append(names, check.Name)
		}
	}
	return names
}

func add(call Call) func(*History) { return func(h *History) { h.Calls = append(h.Calls, call) } }

func drop(phase Phase, kind Kind) func(*History) {
	return func(h *History) {
		h.Calls = slices.DeleteFunc(h.Calls, func(c Call) bool { return c.Phase == phase && c.Kind == kind })
	}
}

func TestASoundHistoryPassesAndAnEmptyOneDoesNot(t *testing.T) {
	if names := broken(sound()); names != nil {
		t.Errorf("a sound history breaks %q", names)
	}
	if broken(&History{}) == nil {
		t.Error("an empty history passes")
	}
}

func TestEachFlawBreaksItsCheckAndNoOther(t *testing.T) {
	flaws := map[string]map[string]func(*History){
		"the traffic and the faults happened": {
			"no upload in the upgrade":   drop(Upgrade, Upload),
			"no long command":            drop(Upgrade, LongCommand),
			"no tool call in the faults": drop(Faults, Tool),
			"nobody noticed the faults":  func(h *History) { h.Calls[len(h.Calls)-1].Error = "" },
			"traffic before the upgrade": func(h *History) { h.Rollout.Began = 10 * time.Second },
			"no file acknowledged":       func(h *History) { delete(h.Files.Writes, "sure") },
			"a pod outlived the upgrade": func(h *History) { h.Rollout.After = h.Rollout.Before },
			"an upgrade of nothing":      func(h *History) { h.Rollout.Before = nil },
			"a fault missed":             func(h *History) { h.Faults[0].Error = "no pod runs" },
			"a fault was left out":       func(h *History) { h.PlannedFaults++ },
			"a target was spared":        func(h *History) { h.Faults[0].Target = schedule.S3 },
		},
		"the upgrade failed no call": {
			"a failed read":     add(Call{Phase: Upgrade, Kind: Poll, Error: "EOF"}),
			"a command cut off": add(Call{Phase: Upgrade, Kind: LongCommand, Error: "failed"}),
		},
		"every edge call succeeded": {
			"one failed": add(Call{Phase: ScaleDown, Kind: Edge, Error: "502"}),
			"too few":    func(h *History) { h.EdgeCalls++ },
		},
		"hibernation failed no call": {
			"one failed":  add(Call{Phase: Hibernation, Kind: Restore, Error: "503"}),
			"no eviction": func(h *History) { h.Evictions = 0 },
		},
		"a live process outlived the faults": {
			"it has ended":   add(Call{Phase: Between, Kind: LiveProcess, Error: "no such process"}),
			"not looked for": drop(Between, LiveProcess),
		},
		"the noise got through": {
			"an answer was cut off": add(Call{Phase: Noise, Kind: LargeAnswer, Error: "EOF"}),
			"too few answers":       func(h *History) { h.Noise.Answers++ },
			"no flood":              drop(Noise, Flood),
			"nothing was heard":     func(h *History) { h.Noise.Heard = 0 },
			"nobody else called":    drop(Noise, Tool),
		},
		"the noise failed no call of another workspace": {
			"a list failed": add(Call{Phase: Noise, Kind: List, Error: "429"}),
		},
		"no gateway passed half its memory limit": {
			"resident":     func(h *History) { h.Noise.Gateways[0].Resident++ },
			"in sockets":   func(h *History) { h.Noise.Gateways[0].InSockets++ },
			"killed":       func(h *History) { h.Noise.Gateways[0].Error = "no such process" },
			"no limit":     func(h *History) { h.Noise.Gateways[0].Limit = 0 },
			"read as zero": func(h *History) { h.Noise.Gateways[0].Resident = 0 },
			"not measured": func(h *History) { h.Noise.Gateways = nil },
		},
		"no answer was wrong": {
			"even in the faults": add(Call{Phase: Faults, Kind: Tool, Error: "another's", Wrong: true}),
		},
		"no acknowledged instance was lost": {
			"gone":        func(h *History) { delete(h.Instances.Found, "renamed") },
			"rolled back": func(h *History) { h.Instances.Found["renamed"] = "a" },
			"come back":   func(h *History) { h.Instances.Found["deleted"] = "a" },
		},
		"no acknowledged file was lost": {
			"gone":    func(h *History) { delete(h.Files.Found, "sure") },
			"damaged": func(h *History) { h.Files.Found["dropped"] = "x" },
		},
		"no command ran twice": {
			"in one pod":     func(h *History) { h.Runs = append(h.Runs, Run{"done", "p1"}) },
			"unacknowledged": func(h *History) { h.Runs = append(h.Runs, Run{"unsure", "p2"}) },
		},
		"every command ended with a true status": {
			"completed without running": func(h *History) { h.Runs = h.Runs[1:] },
			"ran, and denies it":        func(h *History) { h.Runs = append(h.Runs, Run{"unstarted", "p2"}) },
			"failed without a cause":    func(h *History) { h.Commands["cut"] = Outcome{Task: "one", Status: "failed"} },
			"never ended":               func(h *History) { h.Commands["cut"] = Outcome{Task: "one", Status: "running"} },
		},
		"no pod was shared": {
			"relabelled":           func(h *History) { h.Pods = append(h.Pods, Pod{Name: "p1", Owner: "two"}) },
			"a stranger's command": func(h *History) { h.Runs[2].Pod = "p1" },
		},
		"no pod was unattested": {
			"for a moment": func(h *History) { h.Pods[0].Unattested = "the pod has no attestation" },
			"never seen":   func(h *History) { h.Pods = h.Pods[:2] },
		},
		"all was healthy in time": {
			"late":         func(h *History) { h.HealthyAt++ },
			"never":        func(h *History) { h.Unhealthy = []string{"the gateway"} },
			"not measured": func(h *History) { h.HealthyAt = 0 },
		},
		"nothing leaked": {
			"a lease": func(h *History) { h.Leaks = []string{"lease 1"} },
		},
	}
	for _, check := range Checks {
		if len(flaws[check.Name]) == 0 {
			t.Errorf("nothing shows that %q can fail", check.Name)
		}
		for flaw, spoil := range flaws[check.Name] {
			h := sound()
			spoil(h)
			if names := broken(h); !slices.Equal(names, []string{check.Name}) {
				t.Errorf("%q breaks %q, want only %q", flaw, names, check.Name)
			}
		}
	}
}
