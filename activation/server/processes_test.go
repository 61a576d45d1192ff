package server_test

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// listener is a stream of a process, and what it has heard.
type listener struct {
	*protocol.ProcessStream
	t       testing.TB
	process protocol.ProcessSelector
	heard   map[protocol.Stream][]byte
}

func bash(script string) protocol.StartProcessRequest {
	return protocol.StartProcessRequest{ProcessConfig: protocol.ProcessConfig{Argv: []string{"bash", "-c", script}}}
}

func interactiveShell() protocol.StartProcessRequest {
	return protocol.StartProcessRequest{
		ProcessConfig: protocol.ProcessConfig{Argv: []string{"bash", "-i", "-l"}},
		Terminal:      &protocol.TerminalSize{Cols: 80, Rows: 24},
	}
}

func (b box) listen(stream *protocol.ProcessStream, err error) *listener {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
	b.t.Cleanup(func() { _ = stream.Close() })
	return &listener{stream, b.t, protocol.ProcessSelector{PID: stream.PID}, map[protocol.Stream][]byte{}}
}

func (b box) start(request protocol.StartProcessRequest) *listener {
	b.t.Helper()
	return b.listen(b.StartProcess(b.t.Context(), request))
}

func (b box) attach(process protocol.ProcessSelector) *listener {
	b.t.Helper()
	return b.listen(b.AttachProcess(b.t.Context(), process))
}

func (b box) send(to *listener, input string) {
	b.t.Helper()
	expectCode(b.t, "sending input", b.SendInput(b.t.Context(), to.process, []byte(input)), "")
}

func (l *listener) next() *protocol.ProcessEnd {
	l.t.Helper()
	event, err := l.Next()
	if err != nil {
		l.t.Fatalf("%v, after %.300q", err, l.heard)
	}
	l.heard[event.Stream] = append(l.heard[event.Stream], event.Data...)
	return event.End
}

func (l *listener) text() string {
	return string(l.heard[protocol.Stdout]) + string(l.heard[protocol.Terminal])
}

func (l *listener) await(text string) {
	l.t.Helper()
	for !strings.Contains(l.text(), text) {
		if end := l.next(); end != nil {
			l.t.Fatalf("ended with %+v before %q, after %q", *end, text, l.heard)
		}
	}
}

func (l *listener) end() protocol.ProcessEnd {
	l.t.Helper()
	for {
		if end := l.next(); end != nil {
			return *end
		}
	}
}

func (l *listener) expectEnd(want protocol.ProcessEnd) {
	l.t.Helper()
	if end := l.end(); end != want {
		l.t.Errorf("ended with %+v, want %+v, after %.300q", end, want, l.heard)
	}
}

// expectSuccess also compares all of the output.
func (l *listener) expectSuccess(want string) {
	l.t.Helper()
	l.expectEnd(protocol.ProcessEnd{})
	if got := l.text(); got != want {
		l.t.Errorf("heard %d bytes, %.300q; want %d, %.300q", len(got), got, len(want), want)
	}
}

// counting is what "seq count" prints.
func counting(count int) string {
	var text []byte
	for i := range count {
		text = append(strconv.AppendInt(text, int64(i+1), 10), '\n')
	}
	return string(text)
}

func TestAProcessHasItsOwnPidHomeEnvironmentAndExitCode(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	request := bash(`cat; echo $$ $PWD $HOME $USER $A $B; echo oops >&2; exit 3`)
	request.SandboxEnv = map[string]string{"A": "sandbox", "B": "sandbox"}
	request.Env = map[string]string{"B": "own"}
	p := b.start(request)
	p.expectEnd(protocol.ProcessEnd{ExitCode: 3})
	want := fmt.Sprintf("%d %s %[2]s user sandbox own\n", p.PID, b.pod.UserHome)
	if p.text() != want || string(p.heard[protocol.Stderr]) != "oops\n" {
		t.Errorf("got %q, want %q", p.heard, want)
	}
	b.start(bash(`echo "$A$B"; ls /proc/$$/fd; true`)).expectSuccess("\n0\n1\n2\n")

	b.run("mkdir sub")
	home := b.pod.UserHome
	for dir, want := range map[string]string{"sub": home + "/sub", "~/sub": home + "/sub", "~": home, "/usr": "/usr"} {
		request := bash("pwd")
		request.Dir = dir
		b.start(request).expectSuccess(want + "\n")
	}
}

func TestAProcessTakesInputUntilItIsClosed(t *testing.T) {
	t.Parallel()
	b, ctx := newBox(t), t.Context()
	request := bash("wc -c; " + until("[ -e go ]"))
	request.Stdin = true
	p := b.start(request)
	b.send(p, "")
	b.send(p, strings.Repeat("x", 2*protocol.MaxStdinBytes+1))
	expectCode(t, "resizing", b.ResizeTerminal(ctx, p.process, protocol.TerminalSize{}), protocol.Invalid)
	expectCode(t, "closing", b.CloseInput(ctx, p.process), "")
	expectCode(t, "closing again", b.CloseInput(ctx, p.process), "")
	expectCode(t, "input after that", b.SendInput(ctx, p.process, []byte("x")), protocol.Conflict)
	b.run("touch go")
	p.expectSuccess("2097153\n")
	expectCode(t, "input after its end", b.SendInput(ctx, p.process, []byte("x")), protocol.NotFound)

	deaf := b.start(bash("sleep 900"))
	expectCode(t, "input without stdin", b.SendInput(ctx, deaf.process, []byte("x")), protocol.Invalid)
}

func TestInputThatWasGivenUpOnDoesNotBlockTheNext(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	request := bash(`head -c 1; ` + until("[ -e go ]") + `; tr -d x`)
	request.Stdin = true
	p := b.start(request)
	ctx, giveUp := context.WithCancel(t.Context())
	result := make(chan error)
	go func() { result <- b.SendInput(ctx, p.process, []byte(strings.Repeat("x", protocol.MaxStdinBytes))) }()
	p.await("x")
	giveUp()
	if <-result == nil {
		t.Error("input that nobody read was taken")
	}
	b.run("touch go")
	b.send(p, "later")
	ok(0, b.CloseInput(t.Context(), p.process))
	p.expectSuccess("xlater")
}

func TestAProcessOutlivesItsListenersAndIsFoundByPidOrTag(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	request := bash("echo ran >>log; echo one; read; echo two; read; echo three")
	request.ID, request.Tag, request.Stdin = "once", "server", true
	request.Env, request.SandboxEnv = map[string]string{"SHOWN": "1"}, map[string]string{"HIDDEN": "1"}
	first := b.start(request)
	first.await("one\n")
	byTag, repeated := b.attach(protocol.ProcessSelector{Tag: "server"}), b.start(request)
	_ = first.Close()
	want := []protocol.ProcessInfo{{ProcessConfig: request.ProcessConfig, PID: first.PID}}
	if got := ok(b.ListProcesses(t.Context())); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("listed %v, want %v", got, want)
	}
	b.send(byTag, "\n")
	byTag.await("two\n")
	byPID := b.attach(first.process)
	b.send(byPID, "\n")
	byTag.expectSuccess("two\nthree\n")
	repeated.expectSuccess("two\nthree\n")
	byPID.expectSuccess("three\n")
	b.expect("cat log", "ran")

	if got := ok(b.ListProcesses(t.Context())); len(got) != 0 {
		t.Errorf("after its end, listed %v", got)
	}
	b.attach(first.process).expectEnd(protocol.ProcessEnd{})
	for range protocol.KeptProcesses {
		b.start(bash("")).expectSuccess("")
	}
	_, err := b.AttachProcess(t.Context(), first.process)
	expectCode(t, "much later", err, protocol.NotFound)
}

func TestAListenerThatDoesNotReadDelaysNoOtherAndIsToldOfItsLoss(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	const count = 3_000_000 // more than the lag and the sockets' buffers
	request := bash(fmt.Sprint("read; seq ", count))
	request.Stdin = true
	idle := b.start(request)
	eager := b.attach(idle.process)
	b.send(eager, "\n")
	eager.expectSuccess(counting(count))
	for {
		event, err := idle.Next()
		if err != nil || event.End != nil {
			expectCode(t, "the idle listener", err, protocol.TooLarge)
			break
		}
	}
}

func TestSignalsAndTimeoutsEndAProcessAndNoOther(t *testing.T) {
	t.Parallel()
	b, ctx := newBox(t), t.Context()
	bystander := b.start(bash("trap 'exit 7' TERM; echo ready; sleep 900 & wait"))
	const brood = `n=901; setsid sleep $n & (env -i setsid sleep $n &); wait`
	p := b.start(bash(brood))
	b.run(until(`[ $(` + census(901) + `) = 2 ]`))
	expectCode(t, "killing", b.SignalProcess(ctx, p.process, syscall.SIGKILL), "")
	b.expect(fmt.Sprintf("! kill -0 %d && ", p.PID)+census(901), "0")
	p.expectEnd(protocol.ProcessEnd{ExitCode: 137, Signal: syscall.SIGKILL})
	expectCode(t, "killing again", b.SignalProcess(ctx, p.process, syscall.SIGKILL), protocol.NotFound)

	request := bash(brood)
	request.Timeout = 500 * time.Millisecond
	b.start(request).expectEnd(protocol.ProcessEnd{ExitCode: 137, Signal: syscall.SIGKILL, TimedOut: true})
	b.expect(census(901), "0")

	bystander.await("ready")
	expectCode(t, "signal 0", b.SignalProcess(ctx, bystander.process, 0), protocol.Invalid)
	expectCode(t, "terminating", b.SignalProcess(ctx, bystander.process, syscall.SIGTERM), "")
	bystander.expectEnd(protocol.ProcessEnd{ExitCode: 7})
}

func TestAProcessLastsWhileItsOutputIsOpen(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.start(bash("n=900; sleep $n &>/dev/null &")).expectSuccess("")
	b.run(until(`[ $(` + census(900) + `) = 1 ]`))
	b.start(bash(`(` + until("! kill -0 $$ 2>/dev/null") + `; echo late) &`)).expectSuccess("late\n")

	p := b.start(bash(`n=901; (` + until("! kill -0 $$ 2>/dev/null") + `; echo orphan; exec sleep $n) &`))
	p.await("orphan")
	ok(0, b.SignalProcess(t.Context(), p.process, syscall.SIGKILL))
	p.expectEnd(protocol.ProcessEnd{})
	b.expect(census(901), "0")

	request := bash("(" + until("[ -e go ]") + "; head -c 1000000 /dev/zero && touch survived) &")
	request.Timeout = 200 * time.Millisecond
	for b.start(request).end().TimedOut { // The shell was too slow to exit before it.
		request.Timeout *= 2
	}
	b.run("touch go; " + until("[ -e survived ]"))
}

// checkTerminal uses only bash's builtins and sleep, for the small image of chroot mode.
func checkTerminal(b box) {
	b.t.Helper()
	shell := b.start(interactiveShell())
	// At a prompt that is just being set up, readline could undo the new size.
	b.send(shell, "echo $((6*7)) $COLUMNS $LINES >/dev/tty; read; sleep 0; echo $COLUMNS $LINES\n")
	shell.await("42 80 24\r\n")
	ok(0, b.ResizeTerminal(b.t.Context(), shell.process, protocol.TerminalSize{Cols: 132, Rows: 50}))
	b.send(shell, "\n")
	shell.await("132 50\r\n")
	b.send(shell, "(echo $((6*9)); exec sleep 900)\n")
	shell.await("54\r\n")
	b.send(shell, "\x03")
	shell.await("^C")
	expectCode(b.t, "closing", b.CloseInput(b.t.Context(), shell.process), protocol.Invalid)
	b.send(shell, "code=$?; sleep 900 & exit $code\n")
	shell.expectEnd(protocol.ProcessEnd{ExitCode: 130})
}

func TestATerminalControlsItsProcessAndCanBeResized(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	checkTerminal(b)
	request := bash("seq 20000")
	request.Terminal = &protocol.TerminalSize{}
	b.start(request).expectSuccess(strings.ReplaceAll(counting(20000), "\n", "\r\n"))
}

func TestProcessesAndTerminalsWorkInChrootMode(t *testing.T) {
	t.Parallel()
	b := chrootPod(t, chrootCapabilities)
	ok(b.Activate(t.Context(), shellImage(t)))
	ok(0, b.Assign(t.Context()))
	b.start(bash("id -u; echo $PWD $HOME; echo kept >file")).expectSuccess("65532\n/home/user /home/user\n")
	b.expect("cat file", "kept")
	checkTerminal(b)
}

func TestALoginShellKeepsThePath(t *testing.T) {
	t.Parallel()
	if profile, err := os.ReadFile("/etc/profile"); !strings.Contains(string(profile), "PATH=") {
		t.Fatalf("this test needs an /etc/profile that sets PATH, as Debian's does: %v", err)
	}
	b := newBox(t)
	b.run(`mkdir -p .local/bin; printf '#!/bin/sh\necho $((6*7))\n' >.local/bin/tool; chmod +x .local/bin/tool`)
	request := bash("")
	request.Argv = []string{"bash", "-l", "-c", `tool; PATH=/usr/bin bash -c 'echo $PATH'`}
	b.start(request).expectSuccess("42\n/usr/bin\n")
	shell := b.start(interactiveShell())
	b.send(shell, "tool; exit\n")
	shell.await("42\r\n")
}

func TestProcessesEndAtASaveAndAtSIGTERM(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	for _, stop := range []func() error{func() error { return b.StopProcesses(t.Context()) }, b.pod.Terminate} {
		graceful := b.start(bash("trap 'exit 0' TERM; echo ready; while :; do sleep 900 & wait; done"))
		graceful.await("ready")
		request := bash("trap '' TERM; echo ready; read")
		request.Terminal = &protocol.TerminalSize{}
		terminal := b.start(request)
		terminal.await("ready")
		ok(0, stop())
		graceful.expectEnd(protocol.ProcessEnd{Stopped: true})
		terminal.expectEnd(protocol.ProcessEnd{ExitCode: 129, Signal: syscall.SIGHUP, Stopped: true})
	}
	_, err := b.StartProcess(t.Context(), bash("true"))
	expectCode(t, "a late process", err, protocol.Conflict)
}

func TestBadAndSurplusProcessesAreRefused(t *testing.T) {
	t.Parallel()
	b, ctx := newBox(t), t.Context()
	type request = protocol.StartProcessRequest
	for want, spoil := range map[string]func(*request){
		"must not be empty": func(r *request) { r.Argv = nil },
		"NUL":               func(r *request) { r.Argv[2] = "\x00" },
		"env":               func(r *request) { r.SandboxEnv = map[string]string{"a=b": ""} },
		"timeout":           func(r *request) { r.Timeout = -1 },
		"working directory": func(r *request) { r.Dir = "absent" },
		"not on PATH":       func(r *request) { r.Argv[0] = "absent" },
		"not found":         func(r *request) { r.Argv[0] = "/absent" },
		"too long":          func(r *request) { r.Argv[2] = strings.Repeat("#", 200<<10) },
		"together":          func(r *request) { r.Tag = strings.Repeat("x", protocol.MaxProcessBytes) },
	} {
		r := bash("true")
		spoil(&r)
		_, err := b.StartProcess(ctx, r)
		if protocol.CodeOf(err) != protocol.Invalid || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	_, err := b.AttachProcess(ctx, protocol.ProcessSelector{})
	expectCode(t, "no selector", err, protocol.Invalid)
	expectCode(t, "the service's pid", b.SignalProcess(ctx, protocol.ProcessSelector{PID: 1}, 9), protocol.NotFound)

	sleep := request{ProcessConfig: protocol.ProcessConfig{Argv: []string{"sleep", "900"}}}
	var last *listener
	for range protocol.MaxProcesses {
		last = b.start(sleep)
	}
	_, err = b.StartProcess(ctx, sleep)
	expectCode(t, "a process too many", err, protocol.Busy)
	for range protocol.MaxListeners - 1 {
		b.attach(last.process)
	}
	_, err = b.AttachProcess(ctx, last.process)
	expectCode(t, "a listener too many", err, protocol.Busy)
	ok(0, b.SignalProcess(ctx, last.process, syscall.SIGKILL))
	b.start(sleep)
}

func TestASupervisorIsUsedAgainOnlyIfNothingIsLeftBelowIt(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	first := b.run("echo $PPID")
	b.start(bash("echo $PPID; sleep 900 &>/dev/null &")).expectSuccess(first + "\n")
	if b.run("echo $PPID") == first {
		t.Error("a supervisor with an orphan was used again")
	}
	for _, signal := range []string{"STOP", "KILL"} {
		request := bash(`read spare; kill -` + signal + ` $spare; ` +
			until(`! grep -qs '^State:.[RSDZ]' /proc/$spare/status`) + `; echo done; read`)
		request.Stdin = true
		p := b.start(request)
		b.send(p, b.run("echo $PPID")+"\n")
		p.await("done")
		b.expect("echo runs", "runs")
	}
}

func BenchmarkProcess(b *testing.B) {
	box, request := newBox(b), bash("")
	request.Argv = []string{"/bin/bash", "-c", "true"}
	for b.Loop() {
		p := box.start(request)
		p.expectSuccess("")
		_ = p.Close()
	}
}
