// Package process does the duties of a container's first process on Linux: it
// starts children in groups of their own, reaps every process that ends, and
// ends what a child leaves behind. It knows nothing of what children say.
package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// stopGracePeriod is how long a child has between SIGTERM and SIGKILL.
const stopGracePeriod = 2 * time.Second

// ExitError says how a process ended, or why it could not start.
type ExitError struct {
	Code   int // as a shell reports it: 126 not executable, 127 not found, 128+n signal n
	detail string
	signal syscall.Signal
}

// Signal is the one that ended the process, or 0.
func (e *ExitError) Signal() syscall.Signal { return e.signal }

func (e *ExitError) Error() string {
	if e.detail == "" {
		return fmt.Sprintf("exit code %d", e.Code)
	}
	return fmt.Sprintf("exit code %d (%s)", e.Code, e.detail)
}

// ExitOf says how a process with that status ended.
func ExitOf(status syscall.WaitStatus) *ExitError {
	if status.Signaled() {
		return &ExitError{128 + int(status.Signal()), "signal: " + status.Signal().String(), status.Signal()}
	}
	return &ExitError{Code: status.ExitStatus()}
}

// StartFailure leaves the command out: like its arguments, it may hold a secret.
func StartFailure(err error) *ExitError {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return &ExitError{Code: 127, detail: "command not found"}
	}
	var errno syscall.Errno
	if errors.As(err, &errno) {
		return &ExitError{Code: 126, detail: "command cannot be run: " + errno.Error()}
	}
	return &ExitError{Code: 126, detail: "command cannot be run"}
}

// Process is a running child. The caller closes both pipes, which only Start makes.
type Process struct {
	Stdin  *os.File
	Stdout *os.File

	reaper         *Reaper
	pid            int
	mark           string
	killsLeftovers bool // what it leaves behind is killed
	done           chan struct{}
	exit           *ExitError // set before done closes
}

// Done is closed once the process has ended and what it left behind has been killed.
func (p *Process) Done() <-chan struct{} { return p.done }

// Stop ends the process and its group, unless it has ended, and says how it ended.
func (p *Process) Stop() *ExitError {
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.done:
	case <-time.After(stopGracePeriod):
		p.Signal(syscall.SIGKILL)
		<-p.done
	}
	return p.exit
}

// Signal signals the process and its group, unless it has ended.
func (p *Process) Signal(sig syscall.Signal) {
	p.reaper.mu.Lock()
	defer p.reaper.mu.Unlock()
	if p.reaper.children[p.pid] == p { // once reaped, the pid may be someone else's
		_ = syscall.Kill(-p.pid, sig) // fails only if the group is gone
	}
}
