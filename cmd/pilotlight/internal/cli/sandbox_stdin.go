package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync/atomic"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// firstInputTimeout is how long a pipe may stay silent. Programs often start others with one that they never write to.
const firstInputTimeout = 2 * time.Second

// stdinMode says when standard input is passed on.
type stdinMode int

const (
	stdinIfPiped stdinMode = iota
	stdinAlways
	stdinNever
)

// commandInput is what was read for a command.
type commandInput struct {
	content []byte
	// skipped is set if the pipe was silent for too long.
	skipped bool
	// began is set once the pipe has had data.
	began atomic.Bool
}

// cameLate reports whether the command went without input that was meant for it.
func (i *commandInput) cameLate() bool { return i.skipped && i.began.Load() }

// readStdin reads standard input to its end. A read cannot be interrupted, so one may be left behind until the exit.
func (a *app) readStdin(ctx context.Context, mode stdinMode) (*commandInput, error) {
	input := &commandInput{}
	if a.In == nil || mode == stdinNever || mode == stdinIfPiped && isDevice(a.In) {
		return input, nil
	}
	var (
		content []byte
		read    = make(chan error, 1)
	)
	go func() {
		reader := bufio.NewReader(a.In)
		_, err := reader.Peek(1)
		if err == nil {
			input.began.Store(true)
			content, err = io.ReadAll(io.LimitReader(reader, protocol.MaxStdinBytes+1))
		}
		read <- err
	}()
	for timeout := time.After(firstInputTimeout); ; {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-timeout:
			if mode == stdinIfPiped && !input.began.Load() {
				a.say("note: standard input is open but silent, so the command gets none; " +
					"--stdin waits for it, and --stdin=false does not look")
				input.skipped = true
				return input, nil
			}
		case err := <-read:
			if len(content) > protocol.MaxStdinBytes {
				return nil, fmt.Errorf("standard input has more than %d bytes; upload it with `pilotlight sandbox cp`",
					protocol.MaxStdinBytes)
			}
			if err != nil && !errors.Is(err, io.EOF) {
				return nil, fmt.Errorf("read standard input: %w; --stdin=false leaves it alone", err)
			}
			input.content = content
			return input, nil
		}
	}
}

// isDevice is true of a terminal, and of /dev/null.
func isDevice(in io.Reader) bool {
	file, ok := in.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&fs.ModeDevice != 0
}
