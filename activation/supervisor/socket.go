package supervisor

import (
	"encoding/binary"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/activation/process"
)

// maxFiles counts the standard three and Job.Extra.
const maxFiles = 4

// order tells a supervisor what to run. One byte that carries the program's open files goes before it.
type order struct {
	Argv, Env []string
	Dir       string
	Terminal  bool
}

func sendOrder(socket *os.File, order order, files []*os.File) error {
	var fds []int
	for _, file := range files {
		fds = append(fds, int(file.Fd()))
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) { // The socket is empty, so there is room.
		sendErr = unix.Sendmsg(int(fd), []byte{0}, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL)
	})
	if err := errors.Join(err, sendErr); err != nil {
		return err
	}
	return gob.NewEncoder(socket).Encode(order)
}

func receiveOrder(socket *os.File) (received order, files []int, err error) {
	rights := make([]byte, unix.CmsgSpace(maxFiles*binary.Size(int32(0))))
	size := 0
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		_, size, _, _, err = unix.Recvmsg(int(socket.Fd()), make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
	}
	if err != nil {
		return order{}, nil, err
	}
	messages, err := unix.ParseSocketControlMessage(rights[:size])
	if err != nil || len(messages) == 0 {
		return order{}, nil, io.EOF
	}
	if files, err = unix.ParseUnixRights(&messages[0]); err != nil {
		return order{}, nil, err
	}
	err = gob.NewDecoder(socket).Decode(&received)
	return received, files, err
}

// report is a supervisor's answer. An order gets either failed, or started and then one of the other two.
type report struct {
	Kind  reportKind
	Value int32
}

type reportKind int32

const (
	failed      reportKind = iota + 1 // with the errno
	started                           // with the program's pid
	exited                            // with its wait status
	exitedAlone                       // the same, and it left nothing behind
)

// send fails only if nobody waits for the report any more.
func (r report) send(socket io.Writer) { _ = binary.Write(socket, binary.NativeEndian, r) }

func receiveReport(socket io.Reader) (r report, err error) {
	err = binary.Read(socket, binary.NativeEndian, &r)
	return r, err
}

func (r report) exit() *process.ExitError {
	if r.Kind == failed {
		return process.StartFailure(syscall.Errno(r.Value))
	}
	return process.ExitOf(syscall.WaitStatus(r.Value))
}
