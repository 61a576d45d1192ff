// Command gateway is the way in to Pilotlight: it carries MCP calls to their
// instances, and everything else to the manager.
package main

import (
	"context"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/access/verifiers"
	"github.com/agentarea/pilotlight/internal/clusternet"
	"github.com/agentarea/pilotlight/internal/httpserve"
	"github.com/agentarea/pilotlight/internal/installation"
	"github.com/agentarea/pilotlight/internal/netguard"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/internal/program"
	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/knative/gateway"
	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/gateway/door"
	"github.com/agentarea/pilotlight/knative/gateway/proxy"
	"github.com/agentarea/pilotlight/knative/secrets"
	"github.com/agentarea/pilotlight/knative/store"
)

// refreshInterval is how often outdated copies of instances are read again.
const refreshInterval = 10 * time.Second

func main() { program.Main("gateway", run) }

func run(ctx context.Context) error {
	settings, err := config.LoadGateway(os.Getenv)
	if err != nil {
		return err
	}
	log := program.NewLogger(os.Stderr, settings.Log.Format, settings.Log.Level)
	pool, err := postgres.ConnectWithListenURL(ctx, settings.DatabaseURL, settings.DatabaseListenURL)
	if err != nil {
		return err
	}
	defer pool.Close()
	instances, err := store.Open(ctx, pool)
	if err != nil {
		return err
	}
	began, err := installation.Began(ctx, pool)
	if err != nil {
		return err
	}
	network, err := clusternet.Open(ctx, pool)
	if err != nil {
		return err
	}
	tracing := settings.Tracing
	watch, unwatch, err := telemetry.Open(ctx, log, telemetry.Settings{
		Program: "gateway", Host: settings.Server.Host, MetricsPort: settings.Metrics.Port,
		Tracing: telemetry.Tracing{URL: tracing.URL(), Headers: tracing.Headers, Sampler: tracing.Sampler, Ratio: tracing.Ratio},
	})
	if err != nil {
		return err
	}
	defer unwatch()

	// Requests that drain after SIGTERM still need to hear of changes.
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	var loops sync.WaitGroup
	defer loops.Wait()
	defer stop()
	known := directory.New(instances.Find)
	front := door.New(log, settings, instances, known, secrets.NewResolver(settings.Door.Secrets, pool))
	loops.Go(func() { front.Run(background) })
	loops.Go(func() { network.Follow(background) })
	calls, err := proxy.Start(background, &loops, proxy.Config{
		Log: log, Telemetry: watch, Pool: pool, Instances: known, Policy: front, InFlight: front.InFlight(),
		Cluster:        proxy.ClusterTransport(),
		Remote:         netguard.NewInCluster(network.Cluster, settings.EgressAllow, settings.ClusterRanges...).Following(),
		StartupTimeout: settings.StartupTimeout, CallTimeout: settings.CallTimeout, Sessions: settings.Sessions,
		CallRevisions: callsRevisions(settings.CallPath, began), Usage: instances,
	})
	if err != nil {
		return err
	}
	changed := func(id string) {
		known.Changed(id)
		calls.Changed(id)
	}
	loops.Go(func() { instances.Listen(background, log, postgres.Listener{Changed: changed, Missed: known.Missed}) })
	loops.Go(func() { instances.FollowRotations(background, known.Changed) })
	loops.Go(func() { known.Refresh(background, refreshInterval) })
	members, err := verifiers.Open(background, log, pool, settings.Login)
	if err != nil {
		return err
	}
	loops.Go(func() { members.Run(background) })

	managerURL, _ := url.Parse(settings.ManagerURL) // It was validated.
	operator := gateway.Access{Secret: settings.GatewaySecret, Open: settings.Door.AllowUnauthenticated}
	handler := gateway.New(log, watch, operator, front, calls, managerURL)
	handler.AllowOrigins(settings.AllowedOrigins)
	handler.Trust(members.Verifiers)

	listeners, serving := errgroup.WithContext(ctx)
	context.AfterFunc(serving, calls.Drain)
	listen := func(server config.Server, handler http.Handler) {
		listeners.Go(func() error {
			return httpserve.Run(serving, log, server.Address(), server.DrainTimeout, handler)
		})
	}
	listen(settings.Server, handler)
	if settings.ExternalPort != 0 {
		external := settings.Server
		external.Port = settings.ExternalPort
		listen(external, handler.External())
	}
	return listeners.Wait()
}

// callsRevisions keeps an installation that began on Knative's route there, until its admin says otherwise.
func callsRevisions(setting string, began installation.Level) bool {
	return setting == config.CallRevision || setting == "" && began > installation.First
}
