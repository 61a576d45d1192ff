package e2b

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/internal/httpserve"
)

const (
	portDialTimeout = 30 * time.Second
	// portIdleTimeout is below the 5 s for which Node and uvicorn keep a connection,
	// so that no request meets one as it closes.
	portIdleTimeout = 4 * time.Second
)

// newPortTransport dials through the activation service of the request's sandbox. It pools connections by the URL's
// host, which names the pod, so none serves two sandboxes.
func newPortTransport() *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			port, _ := parsePort(address[strings.LastIndex(address, ":")+1:])
			ctx, cancel := context.WithTimeout(ctx, portDialTimeout)
			defer cancel()
			return sandboxOf(ctx).Pod.DialPort(ctx, port)
		},
		MaxIdleConns:           1024,
		MaxIdleConnsPerHost:    16,
		IdleConnTimeout:        portIdleTimeout,
		MaxResponseHeaderBytes: 64 << 10,
		DisableCompression:     true,
	}
}

// servePort passes a request to the app that listens on a port in the sandbox.
func (s *Server) servePort(w http.ResponseWriter, r *http.Request, to target, transport http.RoundTripper) {
	if !s.admitToPort(w, r, to) {
		return
	}
	s.serveInSandbox(w, r, to.id, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		release, err := s.portRequests.take(r.Context(), sandboxOf(r.Context()).Sandbox)
		if err != nil {
			refuseRequest(w, http.StatusTooManyRequests, err.Error())
			return
		}
		defer release()
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			defer s.Sandboxes.Changed(to.id)
		}
		httpserve.AllowPauses(r.Context())
		_ = http.NewResponseController(w).EnableFullDuplex() // It fails only for HTTP/2, which needs none.
		proxy := httputil.ReverseProxy{
			Transport:     transport,
			FlushInterval: -1,
			ErrorLog:      slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
			Rewrite:       func(r *httputil.ProxyRequest) { s.rewriteForApp(r, to) },
			ModifyResponse: func(response *http.Response) error {
				rewriteForClient(response.Header, r, to)
				return nil
			},
			ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) { portError(r, to, err).write(w) },
		}
		proxy.ServeHTTP(w, r)
	}))
}

// appHost is the host name that an app sees. Dev servers refuse names that they do not know, but never this one.
func appHost(port int) string { return "localhost:" + strconv.Itoa(port) }

// rewriteForApp makes a request look as if a browser in the sandbox had sent it.
func (s *Server) rewriteForApp(r *httputil.ProxyRequest, to target) {
	pod := sandboxOf(r.In.Context()).Pod
	r.Out.URL.Scheme = "http"
	r.Out.URL.Host = net.JoinHostPort(to.id+"."+pod.PodUID, strconv.Itoa(to.port))
	r.Out.URL.RawQuery = withoutTokenParameter(r.In.URL.RawQuery)
	r.Out.Host = appHost(to.port)
	// Apps compare Origin with Host. Any other origin stays as it is, so that they can refuse it.
	if to.ownHost && isOwnOrigin(r.In) {
		r.Out.Header.Set("Origin", "http://"+r.Out.Host)
	}
	s.removeCredentials(r.Out.Header, to.id)
}

func isOwnOrigin(r *http.Request) bool {
	origin, err := url.Parse(r.Header.Get("Origin"))
	return err == nil && strings.EqualFold(origin.Host, r.Host)
}

func rewriteForClient(header http.Header, r *http.Request, to target) {
	if location, err := url.Parse(header.Get("Location")); err == nil && location.Host == appHost(to.port) {
		location.Scheme, location.Host = "", r.Host
		header.Set("Location", location.String())
	}
	if !to.ownHost {
		protectSharedOrigin(header)
	}
}

func portError(r *http.Request, to target, err error) listenerError {
	answer := listenerError{Code: http.StatusBadGateway, Message: err.Error(), SandboxID: to.id, Port: to.port}
	switch gone, code := context.Cause(sandboxOf(r.Context()).Gone), protocol.CodeOf(err); {
	case gone != nil:
		answer.Message = goneMessage(gone)
	case code == protocol.NotFound:
		answer.Message = "The sandbox is running but port is not open"
	case code == protocol.Invalid:
		answer.Code = http.StatusBadRequest
	case code == protocol.Busy:
		answer.Code = http.StatusTooManyRequests
	case code == protocol.Unsupported:
		answer.Code = http.StatusNotImplemented
	case !errors.Is(err, context.Canceled):
		// The cause would tell anybody the pod's address.
		answer.Message = "The port closed the connection, or did not answer in HTTP"
	}
	return answer
}
