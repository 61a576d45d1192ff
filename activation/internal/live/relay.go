package live

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// maxPipeBytes is the most that a program without privileges can make a pipe hold.
const maxPipeBytes = 1 << 20

// relay passes a pipe's or a terminal's output on, until its end or its read deadline.
func (p *Process) relay(stream protocol.Stream, source *os.File) {
	buffer := make([]byte, protocol.MaxChunkBytes)
	var err error
	for err == nil {
		var n int
		n, err = source.Read(buffer)
		p.output.publish(stream, buffer[:n])
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		// What the program wrote may not have been read yet.
		for total, n := 0, 1; n > 0 && total < maxPipeBytes; total += n {
			n = readWithoutWaiting(source, buffer)
			p.output.publish(stream, buffer[:n])
		}
	}
	if p.hasTerminal {
		return // Closing a terminal hangs it up, so run closes it when the program has ended.
	}
	// What lives on in the background must neither block nor get SIGPIPE.
	go func() {
		defer source.Close()
		<-p.done // after which run sets no deadline
		_ = source.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, source)
	}()
}

func readWithoutWaiting(source *os.File, buffer []byte) (n int) {
	_ = control(source, func(fd int) (err error) {
		n, err = unix.Read(fd, buffer)
		return err
	})
	return max(n, 0)
}

// control is for a system call on a file that must stay non-blocking, which File.Fd would undo.
func control(file *os.File, call func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var callErr error
	err = raw.Control(func(fd uintptr) { callErr = call(int(fd)) })
	return errors.Join(err, callErr)
}
