package execution

import "slices"

// Status is where an execution is in its life.
type Status string

const (
	// Queued waits for its turn, or for its task's sandbox.
	Queued Status = "queued"
	// Claimed has a sandbox, whose files are being brought up to date. It is skipped if they are.
	Claimed Status = "claimed"
	// Running is recorded before the command is sent, so from here on it may have started.
	Running Status = "running"
	// Completed has a result, whatever its exit code, and its files are committed.
	Completed Status = "completed"
	// Failed has an error, which says whether the command ran.
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
)

// next is the state machine. Nothing leads back, so no command is sent to two sandboxes.
var next = map[Status][]Status{
	Queued:  {Claimed, Running, Failed, Cancelled},
	Claimed: {Running, Failed, Cancelled},
	Running: {Completed, Failed, Cancelled},
}

// Ended reports whether the status is final.
func (s Status) Ended() bool { return len(next[s]) == 0 }

// sources returns the statuses that may be changed to s. One that is not final may be recorded again.
func (s Status) sources() (sources []string) {
	for from, to := range next {
		if from == s || slices.Contains(to, s) {
			sources = append(sources, string(from))
		}
	}
	return sources
}
