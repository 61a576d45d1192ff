package server_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/activation/activationtest"
	"github.com/agentarea/pilotlight/activation/protocol"
)

// census prints how many processes have that number as an argument of sleep.
func census(seconds int) string {
	return fmt.Sprintf(`cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' ' ' | grep -o '[s]leep %d ' | wc -l`, seconds)
}

func until(condition string) string { return "until " + condition + "; do sleep 0.01; done" }

func TestACommandHasItsArgumentsEnvironmentAndExitCode(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	c := command(`cat; printf '%s|' "$@" "$GREETING"; echo oops >&2; exit 3`)
	c.Args, c.Env = []string{"a b", "$(id)"}, map[string]string{"GREETING": "hé\nllo"}
	e := b.execute(c, time.Minute)
	if e.State != protocol.Exited || e.ExitCode != 3 || string(e.Stdout.Data) != "a b|$(id)|hé\nllo|" || string(e.Stderr.Data) != "oops\n" || e.OutOfMemory {
		t.Errorf("got %+v", e)
	}
	for script, want := range map[string]int{"": 0, "no-such-program": 127, "if": 2, "kill -TERM $$": 143, "kill -KILL 0": 137} {
		if e := b.execute(command(script), time.Minute); e.State != protocol.Exited || e.ExitCode != want || e.OutOfMemory {
			t.Errorf("%q: got %+v, want code %d", script, e, want)
		}
	}
	const end = "\necho reached"
	b.expect("#"+strings.Repeat("x", protocol.MaxScriptBytes-len(end)-1)+end, "reached")

	c = command("true")
	c.Args = []string{strings.Repeat("x", 1<<20)}
	if e := b.execute(c, time.Minute); e.ExitCode != 126 || !bytes.Contains(e.Stderr.Data, []byte("too long")) {
		t.Errorf("with a huge argument, got %+v", e)
	}
}

func TestACommandHasItsDirectoryAndInput(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	workspace := b.run("mkdir -p 'a b/c' && touch file && pwd")
	for dir, want := range map[string]string{"a b/c": workspace + "/a b/c", "./a b/": workspace + "/a b", "/usr": "/usr"} {
		c := command("pwd; cat; cat")
		c.Dir, c.Stdin = dir, []byte("\x00\xff\r\n")
		if e := b.execute(c, time.Minute); string(e.Stdout.Data) != want+"\n\x00\xff\r\n" {
			t.Errorf("in %q: got %q, %q", dir, e.Stdout.Data, e.Stderr.Data)
		}
	}
	for dir, cause := range map[string]string{"absent": "no such file", "file": "not a directory"} {
		c := command("echo ran")
		c.Dir = dir
		e := b.execute(c, time.Minute)
		if e.ExitCode != 126 || e.Stdout.Size != 0 || !strings.Contains(string(e.Stderr.Data), `"`+dir+`": `+cause) {
			t.Errorf("in %q: got %d, %q, %q", dir, e.ExitCode, e.Stdout.Data, e.Stderr.Data)
		}
	}
	unread := command("true")
	unread.Stdin = make([]byte, protocol.MaxStdinBytes)
	if e := b.execute(unread, time.Minute); e.State != protocol.Exited || e.ExitCode != 0 {
		t.Errorf("with input that it does not read, got %+v", e)
	}
}

func TestACommandRunsOnceWhateverBecomesOfItsRequests(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	c := command("echo ran >>log; " + until("[ -e go ]") + "; echo done")
	ctx, hangUp := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	for range 10 {
		callers.Go(func() { _, _ = b.Execute(ctx, c, time.Minute) })
	}
	b.run(until("[ -e log ]"))
	hangUp()
	callers.Wait()
	if e := ok(b.Wait(t.Context(), c.ID, 0)); e.State != protocol.Running {
		t.Fatalf("after its callers left, got %+v", e)
	}
	b.run("touch go")
	if e := b.execute(c, time.Minute); string(e.Stdout.Data) != "done\n" {
		t.Errorf("got %+v", e)
	}

	for range protocol.KeptOutputs {
		b.run("true")
	}
	if e := b.execute(c, time.Minute); e.State != protocol.Exited || e.Stdout.Size != 5 {
		t.Errorf("much later, got %+v", e)
	}
	b.expect("cat log", "ran")
	_, err := b.Output(t.Context(), protocol.OutputRequest{ID: c.ID, Stream: protocol.Stdout})
	expectCode(t, "old output", err, protocol.NotFound)
	c.Script = "echo other"
	_, err = b.Execute(t.Context(), c, 0)
	expectCode(t, "the id for another script", err, protocol.Conflict)
	_, err = b.Wait(t.Context(), "unknown", 0)
	expectCode(t, "an unknown id", err, protocol.NotFound)

	late := command("touch late")
	ok(b.Kill(t.Context(), late.ID))
	if e := b.execute(late, time.Minute); e.State != protocol.Killed || !e.StartedAt.IsZero() {
		t.Errorf("killed before it came, got %+v", e)
	}
	b.run("[ ! -e late ]")
}

func TestAKillEndsAllThatTheCommandStartedAndNothingElse(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.run("setsid sleep 900 &")
	const brood = `trap '' TERM HUP; n=901
		sleep $n &
		setsid sleep $n &
		(env -i setsid sh -c "sleep $n &" &)
		set -m; sleep $n &
		`
	for name, rest := range map[string]string{
		"waiting":              "wait",
		"supervisor stopped":   "kill -STOP $PPID; wait",
		"always a new process": `hop() { [ -e stop ] || { hop & exit; }; }; hop & wait; sleep 902`,
	} {
		c := command(brood + rest)
		b.execute(c, 0)
		b.run(until(`[ $(` + census(901) + `) = 4 ]`))
		if e := ok(b.Kill(t.Context(), c.ID)); e.State != protocol.Killed || e.ExitCode != protocol.ExitKilled {
			t.Errorf("%s: got %+v", name, e)
		}
		b.expect(census(901), "0")
	}

	c := command(brood + "echo started; wait")
	c.Timeout = 2 * time.Second
	if e := b.execute(c, time.Minute); e.State != protocol.TimedOut || e.ExitCode != protocol.ExitTimedOut || string(e.Stdout.Data) != "started\n" {
		t.Errorf("got %+v", e)
	}
	b.expect(census(901), "0")

	if e := b.execute(command("n=903; setsid sleep $n & kill -KILL $PPID; sleep $n"), time.Minute); e.ExitCode != 137 {
		t.Errorf("without its supervisor, got %+v", e)
	}
	b.run(until(`[ $(` + census(903) + `) = 0 ]`))
	b.expect(census(900), "1")
	// The service, the survivor, and this command with its supervisor: no zombie, no other supervisor.
	b.run(until(`set -- /proc/[0-9]*; [ $# = 4 ]`))
}

func TestABackgroundProcessOutlivesItsCommandAndMayKeepWriting(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	c := command("(" + until("[ -e go ]") + "; head -c 1000000 /dev/zero && echo late >&2 && touch survived) & echo started")
	b.execute(c, time.Minute)
	ok(b.Kill(t.Context(), c.ID))
	b.run("touch go; " + until("[ -e survived ]"))
	if e := ok(b.Wait(t.Context(), c.ID, 0)); e.State != protocol.Exited || string(e.Stdout.Data) != "started\n" || e.Stderr.Size != 0 {
		t.Errorf("got %+v", e)
	}
	if e := b.execute(command("yes >&2 & head -c 500000 /dev/zero"), time.Minute); e.State != protocol.Exited || e.Stdout.Size != 500000 {
		t.Errorf("beside a flood, got %s with %d bytes", e.State, e.Stdout.Size)
	}
}

func TestOutputIsIntactUpToItsLimitAndMemoryStaysFlat(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	peak := func() int { return ok(strconv.Atoi(b.run(`awk '/VmHWM/ {print $2}' /proc/1/status`))) << 10 }
	before := peak()
	c := command(`head -c 17000000 /dev/urandom | tee noise; rm -rf "$TMPDIR"/{*,.o*}; head -c 1073741824 /dev/zero; printf '\0\377\n' >&2`)
	c.StdoutMaxBytes, c.StderrMaxBytes = protocol.MaxOutputBytes, 3
	e := b.execute(c, time.Minute)
	if e.Stdout.Size != protocol.MaxOutputBytes || !e.Stdout.Truncated || e.Stderr.Truncated || string(e.Stderr.Data) != "\x00\xff\n" {
		t.Fatalf("got %+v", e)
	}
	want := ok(b.get("noise"))[:protocol.MaxOutputBytes]
	for _, offset := range []int64{0, protocol.InlineBytes - 1, protocol.InlineBytes, protocol.MaxOutputBytes} {
		if b.output(protocol.OutputRequest{ID: c.ID, Stream: protocol.Stdout, Offset: offset}) != want[offset:] {
			t.Errorf("the output from %d on differs", offset)
		}
	}
	growth := peak() - before
	t.Logf("the service's peak memory grew by %d KiB", growth>>10)
	if growth > 12<<20 {
		t.Error("that is not flat")
	}
}

func TestOutputCanBeFollowedFromAnOffset(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	c := command("echo one; echo two; " + until("[ -e go ]") + "; echo three")
	b.execute(c, 0)
	stream := ok(b.Output(t.Context(), protocol.OutputRequest{ID: c.ID, Stream: protocol.Stdout, Offset: 4, Follow: true}))
	defer stream.Close()
	lines := bufio.NewReader(stream)
	if line := ok(lines.ReadString('\n')); line != "two\n" {
		t.Errorf("got %q", line)
	}
	if soFar := b.output(protocol.OutputRequest{ID: c.ID, Stream: protocol.Stdout}); soFar != "one\ntwo\n" {
		t.Errorf("got %q", soFar)
	}
	b.run("touch go")
	if rest := string(ok(io.ReadAll(lines))); rest != "three\n" {
		t.Errorf("got %q", rest)
	}
}

func TestBadAndSurplusCommandsAreRefused(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	for field, spoil := range map[string]func(*protocol.Command){
		"id":               func(c *protocol.Command) { c.ID = "" },
		"script":           func(c *protocol.Command) { c.Script = "a\x00" },
		"timeout":          func(c *protocol.Command) { c.Timeout = 0 },
		"args":             func(c *protocol.Command) { c.Args = []string{"\x00"} },
		"env":              func(c *protocol.Command) { c.Env = map[string]string{"a=b": ""} },
		"dir":              func(c *protocol.Command) { c.Dir = "\x00" },
		"stdin":            func(c *protocol.Command) { c.Stdin = make([]byte, protocol.MaxStdinBytes+1) },
		"stdout_max_bytes": func(c *protocol.Command) { c.StdoutMaxBytes = -1 },
		"stderr_max_bytes": func(c *protocol.Command) { c.StderrMaxBytes = protocol.MaxOutputBytes + 1 },
	} {
		c := command("true")
		spoil(&c)
		if _, err := b.Execute(t.Context(), c, 0); protocol.CodeOf(err) != protocol.Invalid || !strings.HasPrefix(err.Error(), field) {
			t.Errorf("%s: got %v", field, err)
		}
	}
	var last protocol.Execution
	for range protocol.MaxRunning {
		last = b.execute(command("sleep 900"), 0)
	}
	_, err := b.Execute(t.Context(), command("true"), 0)
	expectCode(t, "one too many", err, protocol.Busy)
	ok(b.Kill(t.Context(), last.ID))
	b.run("true")
}

func TestCommandsInheritMirrorsAndNothingOfTheService(t *testing.T) {
	t.Parallel()
	b := newBox(t, "PIP_INDEX_URL=http://mirror.invalid/simple", "KUBERNETES_SERVICE_HOST=api.invalid")
	b.expect(`env | grep -E '^(ACTIVATION|KUBERNETES|PIP_INDEX)'`, "PIP_INDEX_URL=http://mirror.invalid/simple")
	b.expect(`ls /proc/$$/fd; true`, "0\n1\n2")
	// Only the first 28 signals: make leaves libc's private ones ignored in all that it starts, this test too.
	b.expect(`grep -E 'SigIgn|SigBlk|NoNewPrivs' /proc/self/status | sed -E 's/\t[0-9a-f]{9}//' | tr -d '\t0'`, "SigBlk:\nSigIgn:\nNoNewPrivs:1")
	b.run(`! readlink /proc/1/exe && ! readlink /proc/$PPID/exe && readlink /proc/$$/exe`) // refused if not dumpable
}

func TestTheRuntimeIsMeasured(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	runtime := ok(b.Activate(t.Context(), nil))
	b.expect("sha256sum <"+runtime.Supervisor.Path+" | cut -c-64", runtime.Supervisor.SHA256)
	b.expect("id -u", strconv.Itoa(runtime.Supervisor.CommandUID))
	b.expect(`echo ${BASH_VERSION%%(*}`, runtime.Tools["bash"])
	b.expect(`tar --version | awk '{ print $NF; exit }'`, runtime.Tools["tar"])
}

func TestAPodThatIsNotMeasuredRunsCommands(t *testing.T) {
	t.Parallel()
	pod := activationtest.Start(t, activationtest.NewSigner(t), "pod-uid")
	b := box{pod.Client(task), t, pod}
	expectCode(t, "activating", b.ActivateUnmeasured(t.Context(), nil), "")
	expectCode(t, "assigning", b.Assign(t.Context()), "")
	b.expect("echo hello", "hello")
	if runtime := ok(b.Activate(t.Context(), nil)); len(runtime.Tools) > 0 {
		t.Errorf("it was measured: %+v", runtime)
	}
}

func BenchmarkExecute(b *testing.B) {
	box := newBox(b)
	for b.Loop() {
		box.run("true")
	}
}
