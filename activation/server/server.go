// Package server is the activation service: the first process of a sandbox pod, through
// which the manager runs commands and moves files. It checks tokens and speaks HTTP;
// execution, tree and rootfs do the work. docs/reference/activation.md is its manual.
package server

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/activation/execution"
	"github.com/agentarea/pilotlight/activation/process"
	"github.com/agentarea/pilotlight/activation/protocol"
)

type server struct {
	settings
	log      *slog.Logger
	reaper   *process.Reaper
	memory   *execution.Memory
	shutdown *shutdown

	activating sync.Mutex // guards failure
	failure    error      // of an activation that cannot be tried again
	sandbox    atomic.Pointer[sandbox]
	task       atomic.Pointer[protocol.Task]
}

// Serve runs the service until ctx ends, and after that until its task's files are saved.
func Serve(ctx context.Context, environ []string, log *slog.Logger) error {
	settings, err := readSettings(environ)
	if err != nil {
		return err
	}
	if err := hide(); err != nil {
		return err
	}
	syscall.Umask(0o022)
	// A container runtime passes on no open files. Whatever else started us may.
	_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
	s := &server{
		settings: settings, log: log, reaper: process.NewReaper(), memory: execution.WatchMemory(), shutdown: newShutdown(),
	}
	listener, err := net.Listen("tcp", s.listen.String())
	if err != nil {
		return err
	}
	service := &http.Server{
		Handler:           s.routes(),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       5 * time.Minute,
		MaxHeaderBytes:    8 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	defer context.AfterFunc(ctx, func() {
		s.awaitRelease()
		_ = service.Close()
	})()
	log.Info("listening", "address", listener.Addr().String(), "root_mode", s.mode)
	if err := service.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

// hide keeps commands, which share our user, out of our memory, files and environment.
func hide() error {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("making the service not dumpable: %w", err)
	}
	return nil
}

// Install copies this program to path, for a container of another image to run.
func Install(path string) error { return process.CopySelf(path) }
