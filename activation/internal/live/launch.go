package live

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/activation/supervisor"
)

// startTimeout bounds the wait for a supervisor that a program has stopped.
const startTimeout = 30 * time.Second

// launch starts the program. Nothing reads its output before run.
func (t *Table) launch(request protocol.StartProcessRequest) (_ *Process, err error) {
	launcher := t.launcher
	dir, err := workingDir(launcher.Dir, request.Dir)
	if err != nil {
		return nil, err
	}
	// Without PWD, a shell would name the folder by where its symlinks lead.
	env := supervisor.Merge(
		launcher.Env, []string{"PWD=" + filepath.Clean(dir)}, variables(request.SandboxEnv), variables(request.Env),
	)
	launcher.Env = keepPathAtLogin(env, t.scratchDir)
	program := request.Argv[0]
	if !strings.Contains(program, "/") && launcher.LookPath(program) == "" {
		return nil, protocol.Errorf(protocol.Invalid, "the command %.100q is not on PATH", program)
	}

	p := newProcess(request, t.memory)
	job := supervisor.Job{Argv: request.Argv, Dir: dir}
	defer func() {
		closeAll(job.Stdin, job.Stdout, job.Stderr)
		if err != nil {
			p.closeFiles()
		}
	}()
	if request.Terminal != nil {
		err = p.openTerminal(&job, *request.Terminal)
	} else {
		err = p.openPipes(&job, request.Stdin)
	}
	if err != nil {
		return nil, err
	}
	if p.program, err = launcher.Start(job); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	if p.info.PID, err = p.program.PID(ctx); err != nil {
		p.program.Kill()
		return nil, protocol.Errorf(protocol.Invalid, "the command %.100q did not start: %v", program, err)
	}
	return p, nil
}

func workingDir(home, dir string) (string, error) {
	path := dir
	if dir == "~" || strings.HasPrefix(dir, "~/") {
		path = home + dir[1:]
	} else if !filepath.IsAbs(dir) {
		path = home + "/" + dir // not cleaned, since ".." may follow a symlink
	}
	// A failed start would not tell a missing folder from a missing program.
	if err := unix.Access(path+"/.", unix.X_OK); err != nil {
		return "", protocol.Errorf(protocol.Invalid, "cannot enter the working directory %.200q: %v", path, err)
	}
	return path, nil
}

func variables(env map[string]string) (list []string) {
	for name, value := range env {
		list = append(list, name+"="+value)
	}
	return list
}

func (p *Process) openPipes(job *supervisor.Job, stdin bool) (err error) {
	if p.sources[protocol.Stdout], job.Stdout, err = os.Pipe(); err != nil {
		return err
	}
	if p.sources[protocol.Stderr], job.Stderr, err = os.Pipe(); err != nil {
		return err
	}
	if stdin {
		job.Stdin, p.input, err = os.Pipe()
	}
	return err
}

func (p *Process) openTerminal(job *supervisor.Job, size protocol.TerminalSize) error {
	master, terminal, err := pty.Open()
	if err != nil {
		return protocol.Errorf(protocol.Failed, "opening a terminal: %v", err)
	}
	p.hasTerminal, p.input, p.sources[protocol.Terminal] = true, master, master
	job.Terminal, job.Stdin, job.Stdout, job.Stderr = true, terminal, terminal, terminal
	// pty.Open leaves it blocking, so that no deadline would interrupt a read or a write.
	if err := unix.SetNonblock(int(master.Fd()), true); err != nil {
		return err
	}
	// With IUTF8, a backspace erases a whole character.
	modes, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
	if err != nil {
		return err
	}
	modes.Iflag |= unix.IUTF8
	if err := unix.IoctlSetTermios(int(terminal.Fd()), unix.TCSETS, modes); err != nil {
		return err
	}
	return p.Resize(size)
}

func (p *Process) closeFiles() {
	closeAll(p.input)
	for _, source := range p.sources {
		closeAll(source)
	}
}

// closeAll takes files that are nil or closed, too.
func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // nothing is buffered
	}
}
