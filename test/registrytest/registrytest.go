// Package registrytest gives unit tests a real registry that wants a login: the local stack's own program, on a
// socket in a temporary directory. It can be reached under any host's name, and behind the rules of a hosted registry.
package registrytest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/crypto/bcrypt"
	corev1 "k8s.io/api/core/v1"

	"github.com/agentarea/pilotlight/hack/tools"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/testserver"
)

var must = ensure.NoError

// The login that a registry accepts, unless it is started with another.
const (
	Username = "pusher"
	Password = "right-password"
)

const settings = `version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: %[1]s/data}}
auth: {htpasswd: {realm: test, path: %[1]s/htpasswd}}
http: {net: unix, addr: %[1]s/socket, relativeurls: true}
`

// Registry passes each request to one running registry.
type Registry struct {
	http.Handler
	Login *authn.Basic
	// Data is the directory that holds all that it stores.
	Data string
}

// Start runs an empty registry until the test ends.
func Start(t testing.TB) Registry { return StartFor(t, Username, Password) }

// StartFor is Start with another login.
func StartFor(t testing.TB, username, password string) Registry {
	t.Helper()
	// A test's own directory can be too long for a socket's path.
	dir, err := os.MkdirTemp("", "registrytest")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	installed := testserver.Install(t, tools.NodePackages)
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "htpasswd"), fmt.Appendf(nil, "%s:%s\n", username, hash), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "settings.yaml"), fmt.Appendf(nil, settings, dir), 0o600))

	server := exec.Command(filepath.Join(installed, "usr/bin/docker-registry"), "serve", dir+"/settings.yaml")
	server.Env = []string{"OTEL_TRACES_EXPORTER=none"}
	socket := &http.Transport{DialContext: dialOnly("unix", filepath.Join(dir, "socket"))}
	testserver.Run(t, server, func(ctx context.Context) error {
		conn, err := socket.DialContext(ctx, "", "")
		if err != nil {
			return err
		}
		return conn.Close()
	})
	proxy := &httputil.ReverseProxy{Transport: socket, Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "http", "registry"
	}}
	return Registry{Handler: proxy, Login: &authn.Basic{Username: username, Password: password}, Data: dir + "/data"}
}

// Serve returns a transport that takes each HTTPS request to handler, whichever host it names, and so dials no other
// address. Until the test ends that is also go-containerregistry's default transport, so the test cannot be parallel.
func Serve(t testing.TB, handler http.Handler) http.RoundTripper {
	server := httptest.NewTLSServer(handler)
	transport := Dialling(server)
	transport.TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig
	transport.TLSClientConfig.ServerName = server.Certificate().DNSNames[0]
	original := remote.DefaultTransport
	remote.DefaultTransport = transport
	t.Cleanup(func() {
		remote.DefaultTransport = original
		server.Close()
	})
	return transport
}

// Dialling returns a transport that connects to server, whichever host a request names.
func Dialling(server *httptest.Server) *http.Transport {
	return &http.Transport{DialContext: dialOnly("tcp", server.Listener.Addr().String())}
}

// Secret returns a docker-registry Secret that holds a login for host.
func Secret(name, host, password string) *corev1.Secret {
	config := fmt.Appendf(nil, `{"auths":{%q:{"username":%q,"password":%q}}}`, host, Username, password)
	secret := &corev1.Secret{
		Type: corev1.SecretTypeDockerConfigJson, Data: map[string][]byte{corev1.DockerConfigJsonKey: config},
	}
	secret.Name = name
	return secret
}

func dialOnly(network, address string) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
}
