package protocol

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"time"
)

// DialPortRoute is answered with 101, after which the connection carries the port's bytes.
var DialPortRoute = Route{"/v1/ports/dial", ScopeExecute}

const (
	// PortUpgrade is the Upgrade header of DialPortRoute.
	PortUpgrade = "tcp"
	// MaxPortConnections bounds the connections to a sandbox's ports that are open at once.
	MaxPortConnections = 1024
	// HalfClosedTimeout is how long a port may stay silent after its caller has finished sending.
	HalfClosedTimeout = time.Minute
)

// DialPortRequest names a port and no host, so that nothing but the sandbox can be reached.
type DialPortRequest struct {
	Port int `json:"port"`
}

// DialPort connects to a TCP port of the sandbox: on 127.0.0.1, on ::1, or on its own address. NotFound means that
// nothing listens there, Invalid that it is the service's own, and Busy that MaxPortConnections are open.
// The context bounds only the dial. The connection has the method CloseWrite.
func (c Client) DialPort(ctx context.Context, port int) (net.Conn, error) {
	conn := &portConn{}
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(got httptrace.GotConnInfo) { conn.Conn = got.Conn },
	})
	c.Transport = upgrader{c.Transport}
	body, err := c.send(ctx, DialPortRoute, DialPortRequest{port})
	if err != nil {
		return nil, err
	}
	if _, upgraded := body.(io.Writer); !upgraded || conn.Conn == nil {
		_ = body.Close()
		return nil, Errorf(Unsupported, "the way to the sandbox cannot carry a port's connection")
	}
	conn.received = body
	return conn, nil
}

// upgrader asks for DialPortRoute's upgrade, and makes its success look like that of any call.
type upgrader struct{ http.RoundTripper }

func (u upgrader) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Path != DialPortRoute.Path {
		return u.RoundTripper.RoundTrip(request)
	}
	request = request.Clone(request.Context())
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", PortUpgrade)
	response, err := u.RoundTripper.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusSwitchingProtocols {
		response.StatusCode = http.StatusOK
	}
	return response, err
}

// portConn reads through the answer's body, which has the bytes that came together with its header.
type portConn struct {
	net.Conn
	received io.Reader
}

func (c *portConn) Read(p []byte) (int, error) { return c.received.Read(p) }

// CloseWrite tells the port that nothing more will be sent.
func (c *portConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}
