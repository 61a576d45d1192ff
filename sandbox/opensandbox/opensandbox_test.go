package opensandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/opensandboxtest"
	"github.com/agentarea/pilotlight/test/providertest"
)

var (
	must       = ensure.NoError
	eventually = ensure.Within(2 * time.Minute)
)

type faults = opensandboxtest.Faults

const tokenSecret = "0123456789abcdef0123456789abcdef"

var task = protocol.Task{WorkspaceID: "acme", TaskID: "task"}

func expect(t testing.TB, what string, got any, part string) {
	t.Helper()
	if text := fmt.Sprint(got); !strings.Contains(text, part) {
		t.Errorf("%s lacks %q: %s", what, part, text)
	}
}

// withSidecar is a deployment of plain containers, whose sidecars close the network.
func withSidecar(s *Settings) {
	s.Isolation, s.EgressMode, s.Internet = config.ContainerDev, config.EgressProvider, false
}

func direct(s *Settings) { s.UseServerProxy, s.SecureAccess = false, true }

func settingsFor(server *opensandboxtest.Server, changes ...func(*Settings)) Settings {
	settings := Settings{
		OpenSandbox: server.Settings(), Owner: labels.Owner{Installation: "agentarea"}, OwnerID: "ours",
		TokenSecret: tokenSecret, TTL: time.Hour, CanaryInterval: time.Hour,
	}
	for _, change := range changes {
		if change != nil {
			change(&settings)
		}
	}
	return settings
}

func open(t *testing.T, settings Settings, leads bool) *Provider {
	t.Helper()
	p, err := New(t.Context(), slog.New(slog.NewTextHandler(t.Output(), nil)), settings, func() bool { return leads })
	must(t, err)
	return p
}

// run returns a way to stop the provider before the test ends.
func run(t *testing.T, p *Provider) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { p.Run(ctx) })
	t.Cleanup(running.Wait)
	return func() {
		cancel()
		running.Wait()
	}
}

func claim(t *testing.T, p *Provider) provider.Sandbox {
	t.Helper()
	sandbox, err := p.Claim(t.Context(), "lease", task)
	must(t, err)
	return sandbox
}

// refusal returns why a claim fails, which must be what readiness says.
func refusal(t *testing.T, p *Provider) string {
	t.Helper()
	_, err := p.Claim(t.Context(), "lease", task)
	if !errors.Is(err, provider.ErrFull) || !errors.Is(err, p.Check()) {
		t.Fatalf("a claim says %v, and readiness says %v", err, p.Check())
	}
	return err.Error()
}

// bystander is a server that nothing should call.
func bystander(t *testing.T, ip string) *httptest.Server {
	listener, err := net.Listen("tcp", ip+":0")
	must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("a bystander got %s %s", r.Method, r.URL)
	})}}
	server.Start()
	t.Cleanup(server.Close)
	return server
}

func TestTheProviderSuite(t *testing.T) {
	t.Parallel()
	for name, changes := range map[string][]func(*Settings){
		"gVisor through the server":   nil,
		"a sidecar through a gateway": {withSidecar, direct, func(s *Settings) { s.Internet = true }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := opensandboxtest.Start(t)
			providertest.Run(t, providertest.Subject{
				New: func(t *testing.T, installation string, leads bool) provider.Provider {
					settings := settingsFor(server, changes...)
					settings.OwnerID = installation
					return open(t, settings, leads)
				},
				Destroy: func(_ *testing.T, sandbox provider.Sandbox) { server.Remove(sandbox.Name) },
				Secrets: []string{tokenSecret, opensandboxtest.APIKey},
			})
		})
	}
}

func TestASandboxIsAskedForWithAnExpiryAndNoCredential(t *testing.T) {
	t.Parallel()
	server := opensandboxtest.Start(t)
	p := open(t, settingsFor(server, withSidecar, func(s *Settings) {
		s.TTL, s.MilliCPURequest, s.Storage = 3*time.Second, 100, resource.MustParse("10Gi")
	}), true)
	claim(t, p)
	live := server.Live()
	if len(live) != 1 {
		t.Fatalf("beside the claimed sandbox, canaries are left: %+v", live)
	}
	got := live[0].Request
	want := opensandboxtest.Request{
		Image: struct{ URI string }{server.Settings().Image}, Entrypoint: []string{"/usr/local/bin/activation", "serve"},
		Env: map[string]string{
			"ACTIVATION_POD_UID": "lease", "ACTIVATION_PUBLIC_KEY": p.signer.PublicKey(), "ACTIVATION_ADDRESS": "0.0.0.0",
			"EXECD_ACCESS_TOKEN": got.Env["EXECD_ACCESS_TOKEN"],
		},
		Metadata: map[string]string{
			labels.ManagedBy: "pilotlight", labels.Installation: "agentarea", ownerKey: "ours", labels.LeaseID: "lease",
			labels.WorkspaceID: "acme", labels.TaskID: "task", labels.Status: "activating",
		},
		ResourceLimits:   map[string]string{"cpu": "500m", "memory": "512Mi", "ephemeral-storage": "10Gi"},
		ResourceRequests: map[string]string{"cpu": "100m", "ephemeral-storage": "0"},
		Timeout:          new(60), NetworkPolicy: json.RawMessage(`{"defaultAction":"deny"}`),
	}
	if diff := cmp.Diff(want, got); diff != "" || len(got.Env["EXECD_ACCESS_TOKEN"]) < 26 {
		t.Errorf("execd has no token, or the request differs: %s", diff)
	}
}

func TestADeploymentThatCannotBeAttestedIsRefused(t *testing.T) {
	t.Parallel()
	for reason, c := range map[string]struct {
		faults faults
		change func(*Settings)
	}{
		"gVisor is required, but the sandbox's kernel is \"Linux": {faults{NoGVisor: true}, nil},
		"one sandbox can reach another":                           {faults{OpenNetwork: true}, nil},
		"filters names but not addresses":                         {faults{NamesOnly: true}, withSidecar},
		"has another policy":                                      {faults{OtherPolicy: true}, withSidecar},
		"OPEN-SANDBOX-API-KEY reaches the sandbox":                {faults{ForwardsKey: true}, nil},
		"has no expiry":                                           {faults{NoExpiry: true}, nil},
		"code 127; its image must hold /usr/local/bin/activation": {faults{NoProgram: true}, nil},
		"not of the form host[:port][/path]":                      {faults{Endpoint: "user:password@sandbox.test"}, direct},
	} {
		t.Run(reason[:10], func(t *testing.T) {
			t.Parallel()
			server := opensandboxtest.Start(t)
			server.SetFaults(c.faults)
			p := open(t, settingsFor(server, c.change), true)
			expect(t, "the refusal", refusal(t, p), reason)
			if _, err := p.Runtime(t.Context()); err == nil || len(server.Live()) > 0 {
				t.Errorf("there is a runtime, or sandboxes are left: %+v", server.Live())
			}
		})
	}
}

func TestAClosedAddressThatASandboxReachesIsRefused(t *testing.T) {
	t.Parallel()
	server := opensandboxtest.Start(t)
	database := netip.MustParseAddrPort(bystander(t, "127.0.0.1").Listener.Addr().String())
	p := open(t, settingsFor(server, func(s *Settings) { s.Closed = []netip.AddrPort{database} }), true)
	must(t, p.Check())

	// Only the first is on this machine's network, so it reaches the database but not the second.
	var canaries []started
	for _, network := range []faults{{OpenNetwork: true}, {}} {
		server.SetFaults(network)
		canary, err := p.start(t.Context(), "canary", time.Hour, nil)
		must(t, err)
		canaries = append(canaries, canary)
	}
	expect(t, "the refusal", p.attestNetwork(t.Context(), canaries[0], canaries[1]), "can reach address 1 of SANDBOX_OPENSANDBOX_CLOSED_ADDRESSES")
	server.Remove(canaries[0].Name)
	expect(t, "a probe of a dead canary", p.attestNetwork(t.Context(), canaries[1], canaries[0]), "a canary stopped answering")
}

func TestAllowingAnUnenforcedNetworkAllowsNothingElse(t *testing.T) {
	t.Parallel()
	server := opensandboxtest.Start(t)
	lenient := func(s *Settings) { s.AllowUnenforced = true }
	server.SetFaults(faults{OpenNetwork: true, NamesOnly: true, NoGVisor: true})
	claim(t, open(t, settingsFor(server, withSidecar, lenient), true))
	expect(t, "the refusal", refusal(t, open(t, settingsFor(server, lenient), true)), "gVisor is required")
}

func TestEachSandboxIsAttestedAndARefusalLastsUntilARoundPasses(t *testing.T) {
	t.Parallel()
	server := opensandboxtest.Start(t)
	p := open(t, settingsFor(server, func(s *Settings) { s.CanaryInterval = time.Second }), true)
	working := claim(t, p)
	server.SetFaults(faults{NoGVisor: true})
	expect(t, "the claim that finds it out", refusal(t, p), "gVisor is required")
	server.SetFaults(faults{})
	expect(t, "the next claim", refusal(t, p), "gVisor is required")
	must(t, p.Client(working).Assign(t.Context()))
	run(t, p)
	eventually(t, "a round to pass", func() bool { return p.Check() == nil })
}

func TestAnOutageLosesNoSandbox(t *testing.T) {
	t.Parallel()
	server := opensandboxtest.Start(t)
	p := open(t, settingsFor(server), true)
	sandbox := claim(t, p)
	for _, outage := range []http.HandlerFunc{
		http.NotFound,
		func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"code":"GENERAL::UNKNOWN_ERROR","message":"Could not connect"}`, http.StatusBadGateway)
		},
		func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		server.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { outage(w, r) })
		for _, err := range []error{p.Client(sandbox).Assign(t.Context()), p.Client(sandbox).StopProcesses(t.Context())} {
			if err == nil || protocol.CodeOf(err) != "" {
				t.Errorf("the outage is taken for the sandbox's own answer: %v", err)
			}
		}
		if reason := p.Lost(t.Context(), sandbox); reason != "" || p.Release(t.Context(), sandbox) == nil {
			t.Errorf("the sandbox counts as lost (%q), or as released", reason)
		}
		if _, err := p.Claim(t.Context(), "second", task); !errors.Is(err, provider.ErrFull) {
			t.Errorf("a claim: %v", err)
		}
		// A round that comes to nothing leaves the attestation standing.
		p.record(p.runCanaries(t.Context()))
		must(t, p.Check())
	}
	run(t, p)
	eventually(t, "readiness to say so", func() bool { return p.Check() != nil })
	server.Intercept(nil)
	eventually(t, "readiness to return", func() bool { return p.Check() == nil })
	must(t, p.Client(sandbox).Assign(t.Context()))
}

func TestOnlyALivingManagerKeepsASandboxFromExpiring(t *testing.T) {
	t.Parallel()
	server := opensandboxtest.Start(t)
	leader, follower := open(t, settingsFor(server), true), open(t, settingsFor(server), false)
	stop := run(t, leader)
	stopFollower := run(t, follower)
	sandbox := claim(t, follower)
	server.ExpireIn(sandbox.Name, 30*time.Minute)
	eventually(t, "the renewal", func() bool { return time.Until(server.Live()[0].ExpiresAt) > 50*time.Minute })

	stop()
	server.ExpireIn(sandbox.Name, 10*time.Minute)
	eventually(t, "a renewal without a leader", func() bool { return time.Until(server.Live()[0].ExpiresAt) > 50*time.Minute })

	stopFollower()
	server.ExpireIn(sandbox.Name, time.Second)
	eventually(t, "the expiry", func() bool {
		// A call that fails has the provider ask the server.
		return follower.Client(sandbox).Assign(t.Context()) != nil &&
			follower.Lost(t.Context(), sandbox) == "OpenSandbox deleted it, or it expired"
	})
}

func TestASandboxWhoseAnswerIsLostIsMadeOnceAndListed(t *testing.T) {
	t.Parallel()
	server := opensandboxtest.Start(t)
	theirs := open(t, settingsFor(server, func(s *Settings) { s.OwnerID = "theirs" }), true)
	claim(t, theirs)
	p := open(t, settingsFor(server), true)
	server.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPost {
			server.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		// Nor does this server filter.
		query := r.URL.Query()
		query.Del("metadata")
		r.URL.RawQuery = query.Encode()
		server.ServeHTTP(w, r)
	})
	if _, err := p.Claim(t.Context(), "unanswered", task); !errors.Is(err, provider.ErrFull) {
		t.Fatal(err)
	}
	run(t, p)
	var listed []provider.Listed
	eventually(t, "the listing", func() bool { listed, _ = p.List(t.Context()); return len(listed) > 0 })
	if len(listed) != 1 || listed[0].LeaseID != "unanswered" {
		t.Errorf("listed: %+v", listed)
	}
}

func TestAServerThatNeverAnswersMeetsADeadline(t *testing.T) {
	t.Parallel()
	server := opensandboxtest.Start(t)
	p := open(t, settingsFor(server), true)
	p.settings.StartTimeout = time.Second
	server.Intercept(func(http.ResponseWriter, *http.Request, http.Handler) { <-t.Context().Done() })
	_, err := p.Claim(t.Context(), "lease", task)
	expect(t, "a claim", err, "deadline exceeded")
}

func TestTheKeyGoesToTheServerAlone(t *testing.T) {
	t.Parallel()
	server, elsewhere := opensandboxtest.Start(t), bystander(t, "127.0.0.2")

	const wrong = "wrong-key-5d2b"
	var log bytes.Buffer
	p, err := New(t.Context(), slog.New(slog.NewJSONHandler(&log, nil)), settingsFor(server, func(s *Settings) { s.APIKey = wrong }), nil)
	must(t, err)
	for _, text := range []string{refusal(t, p), log.String()} {
		expect(t, "what a wrong key leads to", text, "401: the key *** is not valid; check SANDBOX_OPENSANDBOX_API_KEY")
	}

	server.SetFaults(faults{Endpoint: elsewhere.Listener.Addr().String()})
	expect(t, "an endpoint on loopback", refusal(t, open(t, settingsFor(server, direct), true)), "not on the allow-list")
	p = open(t, settingsFor(server), true)
	sandbox := claim(t, p)
	stored, err := json.Marshal(sandbox)
	if must(t, err); bytes.Contains(stored, []byte(opensandboxtest.APIKey)) {
		t.Errorf("a lease would store %s", stored)
	}

	// As after a change of SANDBOX_OPENSANDBOX_URL.
	var keyed atomic.Bool
	former := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { keyed.Store(r.Header.Get(p.settings.AuthHeader) != "") }))
	defer former.Close()
	moved := sandbox
	moved.Address = strings.Replace(sandbox.Address, server.URL, former.URL, 1)
	if p.Client(moved).Assign(t.Context()) == nil || keyed.Load() {
		t.Error("a former server got the key")
	}

	near := bystander(t, "127.0.0.1")
	server.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, near.URL+r.URL.Path, http.StatusTemporaryRedirect)
	})
	expect(t, "a redirected call to a sandbox", p.Client(sandbox).Assign(t.Context()), "status 307")
	expect(t, "a redirected call to the server", refusal(t, open(t, settingsFor(server), true)), "redirects are not followed")
}

func TestEndpointsInEveryFormThatTheServerUses(t *testing.T) {
	for named, want := range map[string]string{
		"10.244.0.7:8080":                "https://10.244.0.7:8080",
		"[fd00::7]:8080":                 "https://[fd00::7]:8080",
		"abc-8080.sandboxes.example.com": "https://abc-8080.sandboxes.example.com",
		"gateway.example.com/abc/8080/":  "https://gateway.example.com/abc/8080",
		"https://gateway.example.com/a":  "https://gateway.example.com/a",
		"http://gateway.example.com/a":   "", "file:///etc/passwd": "", "": "", ":8080": "", "host/a?b=": "", "host/a#": "", "a@host": "", "ho st": "",
	} {
		if got, err := parseEndpoint(named, "https"); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v", named, got, err)
		}
	}
}

func FuzzAnEndpointKeepsItsSchemeAndTakesAPath(f *testing.F) {
	for _, seed := range []string{"10.0.0.1:8080", "host/a/b/", "https://[::1]:1/x", "HTTP://host", "host/a://b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, named string) {
		address, err := parseEndpoint(named, "https")
		if err != nil {
			return
		}
		target, err := url.Parse(address + protocol.AssignRoute.Path)
		if err != nil || target.Scheme != "https" || target.User != nil || target.Hostname() == "" ||
			!strings.HasSuffix(target.Path, protocol.AssignRoute.Path) {
			t.Errorf("%q became %q: %v", named, address, err)
		}
	})
}
