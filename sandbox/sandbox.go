// Package sandbox is the half of Pilotlight that runs tasks' commands. It assembles
// the packages below it, and starts and stops them in order.
package sandbox

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/gin-gonic/gin"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/access/keys"
	"github.com/agentarea/pilotlight/internal/installation"
	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/sandbox/api"
	"github.com/agentarea/pilotlight/sandbox/artifact"
	"github.com/agentarea/pilotlight/sandbox/execution"
	"github.com/agentarea/pilotlight/sandbox/internal/e2b"
	"github.com/agentarea/pilotlight/sandbox/internal/live"
	"github.com/agentarea/pilotlight/sandbox/internal/storage"
	"github.com/agentarea/pilotlight/sandbox/lease"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/sandbox/replica"
	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

// NewProvider makes the one provider. It must work until ctx ends.
// leads says whether this replica does the periodic work.
type NewProvider func(ctx context.Context, leads func() bool) (provider.Provider, error)

// Service is one replica's sandboxes.
type Service struct {
	api     api.API
	live    *live.Sandboxes
	e2b     e2b.Server
	replica *replica.Replica
	// halt stops what requests depend on, and waits for it.
	halt func()
}

// Start prepares the service, which lasts until ctx ends. Run must follow.
func Start(ctx context.Context, log *slog.Logger, t telemetry.Telemetry, pool *pgxpool.Pool, settings config.Manager,
	newProvider NewProvider,
) (*Service, error) {
	db, err := schema.Open(ctx, pool)
	if err != nil {
		return nil, err
	}
	began, err := installation.Began(ctx, pool)
	if err != nil {
		return nil, err
	}
	keyStore, err := keys.Open(ctx, pool)
	if err != nil {
		return nil, err
	}
	files, err := workspace.Open(ctx, settings.Sandboxes.Workspace)
	if err != nil {
		return nil, err
	}
	// The youngest replica leads, so this one joins only once it has a provider that works.
	s := &Service{}
	var joined atomic.Bool
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	starting := context.AfterFunc(ctx, end)
	sandboxes, err := newProvider(life, func() bool { return joined.Load() && s.replica.Leads() })
	starting()
	if err == nil {
		s.replica, err = replica.Join(ctx, log, db)
	}
	if err != nil {
		end()
		return nil, err
	}
	joined.Store(true)
	files.Configure(workspace.Installation{Upgraded: s.replica.Upgraded, PublishByDefault: began == installation.First})
	var membership sync.WaitGroup
	membership.Go(func() { s.replica.Run(life) })
	s.halt = func() {
		end()
		membership.Wait()
	}
	leases := lease.New(log, t, db, s.replica, sandboxes, files, settings.Sandboxes.Leases)
	s.api = api.API{
		Log: log, Settings: settings.Sandboxes, Stopping: ctx,
		AllowUnauthenticated: settings.AllowUnauthenticated, UnauthenticatedRoutes: settings.UnauthenticatedRoutes,
		Provider: sandboxes, Leases: leases, Files: files, Artifacts: artifact.New(files),
		Executions: execution.New(log, t, db, s.replica, leases, files, settings.Sandboxes),
	}
	s.api.Storage = &storage.Storage{
		Log: log, DB: db, Replica: s.replica, Leases: leases, Executions: s.api.Executions, Files: files,
		Retention: settings.Sandboxes.Retention,
	}
	s.live = &live.Sandboxes{
		Log: log, DB: db, Replica: s.replica, Leases: leases, Executions: s.api.Executions, Storage: s.api.Storage,
		Keys: keyStore, Settings: settings.Sandboxes, Life: life,
	}
	s.api.Live, s.api.Storage.Kept = s.live, s.live.Has
	s.e2b = e2b.Server{Log: log, Sandboxes: s.live, Live: s.live, Settings: settings.Sandboxes, Stopping: ctx.Done()}
	return s, nil
}

// Register adds the routes.
func (s *Service) Register(router gin.IRouter) {
	s.api.Register(router)
	s.e2b.RegisterControl(router)
}

// Listener returns the handler of the sandbox listener, which leads to live sandboxes' processes, files and ports.
func (s *Service) Listener() http.Handler { return s.e2b.Listener() }

// Run works until ctx ends, and then hands its work to the other replicas.
// What requests depend on lasts until drained is closed.
func (s *Service) Run(ctx context.Context, drained <-chan struct{}) {
	var loops sync.WaitGroup
	for _, loop := range []func(context.Context){
		s.api.Provider.Run, s.api.Leases.Run, s.api.Executions.Run, s.api.Storage.Run, s.live.Run,
	} {
		loops.Go(func() { loop(ctx) })
	}
	<-ctx.Done()
	s.replica.Retire(ctx)
	loops.Wait()
	<-drained
	s.halt()
}

// DeleteWorkspace ends a workspace's executions and releases its sandboxes. Its files are saved, and stay in S3.
// Its live sandboxes become plain tasks.
func (s *Service) DeleteWorkspace(ctx context.Context, workspaceID string) error {
	if !mayHaveTasks(workspaceID) {
		return nil
	}
	// First, so that no request with a sandbox's token resumes it.
	if err := s.live.Forget(ctx, workspaceID); err != nil {
		return err
	}
	return s.api.Remove(ctx, lease.Scope{WorkspaceID: workspaceID})
}

// PurgeWorkspace is DeleteWorkspace, but erases its tasks' files, outputs, artifacts and records, and its usage.
func (s *Service) PurgeWorkspace(ctx context.Context, workspaceID string) error {
	if !mayHaveTasks(workspaceID) {
		return nil
	}
	if err := s.api.PurgeWorkspace(ctx, workspaceID); err != nil {
		return err
	}
	return s.api.Leases.PurgeUsage(ctx, workspaceID)
}

// mayHaveTasks is false for the ids that only instances accept, and for an empty one, which would select all tasks.
func mayHaveTasks(workspaceID string) bool {
	return workspace.CheckTask(workspace.Task{WorkspaceID: workspaceID, TaskID: workspaceID}) == nil
}
