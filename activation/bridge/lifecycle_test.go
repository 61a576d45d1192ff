package bridge_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// shortIdle still leaves a client on a busy machine time for its next request.
const shortIdle = "PILOTLIGHT_BRIDGE_IDLE_TIMEOUT=4s"

func TestTextBeforeTheFirstMessageIsLoggedAndSkipped(t *testing.T) {
	b := launchNode(t, nil)
	equal(t, "echo", b.connect("{}").call("echo", `{"text":"hello"}`).text(), "hello")
	contains(t, b.log(), "starting on stdio\n")
}

func TestStrayOutputCostsNoAnswerAndLogsNoPayload(t *testing.T) {
	s, child := startStage(t)
	r := s.connect("{}").call("work", "{}")
	child.say(`{"jsonrpc":"2.0","result":"private`)
	child.say(`working...{"jsonrpc":"2.0","id":%s,"result":7}`+"\r", child.expect("tools/call").ID)
	equal(t, "answer", r.all(), `{"jsonrpc":"2.0","id":1,"result":7}`)
	eventually(t, "the text is logged", func() bool { return strings.Contains(s.log(), "working...\n") })
	equal(t, "payload in the log", strings.Contains(s.log(), "private"), false)
}

func TestExitDuringACallFailsItWithTheCodeAndTheNextWorks(t *testing.T) {
	c := launchNode(t, nil).connect("{}")
	for _, code := range []string{"3", "0"} {
		failure := c.call("exit", `{"code":`+code+`}`).expect("")
		contains(t, failure.Text("error", "message"), "exit code "+code)
		equal(t, "exitCode", string(failure.Get("error", "data", "exitCode")), code)
		equal(t, "echo", c.call("echo", `{"text":"again"}`).text(), "again")
	}
}

func TestVanishedClientsCostNothingAfterTheIdleTime(t *testing.T) {
	b := launchNode(t, []string{shortIdle})
	b.connect("{}").listen() // one client stays
	idle := b.heapKiB()
	var clients []*client
	var streams []*response
	for i := range 200 {
		c := b.connect([]string{`{}`, `{"sampling":{}}`, `{"elicitation":{}}`}[i%3])
		clients, streams = append(clients, c), append(streams, c.listen())
		equal(t, "echo", c.call("echo", `{"text":"hello"}`).text(), "hello")
	}
	equal(t, "children in use", b.children(), 3)
	busy := b.heapKiB()
	for _, stream := range streams {
		stream.hangUp()
	}

	eventually(t, "only the shared child is left", func() bool { return b.children() == 1 })
	if !raceDetector { // which keeps memory of its own
		// About half of the growth is Go's own bookkeeping, which it never gives back.
		eventually(t, "memory is given back", func() bool { return b.heapKiB() < busy-(busy-idle)/4 })
	}
	for _, c := range clients[1:3] { // those of the two extra children
		equal(t, "status", c.request("ping", "{}").status, http.StatusNotFound)
	}
}

func TestAnOpenStreamKeepsItsSession(t *testing.T) {
	s, _ := startStage(t, shortIdle)
	connected := s.connect("{}")
	connected.listen()
	r := s.connect(`{"novel":{}}`).call("work", "{}")
	extra := s.child(`{"novel":{}}`)
	extra.expect("tools/call")
	r.hangUp()
	// A disconnect is no cancellation, but the expiry that follows is.
	equal(t, "reason", extra.expect("notifications/cancelled").Text("params", "reason"), "the session expired")
	eventually(t, "the vanished client's child is gone", func() bool { return s.children() == 1 })
	equal(t, "status", connected.request("ping", "{}").status, http.StatusOK)
}

func TestAFailedFirstStartGivesTheChildsExitCode(t *testing.T) {
	notExecutable := filepath.Join(t.TempDir(), "private")
	if err := os.WriteFile(notExecutable, []byte("#!/bin/sh\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, commands := range map[int][][]string{
		127: {{"no-such-private-command"}, {"echo private; true"}},
		126: {{notExecutable}},
		137: {{"sh", "-c", "kill -9 $$", "private"}},
		42:  {{"sh", "-c", "sleep 600 & exit 42", "private"}},
		1:   {{"true", "private"}},
	} {
		for _, command := range commands {
			b := launch(t, nil, command...)
			equal(t, fmt.Sprint("exit code of ", command), b.exitCode(), want)
			equal(t, "arguments or a port in the log", regexp.MustCompile("private|listening").MatchString(b.log()), false)
		}
	}
}

func TestARefusedFirstHandshakeEndsTheBridge(t *testing.T) {
	s := newStage(t)
	child := s.spawned()
	child.say(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no"}}`, child.expect("initialize").ID)
	equal(t, "exit code", s.exitCode(), 1)
	contains(t, s.log(), "refused initialize with JSON-RPC error -32601")
}

func TestThePortOpensOnlyAfterTheHandshake(t *testing.T) {
	s := newStage(t)
	child := s.spawned()
	request := child.expect("initialize")
	child.quiet()
	equal(t, "listening early", strings.Contains(s.log(), "listening"), false)
	child.greet(request)
	equal(t, "status", s.connect("{}").request("ping", "{}").status, http.StatusOK)
}

func TestTheChildGetsItsArgumentsAndEnvironmentButNotTheBridges(t *testing.T) {
	c := launchNode(t, []string{"KEY=a=b c", "PILOTLIGHT_OTHER=x"}, "$HOME; *", "").connect("{}")
	equal(t, "argv", c.call("argv", "{}").text(), `["$HOME; *",""]`)
	for name, want := range map[string]string{"KEY": "a=b c", "PORT": "", "PILOTLIGHT_OTHER": "", "PILOTLIGHT_BRIDGE_HOST": ""} {
		equal(t, name, c.call("env", `{"name":"`+name+`"}`).text(), want)
	}
}

func TestOrphansAreReaped(t *testing.T) {
	b := launchNode(t, nil)
	c := b.connect("{}")
	orphan := c.call("orphan", "{}").text()
	equal(t, "a pid", regexp.MustCompile(`^\d+$`).MatchString(orphan), true)
	eventually(t, "not even a zombie is left", func() bool { return !exists(orphan) && b.children() == 1 })
	contains(t, c.call("stats", "{}").text(), fmt.Sprintf(`"uid":%d}`, os.Getuid()))
}

// launchUntidy runs a server that ignores SIGTERM and starts two processes that
// do too: one in its group, and one in a session of its own.
func launchUntidy(t *testing.T) (b *running, helpers []string) {
	t.Helper()
	b = launch(t, nil, "sh", "-c", `trap "" TERM
		env -i sleep 600 & echo "helper $!" >&2
		(setsid sh -c 'echo "helper $$" >&2; exec sleep 600' &)
		node ../../test/fixtures/stdio-server.js
		[ $? = 5 ] && exit 5
		sleep 600`)
	eventually(t, "both helpers run", func() bool {
		helpers = nil
		for _, match := range regexp.MustCompile(`helper (\d+)\n`).FindAllStringSubmatch(b.log(), 2) {
			helpers = append(helpers, match[1])
		}
		return len(helpers) == 2 && exists(helpers[0]) && exists(helpers[1])
	})
	return b, helpers
}

func TestWhatADeadChildLeftBehindIsEnded(t *testing.T) {
	b, helpers := launchUntidy(t)
	contains(t, b.connect("{}").call("exit", `{"code":5}`).all(), "exit code 5")
	eventually(t, "the helpers are gone", func() bool { return !exists(helpers[0]) && !exists(helpers[1]) })
}

func TestSIGTERMEndsCallsAndEvenStubbornChildren(t *testing.T) {
	b, helpers := launchUntidy(t)
	r := b.connect("{}").call("echo", `{"delay_ms":600000}`)
	r.expect("notifications/progress")
	if err := b.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	contains(t, r.all(), "shutting down")
	equal(t, "exit code", b.exitCode(), 0)
	eventually(t, "the helpers are gone", func() bool {
		// A zombie, which has no memory, is now for the machine's own init to reap.
		return statusField("/proc/"+helpers[0]+"/status", "VmSize")+statusField("/proc/"+helpers[1]+"/status", "VmSize") == 0
	})
}

func TestACrashLoopBacksOffAndSessionsGoOn(t *testing.T) {
	s, child := startStage(t)
	c := s.connect("{}")
	child.serve(c, "resources/subscribe", `{"uri":"a:1"}`, "{}")
	child.serve(c, "logging/setLevel", `{"level":"debug"}`, "{}")
	_ = child.conn.Close()
	for range 2 {
		child = s.spawned()
		r := c.call("work", "{}")
		_ = child.conn.Close()
		contains(t, r.all(), "failed to start: exit code 9")
	}
	child = s.child("{}")
	equal(t, "level", child.expect("logging/setLevel").Text("params", "level"), "debug")
	equal(t, "uri", child.expect("resources/subscribe").Text("params", "uri"), "a:1")
	child.serve(c, "tools/call", "{}", "{}")
	eventually(t, "the delay has doubled", func() bool { return strings.Contains(s.log(), "restart_in=200ms") })
}

func TestAnExtraChildThatCannotStartFailsOnlyItsCallers(t *testing.T) {
	s, shared := startStage(t)
	r := s.connect(`{"sampling":{}}`).call("work", "{}")
	_ = s.spawned().conn.Close()
	contains(t, r.all(), "PILOTLIGHT_BRIDGE_MAX_CHILDREN=1 in its image")
	shared.serve(s.connect("{}"), "tools/call", "{}", "{}")
}

func TestABadSettingIsNamed(t *testing.T) {
	for name, value := range map[string]string{
		"PORT": "http", "PILOTLIGHT_BRIDGE_IDLE_TIMEOUT": "10", "PILOTLIGHT_BRIDGE_MAX_CHILDREN": "0",
	} {
		b := launch(t, []string{name + "=" + value}, "cat")
		equal(t, "exit code", b.exitCode(), 2)
		contains(t, b.log(), name+" must be")
	}
	b := launch(t, nil)
	equal(t, "exit code", b.exitCode(), 2)
	contains(t, b.log(), "usage")
}
