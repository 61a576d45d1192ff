package sandbox

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/agentarea/pilotlight/activation/activationtest"
	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/sandboxsocket"
)

// openSocket is a client of /sandbox/shell or /sandbox/port.
type openSocket struct {
	sandboxsocket.Socket
	t   testing.TB
	ctx context.Context
	// refusal has the status and the body, if the socket did not open.
	refusal string
}

func (m *manager) dialSocket(path, credential string) openSocket {
	ctx, cancel := context.WithTimeout(m.t.Context(), waitTimeout)
	m.t.Cleanup(cancel)
	conn, response, err := websocket.Dial(ctx, m.url+path, &websocket.DialOptions{
		HTTPHeader: http.Header{"Authorization": {"Bearer " + credential}},
	})
	if response == nil {
		m.t.Fatal(err)
	} else if err != nil {
		body, _ := io.ReadAll(response.Body)
		return openSocket{refusal: fmt.Sprintf("%d %s", response.StatusCode, body)}
	}
	m.t.Cleanup(func() { _ = conn.CloseNow() })
	return openSocket{Socket: sandboxsocket.New(conn), t: m.t, ctx: ctx}
}

// until returns what the socket says, up to the text or else to its end.
func (s openSocket) until(text string) string {
	var said strings.Builder
	for !strings.Contains(said.String(), text) {
		message, err := s.Receive(s.ctx)
		said.Write(message.Data)
		switch {
		case err != nil:
			return said.String() + err.Error()
		case message.ExitCode != nil:
			fmt.Fprintf(&said, "[exit %d]", *message.ExitCode)
		case message.Stderr != nil:
			fmt.Fprintf(&said, "[stderr %s]", message.Stderr)
		case message.EOF:
			said.WriteString("[eof]")
		}
	}
	return said.String()
}

func (s openSocket) says(text string) {
	s.t.Helper()
	expect(s.t, "the socket", s.until(text), text)
}

func TestAShellRunsWithAndWithoutATerminalAndItsFilesAreCommitted(t *testing.T) {
	m, task := newWorld(t, 1).start(), taskOf("a", "t")

	piped := m.dialSocket("/sandbox/shell"+query(task), secret)
	must(t, piped.SendAll(piped.ctx, strings.NewReader("echo kept > note; [ -t 0 ] || echo -n piped >&2; (exit 3)")))
	piped.says("[stderr piped][exit 3]")
	expect(t, "the file", m.call("GET", "/sandbox/stored/content"+query(task)+"&path=note", nil, secret), "200 kept")

	terminal := m.dialSocket("/sandbox/shell"+query(task)+"&cols=100&rows=30&term=vt100", secret)
	must(t, terminal.SendData(terminal.ctx, []byte("echo $TERM $COLUMNS $(cat note)\r")))
	terminal.says("vt100 100 kept")
	must(t, terminal.SendControl(terminal.ctx, sandboxsocket.Control{Resize: &sandboxsocket.Size{Cols: 120, Rows: 40}}))
	must(t, terminal.SendData(terminal.ctx, []byte("sleep 0; echo $COLUMNS by $LINES\r")))
	terminal.says("120 by 40")
	go m.signal()
	terminal.says("the manager is stopping")
}

func TestAShellGetsTheVariablesOfItsOwnLiveSandbox(t *testing.T) {
	c := newLiveWorld(t, 2).client()
	id := c.create(fields{"envVars": fields{"TOKEN": "hunter2"}})
	for workspaceID, want := range map[string]string{"a": "<hunter2>", "b": "<>"} {
		shell := c.dialSocket("/sandbox/shell"+query(taskOf(workspaceID, id)), secret)
		must(t, shell.SendAll(shell.ctx, strings.NewReader(`echo -n "<$TOKEN>"`)))
		shell.says(want + "[exit 0]")
	}
}

func TestAPortIsForwardedOnlyToASandboxThatIsThere(t *testing.T) {
	m, task, port := newWorld(t, 1).start(), taskOf("a", "t"), activationtest.ReservePort(t)
	path := fmt.Sprintf("/sandbox/port%s&port=%d", query(task), port)
	expect(t, "without a sandbox", m.dialSocket(path, secret).refusal, "410")
	expect(t, "an upload", m.put(task, "f"), "200")
	expect(t, "a closed port", m.dialSocket(path, secret).refusal, `502 {"error":"port_closed"`)
	expect(t, "no port", m.dialSocket(path+"00000", secret).refusal, "port: must be")

	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	must(t, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			n, _ := io.Copy(io.Discard, conn)
			fmt.Fprint(conn, "got ", n)
			_ = conn.Close()
		}
	}()
	socket := m.dialSocket(path, secret)
	must(t, socket.SendAll(socket.ctx, strings.NewReader(strings.Repeat("x", 1<<20))))
	socket.says("got 1048576[eof]")
}

func TestSocketsAreForAWorkspacesUsersUntilTheirKeyIsRevoked(t *testing.T) {
	w := newWorld(t, 1)
	ring := w.keyring()
	user := ring.create("a", "user", access.User, access.Rules{})
	refused := map[string]string{
		ring.create("a", "viewer", access.Viewer, access.Rules{}):                      "403",
		ring.create("a", "ruled", access.User, access.Rules{Instances: []string{"*"}}): "403",
		ring.create("b", "stranger", access.Admin, access.Rules{}):                     "404",
		"wrong": "401",
	}
	m, task := w.start(), taskOf("a", "t")
	for _, path := range []string{"/sandbox/shell" + query(task), "/sandbox/port" + query(task)} {
		for credential, status := range refused {
			expect(t, path, m.dialSocket(path, credential).refusal, status)
		}
		expect(t, "no credential", m.call("GET", path, nil), "401")
		expect(t, "no upgrade", m.call("GET", path, nil, user), "426")
	}
	expect(t, "a template", m.dialSocket("/sandbox/shell?task_id=t&template=x", user).refusal, "unknown_template")
	if _, claims := w.snapshot(); len(claims) > 0 {
		t.Errorf("a refused request started a sandbox: %v", claims)
	}

	shell := m.dialSocket("/sandbox/shell?task_id=t", user)
	const script = "trap 'echo hup > end; exit' HUP; echo ready; while :; do sleep 1; done\n"
	must(t, shell.SendData(shell.ctx, []byte(script)))
	shell.says("ready")
	hold := m.dialSocket("/sandbox/port?task_id=t", user)
	_, err := ring.store.Revoke(t.Context(), "a", "user")
	must(t, err)
	shell.says("revoked")
	hold.says("revoked")
	eventually(t, "the shell to be hung up on", func() bool {
		return m.call("GET", "/sandbox/file-content"+query(task)+"&path=end", nil, secret) == "200 hup\n"
	})
}
