package live

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// Write sends input, unless the input before it had the same id. It waits for the program to read, until ctx ends.
func (p *Process) Write(ctx context.Context, id string, data []byte) error {
	if err := p.checkRunning(); err != nil {
		return err
	}
	if p.input == nil {
		return protocol.Errorf(protocol.Invalid, "the process with pid %d was started without stdin", p.info.PID)
	}
	select {
	case p.inputTurn <- struct{}{}:
		defer func() { <-p.inputTurn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if id != "" && id == p.lastInputID {
		return nil
	}

	_ = p.input.SetWriteDeadline(time.Time{}) // A closed file fails the write too.
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		_ = p.input.SetWriteDeadline(time.Now())
	})
	_, err := p.input.Write(data)
	if !stop() {
		<-interrupted // Otherwise the deadline could be set during the next write.
	}
	if err != nil {
		return protocol.Errorf(protocol.Conflict, "the process with pid %d takes no more input: %v",
			p.info.PID, errors.Unwrap(err))
	}
	p.lastInputID = id
	return nil
}

// CloseInput ends the standard input.
func (p *Process) CloseInput() error {
	if err := p.checkRunning(); err != nil {
		return err
	}
	if p.hasTerminal {
		return protocol.Errorf(protocol.Invalid, "a terminal's input cannot be closed; send Ctrl-D (0x04)")
	}
	closeAll(p.input)
	return nil
}

// Resize sets the terminal's size.
func (p *Process) Resize(size protocol.TerminalSize) error {
	if err := p.checkRunning(); err != nil {
		return err
	}
	if !p.hasTerminal {
		return protocol.Errorf(protocol.Invalid, "the process with pid %d has no terminal", p.info.PID)
	}
	return control(p.input, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: size.Cols, Row: size.Rows})
	})
}
