// Package secrets keeps workspaces' secrets, and resolves an instance's references to those
// or to the Python API's, within the instance's own workspace. Resolved values stay in memory:
// where they go next is left to the reconciler and the gateway. No error holds a value.
package secrets

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/time/rate"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/lru"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
)

const (
	readTimeout = 10 * time.Second
	// lookTimeout keeps a store that is away from delaying a request that only warns of what is in it.
	lookTimeout = 2 * time.Second
	// maxValueBytes is the limit of a plain value too.
	maxValueBytes = 64 << 10
	// unusedTTL is how long past their refresh the values of an instance that nobody asks for stay in memory.
	unusedTTL = time.Hour
	// The remembered values take this much at most. Those of the least recently used instance give way.
	maxKnownBytes, maxWorkspaceKnownBytes = 32 << 20, 8 << 20
	// resolvedOverhead is counted for each instance, so that tiny values are bounded too.
	resolvedOverhead = 1 << 10
)

// ErrUnusable marks a secret that is missing or unreadable, as against a store that is away.
var ErrUnusable = errors.New("cannot be used")

func unusable(why string) error { return fmt.Errorf("%w: %s", ErrUnusable, why) }

// reference names one secret. own is whether the Python API stored it for the instance that asks.
type reference struct {
	workspaceID, name string
	own               bool
}

type source func(context.Context, reference) (string, error)

// Resolver reads secrets, and remembers them for the refresh interval.
type Resolver struct {
	// read asks Pilotlight's own table, and then platform, which is the Python API's table or Infisical.
	read, platform source
	refresh        time.Duration
	// known holds a resolved for each version. During an update an instance has two.
	known  *lru.Cache[version, resolved]
	sweeps *rate.Sometimes
}

type version struct {
	instanceID string
	generation int64
}

type resolved struct {
	of      version
	attempt int
	at      time.Time
	values  map[string]string
}

// NewResolver returns a resolver for the configured backend.
func NewResolver(settings config.Secrets, pool *pgxpool.Pool) *Resolver {
	db := postgres.New(pool, readTimeout)
	rows := table{db: db, key: settings.FernetKey}
	r := &Resolver{
		platform: rows.read, refresh: settings.RefreshInterval, sweeps: &rate.Sometimes{Interval: time.Minute},
		known: lru.New[version, resolved](maxKnownBytes, maxWorkspaceKnownBytes),
	}
	if settings.Backend == "infisical" {
		r.platform = newInfisical(settings.Infisical, rows.reserved).read
	}
	r.read = (&Store{db: db, key: settings.WorkspaceKey}).before(r.platform)
	return r
}

// PlatformHas reports whether the Python API is known to have a secret that one of Pilotlight's own would hide.
func (r *Resolver) PlatformHas(ctx context.Context, workspaceID, name string) bool {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	_, err := r.platform(ctx, reference{workspaceID: workspaceID, name: name})
	return err == nil
}

// RefreshInterval is how long a value is used before it is read again.
func (r *Resolver) RefreshInterval() time.Duration { return r.refresh }

// Resolve turns a map of secrets' names into a new map of their values. Each
// generation and start attempt reads afresh. While the store is away, what was read
// for this generation stands in.
func (r *Resolver) Resolve(
	ctx context.Context, i *instance.Instance, names map[string]string, attempt int,
) (map[string]string, error) {
	if len(names) == 0 {
		return map[string]string{}, nil
	}
	key := version{i.ID, i.Generation}
	r.sweeps.Do(r.forgetUnused)
	last, ok := r.known.Get(key)
	if ok && last.attempt == attempt && time.Since(last.at) < r.refresh {
		return maps.Clone(last.values), nil
	}

	began := time.Now()
	values, err := r.Read(ctx, i.ID, i.WorkspaceID, names)
	switch {
	case errors.Is(err, ErrUnusable):
		r.known.Remove(key)
		return nil, err
	case err != nil && !ok:
		return nil, err
	case err != nil:
		values = last.values
	}
	size := resolvedOverhead
	for name, value := range values {
		size += len(name) + len(value)
	}
	if !r.known.Add(i.WorkspaceID, key, resolved{key, attempt, began, values}, size) {
		r.known.Remove(key) // Earlier values must not stand in for these.
	}
	return maps.Clone(values), nil
}

func (r *Resolver) forgetUnused() {
	for _, known := range r.known.Values() {
		if time.Since(known.at) > r.refresh+unusedTTL {
			r.known.Remove(known.of)
		}
	}
}

// Read is Resolve without the cache. Its error names every secret that cannot be used.
func (r *Resolver) Read(
	ctx context.Context, instanceID, workspaceID string, names map[string]string,
) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	values := make(map[string]string, len(names))
	var failures error
	for _, key := range slices.Sorted(maps.Keys(names)) {
		name := names[key]
		value, err := r.read(ctx,
			reference{workspaceID, name, strings.HasPrefix(name, spec.OwnSecretPrefix(instanceID))})
		if err == nil && (len(value) > maxValueBytes || strings.ContainsRune(value, 0)) {
			err = unusable("it is over 64 KiB or holds a NUL")
		}
		switch {
		case errors.Is(err, ErrUnusable):
			failures = errors.Join(failures, fmt.Errorf("secret %q, for %s, %w", name, key, err))
		case err != nil:
			return nil, fmt.Errorf("read secret %q: %w", name, err)
		}
		values[key] = value
	}
	if failures != nil {
		return nil, failures
	}
	return values, nil
}

// Forget drops what was read for an instance, so that the next Resolve reads afresh.
func (r *Resolver) Forget(i *instance.Instance) { r.known.Remove(version{i.ID, i.Generation}) }
