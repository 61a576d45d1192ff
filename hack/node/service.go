package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

const (
	startTimeout = 3 * time.Minute // generous, since compilers may be using every core
	stopGrace    = 10 * time.Second
	restartDelay = time.Second
)

// service is a program that is kept running until it is told to stop.
type service struct {
	name        string
	args        []string
	env         []string
	user        uint32
	stopSignal  syscall.Signal // SIGTERM if zero
	beforeStart func(context.Context) error
	afterStop   func(context.Context) error
	ready       func(context.Context) error
	log         io.Writer

	mu     sync.Mutex // serialises start and stop, and guards cancel
	cancel func()     // ends the program and waits for it; nil while the service is stopped
}

// start starts the service if it is stopped, and waits until it is ready.
func (s *service) start(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A program that exits before it was ever ready will not do better for waiting.
	starting, exited := context.WithCancelCause(ctx)
	defer exited(nil)
	if s.cancel == nil {
		if err := optional(ctx, s.beforeStart); err != nil {
			return err
		}
		life, end := context.WithCancel(context.WithoutCancel(ctx))
		var running sync.WaitGroup
		running.Go(func() { s.keepRunning(life, exited) })
		s.cancel = func() { end(); running.Wait() }
	}
	if err := retry(starting, startTimeout, func() error { return optional(starting, s.ready) }); err != nil {
		return cmp.Or(context.Cause(starting), fmt.Errorf("not ready after %s: %w", startTimeout, err))
	}
	return nil
}

// stop returns when the program has exited.
func (s *service) stop(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cancel != nil {
		s.cancel()
		s.cancel = nil
	}
	return optional(ctx, s.afterStop)
}

func (s *service) keepRunning(ctx context.Context, exited func(error)) {
	for {
		cmd := exec.CommandContext(ctx, s.args[0], s.args[1:]...)
		cmd.Env = append(cmd.Environ(), s.env...)
		cmd.Stdout, cmd.Stderr = s.log, s.log
		if s.user != 0 {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: s.user, Gid: s.user}}
		}
		cmd.Cancel = func() error { return cmd.Process.Signal(cmp.Or(s.stopSignal, syscall.SIGTERM)) }
		cmd.WaitDelay = stopGrace
		err := fmt.Errorf("ended: %w", cmp.Or(cmd.Run(), errors.New("exit status 0")))
		fmt.Fprintln(s.log, s.name, err)
		exited(err)
		select {
		case <-ctx.Done():
			return
		case <-time.After(restartDelay):
		}
	}
}

func optional(ctx context.Context, hook func(context.Context) error) error {
	if hook == nil {
		return nil
	}
	return hook(ctx)
}
