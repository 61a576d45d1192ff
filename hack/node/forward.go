package node

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Forwards returns, for each address that the stack takes on the host, its target in the cluster.
func Forwards() map[string]string {
	return map[string]string{
		hostAPIServer:       apiServer,
		HostRegistry:        Registry,
		HostPrivateRegistry: PrivateRegistry,
		HostPostgres:        Postgres,
		HostRedis:           Redis,
		HostS3:              S3,
		HostGateway:         gateway,
		HostExternal:        external,
		HostSandboxes:       sandboxes,
	}
}

// listenOnHost opens the host's ports, and returns them by their target in the cluster.
func listenOnHost() (map[string]net.Listener, error) {
	listeners := map[string]net.Listener{}
	for host, target := range Forwards() {
		listener, err := net.Listen("tcp", host)
		if err != nil {
			return nil, fmt.Errorf("%w; the local stack needs that port", err)
		}
		listeners[target] = listener
	}
	return listeners, nil
}

// forward joins each connection to a new one to target, until the listener is closed.
func forward(ctx context.Context, listener net.Listener, dial dialFunc, target string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			fmt.Fprintf(os.Stderr, "forward to %s: %v\n", target, err)
			return
		}
		go func() {
			defer client.Close()
			ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
			defer cancel()
			server, err := dial(ctx, "tcp", target)
			if err != nil {
				fmt.Fprintf(os.Stderr, "forward to %s: %v\n", target, err)
				return
			}
			defer server.Close()
			var both sync.WaitGroup
			both.Go(func() { pipe(server, client) })
			both.Go(func() { pipe(client, server) })
			both.Wait()
		}()
	}
}

// pipe copies one direction, and passes its end on: a half-close as such, a failure as a close.
func pipe(to, from net.Conn) {
	if _, err := io.Copy(to, from); err != nil || to.(*net.TCPConn).CloseWrite() != nil {
		to.Close()
	}
}
