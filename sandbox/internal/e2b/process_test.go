package e2b

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/agentarea/pilotlight/sandbox/internal/live"
)

// These tests write and read the JSON itself, so that they also check the names on the wire.

type processCall struct {
	*connect.ServerStreamForClient[json.RawMessage]
	t        *testing.T
	selector string // the field "process" of a request about it
}

func rawMessage(text string) *json.RawMessage { return new(json.RawMessage(text)) }

func inBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func bashProcess(script string) string {
	return fmt.Sprintf(`"process":{"cmd":"/bin/bash","args":["-c",%q]}`, script)
}

// listenToProcess calls Start or Connect with the given fields, and reads the first event.
func listenToProcess(ctx context.Context, t *testing.T, box *testSandbox, method, fields string) processCall {
	t.Helper()
	client := rpcClient[json.RawMessage, json.RawMessage](box, processService+method)
	stream, err := client.CallServerStream(ctx, connect.NewRequest(rawMessage("{"+fields+"}")))
	if connect.CodeOf(err) == connect.CodeDeadlineExceeded {
		return processCall{}
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = stream.Close() })
	call := processCall{ServerStreamForClient: stream, t: t}
	if stream.Receive() {
		var pid int
		if _, err := fmt.Sscanf(string(*stream.Msg()), `{"event":{"start":{"pid":%d}}}`, &pid); err != nil {
			t.Fatalf("the first event is %s", *stream.Msg())
		}
		call.selector = fmt.Sprintf(`"process":{"pid":%d}`, pid)
	}
	return call
}

func (c processCall) expect(event string) {
	c.t.Helper()
	if !c.Receive() {
		c.t.Fatalf("the stream ended before %s: %v", event, c.Err())
	}
	if got := string(*c.Msg()); got != `{"event":{`+event+`}}` {
		c.t.Errorf("got %s, want %s", got, event)
	}
}

func (c processCall) expectData(stream, text string) {
	c.t.Helper()
	c.expect(fmt.Sprintf(`"data":{%q:%q}`, stream, inBase64(text)))
}

func (c processCall) expectError(code connect.Code, text string) {
	c.t.Helper()
	if c.Receive() {
		c.t.Fatalf("got %s, want %s", *c.Msg(), code)
	}
	if err := c.Err(); connect.CodeOf(err) != code || !strings.Contains(fmt.Sprint(err), text) {
		c.t.Errorf("got %v, want %s and %q", err, code, text)
	}
}

// callProcess returns a unary method's answer, or its error's code.
func callProcess(t *testing.T, box *testSandbox, method, fields string) string {
	client := rpcClient[json.RawMessage, json.RawMessage](box, processService+method)
	response, err := client.CallUnary(t.Context(), connect.NewRequest(rawMessage("{"+fields+"}")))
	if err != nil {
		return connect.CodeOf(err).String()
	}
	return string(*response.Msg)
}

func expectProcessAnswer(t *testing.T, box *testSandbox, method, fields, want string) {
	t.Helper()
	if got := callProcess(t, box, method, fields); got != want {
		t.Errorf("%s with %s: got %s, want %s", method, fields, got, want)
	}
}

func TestACommandStreamsItsOutputAndPromptsASave(t *testing.T) {
	t.Parallel()
	box := startSandbox(t)
	box.Env = map[string]string{"A": "sandbox", "B": "sandbox"}
	const config = `{"cmd":"sh","args":["-c","echo $A $B $PWD; cat \u003e/dev/stderr; exit 3"],` +
		`"envs":{"B":"own"},"cwd":"/usr"}`
	call := listenToProcess(t.Context(), t, box, "Start", `"tag":"job","process":`+config)
	call.expectData("stdout", "sandbox own /usr\n")
	pid := strings.Trim(strings.TrimPrefix(call.selector, `"process":`), "{}")
	expectProcessAnswer(t, box, "List", "", `{"processes":[{"config":`+config+`,`+pid+`,"tag":"job"}]}`)
	expectProcessAnswer(t, box, "SendInput", `"process":{"tag":"job"},"input":{"stdin":"`+inBase64("\xff")+`"}`, "{}")
	call.expectData("stderr", "\xff")
	expectProcessAnswer(t, box, "CloseStdin", call.selector, "{}")
	call.expect(`"end":{"exitCode":3,"exited":true,"status":"exit status 3","error":"exit status 3"}`)
	if call.Receive() || call.Err() != nil || box.Changes.Load() != 1 {
		t.Errorf("the stream ended with %v, after %d calls of Changed", call.Err(), box.Changes.Load())
	}

	call = listenToProcess(t.Context(), t, box, "Start", bashProcess("cat")+`,"stdin":false`)
	call.expect(`"end":{"exitCode":0,"exited":true,"status":"exit status 0"}`)
}

func TestAProcessOutlivesTheManagerAndEndsAtASignal(t *testing.T) {
	t.Parallel()
	box := startSandbox(t)
	for signal, status := range map[string]string{`"SIGNAL_SIGKILL"`: "killed", "15": "terminated"} {
		ctx, hangUp := context.WithCancel(t.Context())
		started := listenToProcess(ctx, t, box, "Start", bashProcess("exec sleep 900"))
		hangUp()

		elsewhere := box.throughAnotherManager(t)
		call := listenToProcess(t.Context(), t, elsewhere, "Connect", started.selector)
		expectProcessAnswer(t, elsewhere, "SendSignal", call.selector+`,"signal":`+signal, "{}")
		call.expect(fmt.Sprintf(`"end":{"exitCode":-1,"exited":false,"status":%q,"error":%[1]q}`, "signal: "+status))
		expectProcessAnswer(t, elsewhere, "SendSignal", call.selector+`,"signal":`+signal, "not_found")
	}
}

func TestAProcessIsKilledAtTheDeadlineOfItsCall(t *testing.T) {
	t.Parallel()
	box := startSandbox(t)
	var started processCall
	// A start that takes longer than its deadline tells no pid.
	for timeout := 500 * time.Millisecond; started.selector == "" && timeout < time.Minute; timeout *= 2 {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		t.Cleanup(cancel)
		started = listenToProcess(ctx, t, box, "Start", bashProcess("sleep 900"))
	}
	watcher := listenToProcess(t.Context(), t, box, "Connect", started.selector)
	started.expectError(connect.CodeDeadlineExceeded, "")
	watcher.expect(
		`"end":{"exitCode":-1,"exited":false,"status":"signal: killed","error":"signal: killed (at its timeout)"}`)
}

func TestATerminalTakesStreamedInputAndANewSize(t *testing.T) {
	t.Parallel()
	box := startSandbox(t)
	const script = `stty -echo -onlcr; for i in 1 2; do printf %s "$(stty size)"; read; done; printf %s "$REPLY"`
	call := listenToProcess(t.Context(), t, box, "Start", bashProcess(script)+`,"pty":{"size":{"cols":80,"rows":24}}`)
	call.expectData("pty", "24 80")
	expectProcessAnswer(t, box, "Update", call.selector+`,"pty":{"size":{"cols":100,"rows":30}}`, "{}")
	expectProcessAnswer(t, box, "Update", call.selector+`,"pty":{"size":{"cols":65536}}`, "invalid_argument")
	expectProcessAnswer(t, box, "SendInput", call.selector+`,"input":{"pty":"`+inBase64("\n")+`"}`, "{}")
	call.expectData("pty", "30 100")

	client := rpcClient[json.RawMessage, json.RawMessage](box, processService+"StreamInput")
	input := client.CallClientStream(t.Context())
	data := func(text string) string { return `{"data":{"input":{"pty":"` + inBase64(text) + `"}}}` }
	messages := []string{`{"start":{` + call.selector + `}}`, data("in "), `{"keepalive":{}}`, data("turn\n")}
	for _, message := range messages {
		if err := input.Send(rawMessage(message)); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := input.CloseAndReceive(); err != nil {
		t.Fatal(err)
	}
	call.expectData("pty", "in turn")
}

func TestAProcessThatEndsWithItsSandboxIsNoSuccess(t *testing.T) {
	t.Parallel()
	box := startSandbox(t)
	call := listenToProcess(t.Context(), t, box, "Start", bashProcess("trap 'exit 0' TERM; echo; sleep 900 & wait"))
	call.expectData("stdout", "\n")
	if err := box.Pod.StopProcesses(t.Context()); err != nil {
		t.Fatal(err)
	}
	box.Stop(live.ErrPaused)
	call.expectError(connect.CodeUnavailable, "")
}

func TestBadRequestsAboutProcessesAreRefused(t *testing.T) {
	t.Parallel()
	box := startSandbox(t)
	for fields, want := range map[string]string{
		"": "must not be empty",
		`"process":{"cmd":"true","cwd":"/absent"}`:   "/absent",
		`"process":{"cmd":"true","envs":{"a=b":""}}`: "a=b",
		`"process":{"cmd":"true","args":"x"}`:        "args",
	} {
		listenToProcess(t.Context(), t, box, "Start", fields).expectError(connect.CodeInvalidArgument, want)
	}
	listenToProcess(t.Context(), t, box, "Connect", `"process":{"pid":9999}`).expectError(connect.CodeNotFound, "9999")
	expectProcessAnswer(t, box, "SendSignal", `"process":{"pid":1},"signal":"SIGNAL_UNSPECIFIED"`, "invalid_argument")
	expectProcessAnswer(t, box, "CloseStdin", "", "invalid_argument")
}
