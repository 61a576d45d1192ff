package supervisor

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/activation/process"
)

// orderTimeout bounds the wait for a supervisor to read an order that is larger than its socket's buffer.
const orderTimeout = 30 * time.Second

// Launcher starts programs, each under a supervisor.
type Launcher struct {
	Reaper  *process.Reaper
	Program string   // this program's path
	Env     []string // of every program
	Dir     string

	spare chan *Running // a supervisor without a program; nil if none is kept
}

// Job is a program to run.
type Job struct {
	Argv           []string // a first word without a slash is looked up on the Launcher's PATH
	Env            []string // wins over the Launcher's
	Dir            string   // the Launcher's if empty
	Stdin          *os.File // empty if nil
	Stdout, Stderr *os.File
	Extra          *os.File // if not nil, file 3
	Terminal       bool     // Stdin becomes the controlling terminal
}

// WithSpare returns a Launcher that, with all its copies, keeps one idle supervisor for the next program.
func (l Launcher) WithSpare() Launcher {
	l.spare = make(chan *Running, 1)
	return l
}

// Start leaves the job's files for the caller to close.
func (l Launcher) Start(job Job) (*Running, error) {
	program := job.Argv[0]
	if !strings.Contains(program, "/") {
		if program = l.LookPath(program); program == "" {
			return nil, fmt.Errorf("%s is not on the runtime image's PATH", job.Argv[0])
		}
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	files := []*os.File{cmp.Or(job.Stdin, null), job.Stdout, job.Stderr}
	if job.Extra != nil {
		files = append(files, job.Extra)
	}
	order := order{
		Argv: append([]string{program}, job.Argv[1:]...), Env: slices.Concat(l.Env, job.Env),
		Dir: cmp.Or(job.Dir, l.Dir), Terminal: job.Terminal,
	}

	select {
	case spare := <-l.spare:
		if spare.run(order, files) == nil { // A program may have ended it.
			return spare, nil
		}
	default:
	}
	running, err := l.newSupervisor(null)
	if err != nil {
		return nil, err
	}
	if err := running.run(order, files); err != nil {
		return nil, fmt.Errorf("handing the program to its supervisor: %w", err)
	}
	return running, nil
}

func (l Launcher) newSupervisor(null *os.File) (*Running, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("making a socket: %w", err)
	}
	_ = unix.SetNonblock(ends[0], true) // for deadlines; fails only for a file that is not open
	ours, theirs := os.NewFile(uintptr(ends[0]), "supervisor"), os.NewFile(uintptr(ends[1]), "service")
	defer theirs.Close()
	supervisor, err := l.Reaper.Spawn([]string{l.Program, Subcommand}, nil, "/", null, null, null, theirs)
	if err != nil {
		_ = ours.Close()
		return nil, err
	}
	return &Running{supervisor: supervisor, socket: ours, spare: l.spare}, nil
}

// run hands an idle supervisor its program. After an error nothing has started, and the supervisor is gone.
func (r *Running) run(order order, files []*os.File) error {
	r.supervisor.Signal(syscall.SIGCONT) // a program may have stopped it
	_ = r.socket.SetWriteDeadline(time.Now().Add(orderTimeout))
	err := sendOrder(r.socket, order, files)
	if err != nil {
		r.dismiss()
	}
	return err
}

// LookPath returns the path of a program on the Launcher's PATH, or "".
func (l Launcher) LookPath(name string) string {
	for _, dir := range filepath.SplitList(Lookup(l.Env, "PATH")) {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && filepath.IsAbs(path) && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path
		}
	}
	return ""
}

// Merge joins lists of NAME=value. The last value of a name wins.
func Merge(lists ...[]string) []string {
	var merged []string
	places := map[string]int{}
	for _, variable := range slices.Concat(lists...) {
		name, _, _ := strings.Cut(variable, "=")
		if place, ok := places[name]; ok {
			merged[place] = variable
			continue
		}
		places[name] = len(merged)
		merged = append(merged, variable)
	}
	return merged
}

// Lookup returns the last value of a name in a list of NAME=value.
func Lookup(env []string, name string) string {
	for _, variable := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}
