// Package history is the record of a chaos run, and the checks that judge it. The
// checks are pure functions. Making a history is left to package chaos.
package history

import (
	"time"

	"github.com/agentarea/pilotlight/test/chaos/schedule"
)

// Phase is a part of a run.
type Phase string

const (
	// Between is while the run prepares a phase, or reads back after the last. Its clients may try again.
	Between   Phase = "between phases"
	ScaleDown Phase = "scale-down"
	// Hibernation is while three instances take turns on two pods.
	Hibernation Phase = "hibernation"
	Upgrade     Phase = "upgrade"
	// Noise is while one workspace streams large answers, and another floods notifications.
	Noise  Phase = "noise"
	Faults Phase = "faults"
	// Recovery lasts from the end of the faults until all is healthy.
	Recovery Phase = "recovery"
)

// Faulty reports whether calls may fail in the phase.
func (p Phase) Faulty() bool { return p == Faults || p == Recovery }

// Kind is what a call asked for.
type Kind string

const (
	Tool     Kind = "tool call"
	List     Kind = "tool list"
	Register Kind = "instance write"
	Command  Kind = "command"
	Poll     Kind = "execution read"
	Upload   Kind = "upload"
	Download Kind = "download"
	EndTask  Kind = "task deletion"
	// Edge is a tool call that is timed onto a scale-down.
	Edge Kind = "edge call"
	// Restore is a tool call that needs another instance's pod, or that races its own instance's hibernation.
	Restore Kind = "call in turns"
	// LargeAnswer and Flood are the noisy workspaces' calls. Their clients try again when they are told to slow down.
	LargeAnswer Kind = "large answer"
	Flood       Kind = "flood"
	// LongTool, LongCommand and LongExecute begin before the upgrade, and run on through it.
	LongTool    Kind = "long tool call"
	LongCommand Kind = "long command"
	LongExecute Kind = "long synchronous command"
	// LiveProcess reconnects, after the upgrade and after the faults, to a process that E2B's SDK started before.
	// It also reads back the file of each LiveCommand that succeeded.
	LiveProcess Kind = "live process"
	LiveCommand Kind = "live command"
)

// History is all that a run did and saw. Its times count from the start of the run.
type History struct {
	Seed  uint64
	Calls []Call
	// Instances have their name for a value, and Files their digest.
	Instances, Files Ledger
	// Commands are those that were sent, by name. Runs are what the commands themselves reported.
	Commands map[string]Outcome
	Runs     []Run
	// Pods has each state in which a tenant's pod was seen.
	Pods []Pod

	// Evictions counts the instances that were found hibernated, although no client had asked for that.
	Evictions int

	Rollout Rollout
	Noise   NoiseRecord
	// EdgeCalls and PlannedFaults are how many the run set out to make.
	EdgeCalls, PlannedFaults int
	Faults                   []Fault
	// HealthyAt is when the last sign of health came, and Slowest is its name. Unhealthy names those that never did.
	HealthyAt time.Duration
	Slowest   string
	Unhealthy []string
	// Leaks are what remained after the run had deleted all that it made.
	Leaks []string
}

// Call is one thing that a client asked for. The client repeats nothing within a call.
type Call struct {
	Phase        Phase
	Kind         Kind
	Began, Ended time.Duration
	Error        string `json:",omitempty"`
	// Wrong marks an Error that no outage excuses, such as another call's answer.
	Wrong bool `json:",omitempty"`
}

// Ledger compares what clients wrote with what was there in the end. The empty value stands for absence.
type Ledger struct {
	// Writes has each key's writes, in order.
	Writes map[string][]Write
	Found  map[string]string
}

// Write may or may not have taken effect, unless it was acknowledged.
type Write struct {
	Value        string
	Acknowledged bool
}

// Outcome is what a client was told about a command.
type Outcome struct {
	Task string
	// Status is empty if the command was not acknowledged, and else the last that was read.
	Status, Error string
	ExitCode      int
}

// Run is one start of a command.
type Run struct{ Command, Pod string }

// Pod is a tenant's pod at one moment.
type Pod struct {
	Name string
	// Owner is the task or the instance on its labels, if any.
	Owner string
	// Unattested is why its attestation does not verify.
	Unattested string `json:",omitempty"`
}

// Rollout is the chart's upgrade.
type Rollout struct {
	Began, Ended time.Duration
	// Before and After name Pilotlight's pods.
	Before, After []string
}

// Fault is a fault as it was inflicted.
type Fault struct {
	Target schedule.Target
	// Ended is when the pods were dead, or the store was told to start again.
	Ended time.Duration
	// Error says why it did not take effect.
	Error string `json:",omitempty"`
}

// TimeToHealthy is the time from the end of the last fault until all was healthy.
func (h *History) TimeToHealthy() time.Duration {
	var last time.Duration
	for _, fault := range h.Faults {
		last = max(last, fault.Ended)
	}
	return h.HealthyAt - last
}

// Count returns how many of the selected calls succeeded, and how many failed.
func (h *History) Count(selected func(Call) bool) (succeeded, failed int) {
	for _, call := range h.Calls {
		switch {
		case !selected(call):
		case call.Error == "":
			succeeded++
		default:
			failed++
		}
	}
	return succeeded, failed
}

// Acknowledged counts the acknowledged writes.
func (l Ledger) Acknowledged() (n int) {
	for _, writes := range l.Writes {
		for _, write := range writes {
			if write.Acknowledged {
				n++
			}
		}
	}
	return n
}
