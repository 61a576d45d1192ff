package node

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/hack/cgroup"
	"github.com/agentarea/pilotlight/hack/command"
)

const stopTimeout = 2 * time.Minute

// ErrNotRoot says why the node cannot be started or stopped.
var ErrNotRoot = errors.New(`the local stack needs root, for its namespaces and cgroups; run make with: sudo env "PATH=$PATH" make`)

func podCgroup() cgroup.Group { return cgroup.Group{Mount: "/sys/fs/cgroup", Name: nodeName} }

// Start runs program, a build of hack/cmd/node, as the keeper of a new node that outlives the caller.
// The node is still booting when Start returns; Resume waits for it.
func Start(ctx context.Context, program string, config Config) (*Node, error) {
	input, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	log, err := os.Create(config.Layout.log("node"))
	if err != nil {
		return nil, err
	}
	defer log.Close()

	// The keeper would otherwise hold the caller's inherited pipes and locks for as long as it lives.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return nil, fmt.Errorf("close inherited files: %w; the local stack needs Linux 6.3 or later", err)
	}
	keeper := exec.Command(program, "keep")
	keeper.Dir = "/"
	keeper.Stdin, keeper.Stdout, keeper.Stderr = bytes.NewReader(input), log, log
	keeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := keeper.Start(); err != nil {
		return nil, err
	}
	exited := make(chan error, 1)
	go func() { exited <- keeper.Wait() }()
	for {
		// Reading the record rather than calling Find leaves the lock to the keeper.
		if n, err := readRecord(); err == nil && n.KeeperPID == keeper.Process.Pid && n.InitPID != 0 {
			return n, nil
		}
		select {
		case <-exited:
			return nil, withLog(errors.New("the node did not start"), log.Name())
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Down removes the stack of the given checkout, running or not, and says what it did.
// Another checkout's running stack is left alone, unless it is abandoned.
func Down(ctx context.Context, layout Layout, out io.Writer) error {
	if os.Geteuid() != 0 {
		return ErrNotRoot
	}
	n, err := Find()
	switch {
	case errors.Is(err, ErrNotRunning):
	case err != nil:
		return err
	case n.Layout != layout && !n.Abandoned():
		fmt.Fprintf(out, "The running stack belongs to %s; run `make down` there to remove it.\n", n.Layout.Checkout())
		return removeState(layout)
	default:
		if err := syscall.Kill(n.KeeperPID, syscall.SIGTERM); err != nil {
			return fmt.Errorf("stop process %d: %w", n.KeeperPID, err)
		}
	}
	// The keeper lets go of the lock only after the last process in the namespaces is gone.
	held, err := lock(ctx, stopTimeout)
	if err != nil {
		return fmt.Errorf("wait for the node to stop: %w", err)
	}
	defer held.Close()
	if err := clean(ctx, layout); err != nil {
		return err
	}
	if err := os.RemoveAll(runDir); err != nil {
		return err
	}
	fmt.Fprintln(out, "The local stack is down.")
	return nil
}

// clean removes what a node leaves behind, whether it was stopped or killed. The caller holds the lock.
func clean(ctx context.Context, layout Layout) error {
	if err := retry(ctx, stopTimeout, podCgroup().Remove); err != nil {
		return fmt.Errorf("remove the pods' cgroups: %w", err)
	}
	if last, err := readRecord(); err == nil {
		podCgroup().Release(last.Controllers)
	}
	for _, file := range []string{recordFile, controlSocket} {
		if err := os.Remove(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return removeState(layout)
}

func removeState(layout Layout) error {
	return errors.Join(os.RemoveAll(layout.Env()), os.RemoveAll(layout.State()))
}

// withLog adds the end of a log, and its path, to an error.
func withLog(err error, log string) error {
	content, _ := os.ReadFile(log) // without it the path still helps
	return fmt.Errorf("%w; %s ends:\n%s", err, log, command.Tail(string(content)))
}
