// Package door decides what happens around a call: it has the manager start an
// instance that has no workload, keeps wakes under MAX_CONTAINERS, ends hibernations, stops
// an instance that is not busy, and restarts a hung server. Carrying the call is left to the proxy.
package door

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/batch"
	"github.com/agentarea/pilotlight/knative/gateway/catalog"
	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/gateway/internal/inflight"
	"github.com/agentarea/pilotlight/knative/gateway/proxy"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/secrets"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
)

const retryAfter = 5 * time.Second

// Door implements proxy.Policy.
type Door struct {
	log       *slog.Logger
	settings  config.Door
	store     *store.Store
	instances *directory.Directory
	secrets   *secrets.Resolver
	manager   manager
	cluster   http.RoundTripper

	inFlight *inflight.Tracker
	names    *batch.Finder[string, struct{}]
	// suspects carries the ids of servers that a caller gave up on.
	suspects chan string
	// Many calls at once make one start, and take one place.
	starts, wakes singleflight.Group
}

// New returns a door, which needs Run.
func New(log *slog.Logger, settings config.Gateway, records *store.Store, instances *directory.Directory,
	resolver *secrets.Resolver,
) *Door {
	cluster := proxy.ClusterTransport()
	return &Door{
		log: log, settings: settings.Door, store: records, instances: instances, secrets: resolver, cluster: cluster,
		manager:  manager{url: settings.ManagerURL, secret: settings.GatewaySecret, transport: cluster},
		inFlight: inflight.New(log, records),
		names:    newNameFinder(records),
		suspects: make(chan string, 64),
	}
}

// Run does the door's background work until ctx ends.
func (d *Door) Run(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { d.inFlight.Publish(ctx) })
	loops.Go(func() { d.watch(ctx) })
	loops.Wait()
}

// InFlight returns the replica's tracker, for proxy.Config.
func (d *Door) InFlight() *inflight.Tracker { return d.inFlight }

// IsSlug reports whether name is the slug of an instance that ctx's caller sees.
func (d *Door) IsSlug(ctx context.Context, name string) bool {
	entry, err := d.visible(ctx, proxy.Target{Name: name})
	return err == nil && entry.Slug == name
}

// Resolve returns a request's instance, and has the manager start it if it has no workload.
// A member in the request's context finds only what it may see. The error is one for proxy.Proxy.Fail.
func (d *Door) Resolve(r *http.Request, target proxy.Target) (*directory.Entry, error) {
	caller := access.CallerOf(r.Context())
	entry, err := d.visible(r.Context(), target)
	stopped := err == nil && entry.Stopped
	if stopped && r.Method != http.MethodPost {
		// A client that only reopens its stream, or ends its session, must not undo a stop.
		return nil, call.Refuse(http.StatusNotFound, "the instance is stopped; a POST starts it")
	}
	if stopped && caller.IsMember() && !caller.IsFor(access.User, entry.ForRules()) {
		return nil, call.Refuse(http.StatusForbidden, "the instance is stopped, and starting it needs the role user")
	}
	// The manager may find an unknown id among the Python API's rows.
	if stopped || errors.Is(err, call.ErrUnknownID) {
		id := target.Name
		if stopped {
			id = entry.ID
		}
		if err := d.start(r.Context(), id); err != nil {
			return nil, err
		}
		entry, err = d.visible(r.Context(), target)
	}
	if err != nil || !entry.Spec.Context {
		r.Header.Del(catalog.ContextHeader)
	}
	return entry, err
}

// start goes on if the caller hangs up.
func (d *Door) start(ctx context.Context, id string) error {
	_, err, _ := d.starts.Do(id, func() (any, error) {
		defer d.instances.Changed(id)
		return nil, d.manager.ask(context.WithoutCancel(ctx), id, "start")
	})
	refused, _ := errors.AsType[*managerRefusal](err)
	switch {
	case err == nil:
		return nil
	case refused == nil || refused.Code == http.StatusInternalServerError || refused.Reason == "database_unavailable":
		d.log.Warn("cannot start an instance", "instance", id, "error", err)
		const message = "the manager could not start the instance; try again"
		return call.RefuseForNow(http.StatusBadGateway, message, retryAfter)
	case refused.Code == http.StatusNotFound:
		return &proxy.Refusal{Code: http.StatusBadGateway, Message: "no instance has this id"}
	case refused.Code == http.StatusConflict:
		return &proxy.Refusal{Code: http.StatusConflict, Message: refused.Message}
	}
	return cannotStart(refused.Message)
}

func cannotStart(cause string) *proxy.Refusal {
	cause = instance.OneLine(cause)
	return &proxy.Refusal{
		Code: http.StatusServiceUnavailable, Message: "the server cannot start: " + cause,
		StartFailure: cause, RetryAfter: retryAfter,
	}
}

// Stop removes an instance's workload, unless a call is on it. A member in ctx must be its admin.
// Its error is a *proxy.Refusal.
func (d *Door) Stop(ctx context.Context, id string) error {
	if err := d.checkAdmin(ctx, id); err != nil {
		return err
	}
	busy, err := d.inFlight.Busy(ctx, id, 0)
	if err == nil && busy {
		return &proxy.Refusal{Code: http.StatusConflict, Message: "a call is in flight", RetryAfter: retryAfter}
	}
	if err == nil {
		err = d.manager.ask(ctx, id, "stop")
		d.instances.Changed(id)
	}
	if refused, ok := errors.AsType[*managerRefusal](err); ok && refused.Code == http.StatusNotFound {
		return nothingToStop()
	}
	if err != nil {
		return d.cannotStop(id, err)
	}
	return nil
}

func nothingToStop() *proxy.Refusal {
	return call.Refuse(http.StatusNotFound, call.ErrUnknownID.Error())
}

func (d *Door) cannotStop(id string, err error) *proxy.Refusal {
	d.log.Warn("cannot stop an instance", "instance", id, "error", err)
	return call.RefuseForNow(http.StatusBadGateway, "the workload could not be stopped; try again", retryAfter)
}

// Admit takes a place for a pod if the call will wake one, and counts the call until it is done.
func (d *Door) Admit(ctx context.Context, i *instance.Instance) (done func(), err error) {
	if i.Current().Phase.Asleep() {
		if err := d.wake(ctx, i); err != nil {
			return nil, err
		}
	}
	began, end := time.Now(), d.inFlight.Begin(i.ID)
	return func() {
		end()
		took := time.Since(began)
		gaveUp := ctx.Err() != nil && took > minSuspectWait
		if i.Spec.Source() != spec.FromRemote && (gaveUp || took > d.settings.HangTimeout) {
			d.suspect(i.ID)
		}
	}, nil
}

// RemoteHeaders returns a url instance's own headers, with their secrets.
func (d *Door) RemoteHeaders(ctx context.Context, i *instance.Instance) (map[string]string, error) {
	headers, err := d.secrets.Resolve(ctx, i, i.Spec.SecretHeaders, 0)
	if errors.Is(err, secrets.ErrUnusable) {
		return nil, cannotStart(err.Error())
	} else if err != nil {
		d.log.Warn("cannot read an instance's secrets", "instance", i.ID, "error", err)
		return nil, cannotStart("the store of its secrets does not answer")
	}
	for name, value := range headers {
		headers[name] = strings.TrimSpace(value) // A pasted token often ends in a line break.
	}
	maps.Copy(headers, i.Spec.Headers)
	return headers, nil
}
