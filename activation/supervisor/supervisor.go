// Package supervisor runs a program so that all it starts can be found and ended.
// A pod gets no cgroups to do that with. Instead each program has a small parent of
// its own, a subreaper, from below which no setsid or double fork leads out.
//
// A supervisor takes longer to start than a shell, so one whose program left nothing behind takes another.
package supervisor

import (
	"errors"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Subcommand is the argument with which this program must call Main.
const Subcommand = "supervise"

// socketFD is the supervisor's end of its socket, on which orders come and reports go.
const socketFD = 3

// Main is the supervisor. It runs one program after another, until its socket is closed and nothing is left below it.
func Main([]string) {
	// no_new_privs belongs to a thread, and is inherited from the one that forks.
	runtime.LockOSThread()
	syscall.CloseOnExec(socketFD)
	socket := os.NewFile(socketFD, "socket")

	// A signal must not end the watch over a program, so it only refuses further orders.
	// It is caught rather than ignored, which the program would inherit.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	go func() {
		<-signals
		_ = unix.Shutdown(socketFD, unix.SHUT_RD)
	}()

	unfit := prepare()
	for {
		order, files, err := receiveOrder(socket)
		if err != nil {
			return
		}
		child, err := 0, unfit
		if err == nil {
			child, err = start(order, files)
		}
		if err != nil {
			reportFailure(socket, order, files, err)
			return
		}
		for _, file := range files {
			_ = syscall.Close(file)
		}
		report{started, int32(child)}.send(socket)
		watch(socket, child)
	}
}

func prepare() error {
	// When memory runs out, the kernel is to pick a command and not the service.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	return errors.Join(
		unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0),
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), // our memory has the secrets of earlier programs
	)
}

func start(order order, files []int) (pid int, err error) {
	attr := &syscall.ProcAttr{
		Dir: order.Dir,
		Env: Merge(order.Env, os.Environ()), // ours has only the Reaper's mark
		// In a session of its own, the program's "kill 0" spares the supervisor.
		Sys: &syscall.SysProcAttr{Setsid: true, Setctty: order.Terminal},
	}
	for _, file := range files {
		attr.Files = append(attr.Files, uintptr(file))
	}
	return syscall.ForkExec(order.Argv[0], order.Argv, attr)
}

// reportFailure also says on the program's standard error why it did not start, as a shell would.
func reportFailure(socket *os.File, order order, files []int, err error) {
	errno, _ := errors.AsType[syscall.Errno](err)
	failure := report{failed, int32(errno)}
	_, _ = syscall.Write(files[syscall.Stderr], []byte(order.Argv[0]+": "+failure.exit().Error()+"\n"))
	failure.send(socket)
}

// watch reports the child's end, and returns when nothing is left below the supervisor.
func watch(socket *os.File, child int) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WALL, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return
		}
		if pid != child {
			continue
		}
		kind := exited
		if _, err := syscall.Wait4(-1, nil, syscall.WALL|syscall.WNOHANG, nil); errors.Is(err, syscall.ECHILD) {
			kind = exitedAlone
		}
		report{kind, int32(status)}.send(socket)
	}
}
