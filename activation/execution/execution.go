package execution

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/activation/supervisor"
)

var errKilled = errors.New("killed on request")

type execution struct {
	id             string
	fingerprint    string // empty if it never started
	startedAt      time.Time
	stdout, stderr *output
	cancel         context.CancelCauseFunc

	done chan struct{}
	end  protocol.Execution // set before done closes
}

func neverStarted(id string) *execution {
	e := &execution{
		id: id, stdout: &output{sealed: true}, stderr: &output{sealed: true}, cancel: func(error) {}, done: make(chan struct{}),
		end: protocol.Execution{State: protocol.Killed, ExitCode: protocol.ExitKilled},
	}
	close(e.done)
	return e
}

// launch starts a command. One that the system refuses to start ends as it would in a shell.
func (t *Table) launch(command protocol.Command) (*execution, error) {
	job, err := t.shell.job(command)
	if err != nil {
		return nil, err
	}
	defer job.Extra.Close()
	if job.Stdin != nil {
		defer job.Stdin.Close()
	}
	e := &execution{id: command.ID, startedAt: time.Now(), done: make(chan struct{})}
	if e.stdout, job.Stdout, err = capture(command.StdoutMaxBytes, command.KeepEnd, t.spoolDir); err != nil {
		return nil, err
	}
	defer job.Stdout.Close()
	if e.stderr, job.Stderr, err = capture(command.StderrMaxBytes, command.KeepEnd, t.spoolDir); err != nil {
		return nil, err
	}
	defer job.Stderr.Close()

	kills := t.memory.Kills()
	running, err := t.startIn(command.Dir, job)
	if err != nil {
		fmt.Fprintf(job.Stderr, "the shell did not start: %v\n", err)
	}
	var ctx context.Context
	ctx, e.cancel = context.WithCancelCause(context.Background())
	go func() {
		defer e.cancel(nil)
		e.end.State, e.end.ExitCode = wait(ctx, running, command.Timeout)
		e.end.Duration = time.Since(e.startedAt)
		e.end.OutOfMemory = e.end.ExitCode != 0 && t.memory.Kills() > kills
		var sealing sync.WaitGroup
		sealing.Go(e.stdout.seal)
		e.stderr.seal()
		sealing.Wait()
		t.recordEnd(e)
		close(e.done)
	}()
	return e, nil
}

// startIn starts a job in dir, which is absolute or relative to the workspace.
func (t *Table) startIn(dir string, job supervisor.Job) (*supervisor.Running, error) {
	if dir == "" {
		return t.launcher.Start(job)
	}
	job.Dir = dir
	if !filepath.IsAbs(dir) {
		job.Dir = t.launcher.Dir + "/" + dir // not cleaned, since ".." may follow a symlink
	}
	// A failed start would not tell a missing folder from a missing shell.
	if err := unix.Access(job.Dir+"/.", unix.X_OK); err != nil {
		return nil, fmt.Errorf("cannot enter the working directory %q: %w", dir, err)
	}
	return t.launcher.Start(job)
}

func wait(ctx context.Context, running *supervisor.Running, timeout time.Duration) (protocol.State, int) {
	const cannotRun = 126
	if running == nil {
		return protocol.Exited, cannotRun
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	code, err := running.Wait(ctx)
	switch {
	case err == nil:
		return protocol.Exited, code
	case errors.Is(err, errKilled):
		return protocol.Killed, protocol.ExitKilled
	default:
		return protocol.TimedOut, protocol.ExitTimedOut
	}
}

func (e *execution) status() protocol.Execution {
	status := protocol.Execution{State: protocol.Running, Duration: time.Since(e.startedAt)}
	select {
	case <-e.done:
		status = e.end
	default:
	}
	status.ID, status.StartedAt = e.id, e.startedAt
	status.Stdout, status.Stderr = e.stdout.describe(), e.stderr.describe()
	return status
}
