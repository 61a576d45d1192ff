package cli

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/creack/pty"
	"golang.org/x/term"

	"github.com/agentarea/pilotlight/internal/sandboxsocket"
)

// serveShell leads to a manager whose shell prints its query and each message, and exits at the end of input or Ctrl-C.
func serveShell(t *testing.T, last sandboxsocket.Control) texts {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close(websocket.StatusNormalClosure, "")
		socket, ctx := sandboxsocket.New(conn), t.Context()
		_ = socket.SendData(ctx, []byte(r.URL.RawQuery+"\n"))
		for {
			message, err := socket.Receive(ctx)
			if err != nil || message.EOF || string(message.Data) == "\x03" {
				_ = socket.SendControl(ctx, last)
				return
			}
			_ = socket.SendData(ctx, fmt.Appendf(nil, "%q %v\n", message.Data, message.Resize))
		}
	})
}

func TestShellTakesAPipeAndEndsAsItsShellDoes(t *testing.T) {
	env := serveShell(t, sandboxsocket.Control{ExitCode: new(3)})
	expect(t, run(t, env, "ls\n", "sandbox", "shell", "t", "--template=py", "--no-internet"), 3,
		"no_internet=true&task_id=t&template=py&workspace_id=default\n\"ls\\n\"")
	env = serveShell(t, sandboxsocket.Control{Error: "the sandbox was lost"})
	expect(t, run(t, env, "", "sandbox", "shell", "t"), 125, "pilotlight: the sandbox was lost")
}

func TestShellMakesATerminalRawFollowsItsSizeAndRestoresIt(t *testing.T) {
	env := serveShell(t, sandboxsocket.Control{ExitCode: new(130)})
	user, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer user.Close()
	defer terminal.Close()
	_ = pty.Setsize(terminal, &pty.Winsize{Cols: 100, Rows: 30})
	before, _ := term.GetState(int(terminal.Fd()))
	code := make(chan int)
	go func() {
		code <- Run(t.Context(), Process{
			Args: []string{"pilotlight", "sandbox", "shell", "t"}, In: terminal, Out: terminal, Err: t.Output(),
			LookupEnv: func(name string) (string, bool) { return env[name], env[name] != "" },
		})
	}()
	screen := bufio.NewReader(user)
	shows := func(want string) {
		t.Helper()
		if line, err := screen.ReadString('\n'); !strings.Contains(line, want) {
			t.Fatalf("the screen shows %q, want %q: %v", line, want, err)
		}
	}
	shows("cols=100&no_internet=false&rows=30")
	_ = pty.Setsize(terminal, &pty.Winsize{Cols: 120, Rows: 40})
	shows("{120 40}")
	// Only a raw terminal passes this on, without a line's end.
	_, _ = user.WriteString("\x03")
	if got := <-code; got != 130 {
		t.Errorf("exited with %d", got)
	}
	if after, err := term.GetState(int(terminal.Fd())); err != nil || *after != *before {
		t.Errorf("the terminal was not restored: %v", err)
	}
}

func TestPortForwardReadsItsPorts(t *testing.T) {
	for text, want := range map[string]string{
		"80": "80 80", "8000:80": "8000 80", ":80": "0 80", "0:80": "0 80",
		"": "", "0": "", "80:": "", "65536": "", "65536:80": "", "-1:80": "", "a": "", "1:2:3": "",
	} {
		local, port, ok := parseForward(text)
		if ok != (want != "") || ok && fmt.Sprint(local, port) != want {
			t.Errorf("%q gave %d, %d and %v", text, local, port, ok)
		}
	}
}
