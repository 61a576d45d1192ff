package live

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/agentarea/pilotlight/activation/execution"
	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/activation/supervisor"
)

// maxSignal is the last of Linux's real-time signals.
const maxSignal = 64

// Process is a program that has started.
type Process struct {
	id      string
	info    protocol.ProcessInfo
	program *supervisor.Running // only run uses it
	output  *broadcast
	sources map[protocol.Stream]*os.File

	hasTerminal bool
	input       *os.File      // nil if it takes none
	inputTurn   chan struct{} // has a value while input is written, and guards lastInputID
	lastInputID string

	memory      *execution.Memory
	killsBefore int

	killed  context.Context // ends at kill
	kill    context.CancelFunc
	stopped atomic.Bool
	done    chan struct{}
}

func newProcess(request protocol.StartProcessRequest, memory *execution.Memory) *Process {
	p := &Process{
		id: request.ID, info: protocol.ProcessInfo{ProcessConfig: request.ProcessConfig},
		output: newBroadcast(), sources: map[protocol.Stream]*os.File{}, inputTurn: make(chan struct{}, 1),
		memory: memory, killsBefore: memory.Kills(), done: make(chan struct{}),
	}
	p.killed, p.kill = context.WithCancel(context.Background())
	return p
}

// run passes the output on, and returns when the process has ended. With pipes that is when the program has exited
// and they are closed, which what it left in the background may put off. A terminal ends with its program.
func (p *Process) run(timeout time.Duration) protocol.ProcessEnd {
	defer p.kill()
	ctx := p.killed
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	var relays sync.WaitGroup
	for stream, source := range p.sources {
		relays.Go(func() { p.relay(stream, source) })
	}
	drained := make(chan struct{})
	go func() {
		relays.Wait()
		close(drained)
	}()

	end := protocol.ProcessEnd{ExitCode: protocol.ExitKilled, Signal: syscall.SIGKILL}
	exit, err := p.program.Exit(ctx)
	if err == nil {
		end.ExitCode, end.Signal = exit.Code, exit.Signal()
		end.OutOfMemory = exit.Code != 0 && p.memory.Kills() > p.killsBefore
	}
	if err == nil && !p.hasTerminal {
		select {
		case <-drained:
		case <-ctx.Done():
		}
	}
	end.TimedOut, end.Stopped = errors.Is(err, context.DeadlineExceeded), p.stopped.Load()
	// The timeout applies only to the program. If that has exited in time, its background processes live on.
	if err != nil || p.killed.Err() != nil {
		p.program.Kill()
	} else {
		p.program.Release()
	}

	p.output.stopPacing()
	for _, source := range p.sources {
		_ = source.SetReadDeadline(time.Now()) // fails if it has ended
	}
	<-drained
	closeAll(p.input)
	return end
}

func (p *Process) finish(end protocol.ProcessEnd) {
	close(p.done)
	p.output.finish(end)
}

// Listen adds a listener, which the caller closes.
func (p *Process) Listen() (*Listener, error) { return p.output.listen(p.info.PID) }

// Signal signals the program's group. SIGKILL ends all that it started, and Signal waits for that until ctx ends.
func (p *Process) Signal(ctx context.Context, signal syscall.Signal) error {
	if signal < 1 || signal > maxSignal {
		return protocol.Errorf(protocol.Invalid, "signal must be from 1 to %d", maxSignal)
	}
	if err := p.checkRunning(); err != nil {
		return err
	}
	if signal != syscall.SIGKILL {
		p.signalGroup(signal)
		return nil
	}
	p.kill()
	select {
	case <-p.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *Process) signalGroup(signal syscall.Signal) {
	_ = syscall.Kill(-p.info.PID, signal) // fails only if the group is gone
}

func (p *Process) checkRunning() error {
	select {
	case <-p.done:
		return protocol.Errorf(protocol.NotFound, "the process with pid %d has ended", p.info.PID)
	default:
		return nil
	}
}
