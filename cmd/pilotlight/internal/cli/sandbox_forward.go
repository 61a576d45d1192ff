package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"

	"github.com/coder/websocket"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
)

// forward is one port of `sandbox port-forward`.
type forward struct {
	Address string `json:"address"`
	Port    int    `json:"port"`

	listener net.Listener
}

func (a *app) sandboxPortForward() *cobra.Command {
	var host string
	cmd := &cobra.Command{
		Use: "port-forward TASK [LOCAL:]PORT...", Short: "Forward local TCP ports to a task's sandbox",
		Args: takes(2, many), ValidArgsFunction: a.completeTasks,
		Long: `Forward local TCP ports to ports in a task's sandbox, which is kept until you interrupt this.
TASK may be the id of a sandbox that E2B's SDK made. An empty LOCAL, or 0, takes any free port.`,
		Example: `  pilotlight sandbox port-forward site 3000
  pilotlight sandbox port-forward site 8000:3000 :5432`,
		RunE: func(cmd *cobra.Command, args []string) error {
			forwards := make([]forward, len(args)-1)
			for i, text := range args[1:] {
				local, port, ok := parseForward(text)
				if !ok {
					return usageError(cmd, "%q must be PORT or LOCAL:PORT, with numbers from 1 to 65535", text)
				}
				address := net.JoinHostPort(cmp.Or(host, "127.0.0.1"), strconv.Itoa(local))
				forwards[i] = forward{Address: address, Port: port}
			}
			return a.portForward(cmd.Context(), args[0], forwards)
		},
	}
	cmd.Flags().Var(nonEmptyValue{&host}, "address",
		"the address to listen on, in the place of 127.0.0.1; whoever reaches it needs no credential")
	return cmd
}

func parseForward(text string) (local, port int, ok bool) {
	first, second, both := strings.Cut(text, ":")
	if !both {
		second = first
	}
	from, badLocal := strconv.ParseUint("0"+first, 10, 16)
	to, badPort := strconv.ParseUint(second, 10, 16)
	return int(from), int(to), badLocal == nil && badPort == nil && to > 0
}

// portForward runs until it is interrupted, or until the manager stops holding the sandbox.
func (a *app) portForward(ctx context.Context, taskID string, forwards []forward) error {
	api, err := a.client(ctx)
	if err != nil {
		return err
	}
	task := a.task(taskID)
	hold, err := api.HoldSandbox(ctx, task)
	if err != nil {
		return err
	}
	defer func() { _ = hold.CloseNow() }()
	for i := range forwards {
		f := &forwards[i]
		if f.listener, err = net.Listen("tcp", f.Address); err != nil {
			return fmt.Errorf("%w; :%d takes any free local port", err, f.Port)
		}
		defer f.listener.Close()
		f.Address = f.listener.Addr().String()
	}
	err = a.print(forwards, func(t *output.Table) {
		for _, f := range forwards {
			t.Row(fmt.Sprintf("forwarding %s to port %d of %s", f.Address, f.Port, task.ID))
		}
	})
	if err != nil {
		return err
	}

	running, untilFailure := errgroup.WithContext(ctx)
	for _, f := range forwards {
		running.Go(func() error { return a.acceptForwarded(untilFailure, api, task, f) })
	}
	running.Go(func() error {
		for {
			if _, err := hold.Receive(untilFailure); err != nil {
				return err
			}
		}
	})
	return running.Wait()
}

func (a *app) acceptForwarded(ctx context.Context, api *client.Client, task client.Task, f forward) error {
	var connections sync.WaitGroup
	defer connections.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = f.listener.Close() })
	for {
		conn, err := f.listener.Accept()
		if err != nil {
			return err
		}
		connections.Go(func() {
			defer conn.Close()
			socket, err := api.DialPort(ctx, task, f.Port)
			if err != nil {
				if ctx.Err() == nil {
					a.say("port %d: %v", f.Port, err)
				}
				return
			}
			if socket.Join(ctx, conn.(*net.TCPConn)) != nil {
				_ = socket.CloseNow() // Browsers reset connections all the time, so this is not worth a line.
				return
			}
			_ = socket.Close(websocket.StatusNormalClosure, "")
		})
	}
}
