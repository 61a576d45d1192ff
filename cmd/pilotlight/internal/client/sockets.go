package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/coder/websocket"

	"github.com/agentarea/pilotlight/internal/sandboxsocket"
)

// socketTimeout bounds opening a socket, which may wait for a new sandbox and its files.
const socketTimeout = 10 * time.Minute

// Choice is what a task asks of its sandboxes. Its zero value asks for nothing.
type Choice struct {
	Template   string `json:"template"`
	NoInternet bool   `json:"no_internet"`
}

// Terminal describes the user's terminal.
type Terminal struct {
	Size sandboxsocket.Size
	// Type is its TERM.
	Type string
}

// Shell starts bash in the task's sandbox, with a terminal unless that is nil.
func (c *Client) Shell(
	ctx context.Context, task Task, choice Choice, terminal *Terminal,
) (sandboxsocket.Socket, error) {
	query := url.Values{"template": {choice.Template}, "no_internet": {strconv.FormatBool(choice.NoInternet)}}
	if terminal != nil {
		query.Set("cols", strconv.Itoa(int(terminal.Size.Cols)))
		query.Set("rows", strconv.Itoa(int(terminal.Size.Rows)))
		query.Set("term", terminal.Type)
	}
	return c.dial(ctx, "/sandbox/shell", task, query)
}

// DialPort connects to a port in the task's sandbox.
func (c *Client) DialPort(ctx context.Context, task Task, port int) (sandboxsocket.Socket, error) {
	return c.dial(ctx, "/sandbox/port", task, url.Values{"port": {strconv.Itoa(port)}})
}

// HoldSandbox keeps the task's sandbox for as long as the socket is open.
func (c *Client) HoldSandbox(ctx context.Context, task Task) (sandboxsocket.Socket, error) {
	return c.dial(ctx, "/sandbox/port", task, url.Values{})
}

func (c *Client) dial(ctx context.Context, path string, task Task, query url.Values) (sandboxsocket.Socket, error) {
	ctx, cancel := context.WithTimeout(ctx, socketTimeout)
	defer cancel()
	credential, err := c.credential(ctx, request{secret: controlSecret})
	if err != nil {
		return sandboxsocket.Socket{}, err
	}
	query.Set("workspace_id", task.WorkspaceID)
	query.Set("task_id", task.ID)
	noRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	//nolint:bodyclose // Dial has closed it.
	conn, response, err := websocket.Dial(ctx, c.url+path+"?"+query.Encode(), &websocket.DialOptions{
		HTTPClient: &http.Client{Transport: c.transport, CheckRedirect: noRedirect},
		HTTPHeader: http.Header{"Authorization": {"Bearer " + credential}},
	})
	switch {
	case err == nil:
		return sandboxsocket.New(conn), nil
	case response != nil && response.StatusCode != http.StatusSwitchingProtocols:
		return sandboxsocket.Socket{}, c.refusal(response, controlSecret)
	}
	return sandboxsocket.Socket{}, c.unanswered(err)
}
