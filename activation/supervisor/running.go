package supervisor

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/agentarea/pilotlight/activation/process"
)

const (
	// killTimeout bounds the wait for processes that cannot die yet, such as on a hung disk.
	killTimeout  = 10 * time.Second
	killInterval = 5 * time.Millisecond
)

// Running is a Job that has started. End it with Wait, or with Exit and then Release or Kill.
// Its methods must not be called at the same time.
type Running struct {
	supervisor *process.Process
	socket     *os.File
	spare      chan<- *Running

	pid   int
	exit  *process.ExitError // not nil once the program has ended
	alone bool               // it left nothing behind
}

// Wait returns the program's exit code, and lets what it left in the background live on.
// If ctx ends first, Wait kills the program and all that it started, and returns ctx's cause.
func (r *Running) Wait(ctx context.Context) (int, error) {
	exit, err := r.Exit(ctx)
	if err != nil {
		r.Kill()
		return 0, err
	}
	r.Release()
	return exit.Code, nil
}

// PID waits for the program's pid. If it did not start, the error is a *process.ExitError.
func (r *Running) PID(ctx context.Context) (int, error) {
	if err := r.readUntil(ctx, func() bool { return r.pid != 0 || r.exit != nil }); err != nil {
		return 0, err
	}
	if r.pid == 0 {
		return 0, r.exit
	}
	return r.pid, nil
}

// Exit waits for the program's end. The error is ctx's cause.
func (r *Running) Exit(ctx context.Context) (*process.ExitError, error) {
	err := r.readUntil(ctx, func() bool { return r.exit != nil })
	return r.exit, err
}

func (r *Running) readUntil(ctx context.Context, enough func() bool) error {
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		_ = r.socket.SetReadDeadline(time.Now())
	})
	defer func() {
		if !stop() {
			<-interrupted
			_ = r.socket.SetReadDeadline(time.Time{})
		}
	}()
	for !enough() {
		report, err := receiveReport(r.socket)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return context.Cause(ctx)
		case err != nil:
			// The program killed its supervisor. It is ended too, since nothing would watch it.
			r.exit = r.supervisor.Stop()
			r.supervisor.KillLeftovers()
		case report.Kind == started:
			r.pid = int(report.Value)
		default:
			r.exit, r.alone = report.exit(), report.Kind == exitedAlone
		}
	}
	return nil
}

// Release lets what an ended program left in the background live on.
func (r *Running) Release() {
	if r.alone {
		select {
		case r.spare <- &Running{supervisor: r.supervisor, socket: r.socket, spare: r.spare}:
			return
		default:
		}
	}
	r.dismiss()
}

// dismiss ends the supervisor, whose orphans become ours.
func (r *Running) dismiss() {
	r.supervisor.Signal(syscall.SIGKILL)
	_ = r.socket.Close()
}

// Kill ends the program and all that it started.
func (r *Running) Kill() {
	_ = r.socket.Close()
	defer r.supervisor.KillLeftovers() // in case the supervisor is killed before its time
	limit := time.After(killTimeout)
	for {
		r.supervisor.KillDescendants()
		r.supervisor.Signal(syscall.SIGCONT) // the program may have stopped it
		select {
		case <-r.supervisor.Done():
			return
		case <-limit:
			r.supervisor.Signal(syscall.SIGKILL)
			return
		case <-time.After(killInterval):
		}
	}
}
