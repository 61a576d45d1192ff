// Command manager serves Pilotlight's REST API, and makes the cluster match what it records.
// `manager check-rows` instead checks the Python API's rows before a migration,
// and `manager chart-hook` is the chart's hook.
package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"

	"github.com/gin-gonic/gin"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"
	kuberest "k8s.io/client-go/rest"

	"github.com/agentarea/pilotlight/cmd/manager/internal/cloudlogin"
	"github.com/agentarea/pilotlight/cmd/manager/internal/teardown"
	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/access/verifiers"
	"github.com/agentarea/pilotlight/internal/httpserve"
	"github.com/agentarea/pilotlight/internal/kube"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/internal/openapi"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/internal/program"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/sandbox"
)

// manager is what the domains share. Each wires itself in a file of its own.
type manager struct {
	settings  config.Manager
	log       *slog.Logger
	telemetry telemetry.Telemetry
	owner     labels.Owner
	pool      *pgxpool.Pool
	cluster   *kuberest.Config
	kube      kubernetes.Interface
	router    *gin.Engine
	// members verifies keys and logins.
	members verifiers.Set
	// cloud logs in to registries with the pod's cloud identity. It is nil while that is off.
	cloud authn.Keychain
	// sandboxes is nil while they are off.
	sandboxes *sandbox.Service
	// loops own every goroutine. The first to fail ends the program.
	loops *errgroup.Group
	// drained is closed when the last request has been answered.
	drained chan struct{}
}

func main() { program.Main("manager", run) }

func run(ctx context.Context) error {
	switch args := os.Args[1:]; {
	case len(args) == 0:
		return serve(ctx)
	case len(args) == 1 && args[0] == "check-rows":
		return checkRows(ctx)
	case len(args) == 2 && args[0] == "chart-hook":
		return runChartHook(ctx, args[1])
	}
	return errors.New("usage: manager [check-rows | chart-hook PLAN]")
}

func serve(ctx context.Context) error {
	settings, err := config.LoadManager(config.Process)
	if err != nil {
		return err
	}
	m := &manager{settings: settings, log: program.NewLogger(os.Stderr, settings.Log.Format, settings.Log.Level), drained: make(chan struct{})}
	m.owner = labels.Owner{Installation: settings.Namespace, Name: settings.ManagedBy}
	if settings.Instances.Packages.CloudLogin {
		m.cloud = cloudlogin.New(m.log, http.DefaultTransport)
	}
	for _, ignored := range config.IgnoredSettings(os.Environ()) {
		m.log.Warn("this setting has no effect", "setting", ignored.Name, "instead", ignored.Instead)
	}
	if m.pool, err = postgres.ConnectWithListenURL(ctx, settings.DatabaseURL, settings.DatabaseListenURL); err != nil {
		return err
	}
	defer m.pool.Close()
	if m.cluster, err = kube.Config(); err != nil {
		return err
	}
	if m.kube, err = kubernetes.NewForConfig(m.cluster); err != nil {
		return err
	}
	if ctx, err = kube.ControllerContext(ctx, m.log, m.kube, settings.Namespace, "pilotlight-manager"); err != nil {
		return err
	}
	tracing := settings.Tracing
	watch, unwatch, err := telemetry.Open(ctx, m.log, telemetry.Settings{
		Program: "manager", Host: settings.Server.Host, MetricsPort: settings.Metrics.Port,
		Tracing: telemetry.Tracing{URL: tracing.URL(), Headers: tracing.Headers, Sampler: tracing.Sampler, Ratio: tracing.Ratio},
	})
	if err != nil {
		return err
	}
	defer unwatch()
	m.telemetry, m.router = watch, rest.NewRouter(m.log)
	m.router.Use(rest.Measure(watch))

	m.loops, ctx = errgroup.WithContext(ctx)
	m.loops.Go(func() error {
		defer close(m.drained)
		if err := m.start(ctx); err != nil {
			return err
		}
		return m.listen(ctx)
	})
	return m.loops.Wait()
}

// listen serves the API and the sandbox listener until both have drained. Neither serves anything of the other's,
// so a sandbox's pages never share the API's origin.
func (m *manager) listen(ctx context.Context) error {
	server := m.settings.Server
	listeners, ctx := errgroup.WithContext(ctx)
	listeners.Go(func() error { return httpserve.Run(ctx, m.log, server.Address(), server.DrainTimeout, m.router) })
	if port := m.settings.Sandboxes.Live.ListenerPort; port != 0 && m.sandboxes != nil {
		address := net.JoinHostPort(server.Host, strconv.Itoa(port))
		handler := httpserve.AllPaths{Handler: m.sandboxes.Listener()}
		listeners.Go(func() error { return httpserve.Run(ctx, m.log, address, server.DrainTimeout, handler) })
	}
	return listeners.Wait()
}

func (m *manager) start(ctx context.Context) error {
	if err := m.startVerifiers(ctx); err != nil {
		return err
	}
	m.guardRoutes()
	guards, err := m.startIsolation(ctx)
	if err != nil {
		return err
	}
	sandboxes, err := m.startSandboxes(ctx, guards)
	if err != nil {
		return err
	}
	m.measureIsolation(guards.readiness)
	instances, err := m.startInstances(ctx, guards.instances)
	if err != nil {
		return err
	}
	secrets, err := m.startSecrets(ctx, instances)
	if err != nil {
		return err
	}
	usage := m.startUsage(ctx, instances.Store)
	teardown.Register(m.router, m.log, m.settings.GatewaySecret, m.serveKeys(instances), teardown.Part{
		Delete: instances.DeleteWorkspace, Purge: instances.PurgeWorkspace, Kept: instances.DescribeKeptVolumes,
	}, sandboxes, secrets, usage)
	openapi.Register(m.router)
	m.registerStores()
	m.registerInstallation()
	if err := m.startCatalog(ctx, instances.Store); err != nil {
		return err
	}
	return rest.CheckRoutes(m.router)
}

// loop runs something that ends only with its context.
func (m *manager) loop(run func()) {
	m.loops.Go(func() error {
		run()
		return nil
	})
}
