package keys

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"
	"weak"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/batch"
	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/internal/lru"
)

const (
	// pollInterval is the pause between two checks for revocations. A notification could be lost; a poll cannot.
	pollInterval = time.Second

	// The cache's size in all, and for one workspace.
	cacheBytes     = 16 << 20
	workspaceBytes = 4 << 20
	// What a copy takes beside its patterns, and a pattern beside its text.
	copyBytes    = 1024
	patternBytes = 32
)

var (
	errMalformed = fmt.Errorf("%w: a key is %s and %d hex digits; copy it whole",
		access.ErrInvalid, Prefix, 2*randomBytes)
	errUnknown = fmt.Errorf("%w: the key is unknown, revoked or expired", access.ErrInvalid)
)

// table is what a Verifier reads of a Store.
type table interface {
	findLive(ctx context.Context, hashes []hash) (map[hash]Key, error)
	findEnded(ctx context.Context, ids []string) ([]string, error)
}

// Verifier is an access.Verifier for keys. It keeps a copy of each key that it has accepted, so that the next
// request makes no query, and is served while the database is away.
type Verifier struct {
	log     *slog.Logger
	table   table
	lookups *batch.Finder[hash, Key]
	cache   *lru.Cache[hash, *keyCopy]

	// mu guards watched, which has every copy that the cache or a request still holds, by the key's id.
	mu      sync.Mutex
	watched map[string]watch
}

// keyCopy is what a replica remembers of a key. It is also the context in its caller's Valid, so a request that is
// still running keeps it from the garbage collector. The key is then polled even after the cache has evicted it.
type keyCopy struct {
	context.Context
	caller access.Caller
}

type watch struct {
	hash hash
	copy weak.Pointer[keyCopy]
	end  context.CancelFunc
}

// NewVerifier returns a verifier, which needs Run to learn of revocations.
func NewVerifier(log *slog.Logger, store *Store) *Verifier { return newVerifier(log, store) }

func newVerifier(log *slog.Logger, keys table) *Verifier {
	return &Verifier{
		log: log, table: keys,
		lookups: batch.NewFinder(keys.findLive),
		cache:   lru.New[hash, *keyCopy](cacheBytes, workspaceBytes),
		watched: map[string]watch{},
	}
}

// Owns claims a mistyped key too, so that it is refused and not passed on to a server.
func (*Verifier) Owns(token string) bool { return strings.HasPrefix(token, Prefix) }

// Verify returns a key's caller.
func (v *Verifier) Verify(ctx context.Context, token string) (access.Caller, error) {
	if !isWellFormed(token) {
		return access.Caller{}, errMalformed
	}
	sum := hashOf(token)
	known, ok := v.cache.Get(sum)
	if !ok {
		key, found, err := v.lookups.Find(ctx, sum)
		if err != nil {
			return access.Caller{}, fmt.Errorf("look up a key: %w", err)
		}
		if !found {
			return access.Caller{}, errUnknown
		}
		known = v.remember(sum, key)
	}
	if known.Err() != nil {
		return access.Caller{}, errUnknown
	}
	return known.caller, nil
}

func (v *Verifier) remember(sum hash, key Key) *keyCopy {
	v.mu.Lock()
	defer v.mu.Unlock()
	known := v.watched[key.ID].copy.Value()
	if known == nil {
		v.forget(key.ID)
		var end context.CancelFunc
		known, end = newCopy(key)
		v.watched[key.ID] = watch{hash: sum, copy: weak.Make(known), end: end}
	}
	v.cache.Add(key.WorkspaceID, sum, known, sizeOf(key))
	return known
}

func newCopy(key Key) (known *keyCopy, end context.CancelFunc) {
	known = &keyCopy{}
	if key.ExpiresAt == nil {
		known.Context, end = context.WithCancel(context.Background())
	} else {
		known.Context, end = context.WithDeadline(context.Background(), *key.ExpiresAt)
	}
	known.caller = access.Caller{
		Kind: access.Key, ID: key.ID, Name: key.Name, CallsPerMinute: key.CallsPerMinute, Valid: known,
		Grants: []access.Grant{{Workspace: key.WorkspaceID, Role: key.Role, Rules: key.Rules}},
	}
	return known, end
}

func sizeOf(key Key) int {
	size, rules := copyBytes, key.Rules
	for _, pattern := range slices.Concat(rules.Instances, rules.Tools, rules.DenyTools, rules.Methods) {
		size += patternBytes + len(pattern)
	}
	return size
}

// forget ends a key's copy, if there is one. It needs the lock.
func (v *Verifier) forget(id string) {
	if w, ok := v.watched[id]; ok {
		w.end()
		v.cache.Remove(w.hash)
		delete(v.watched, id)
	}
}

// Run ends the copies of revoked keys, until ctx ends. While there are no copies it makes no query.
func (v *Verifier) Run(ctx context.Context) {
	failing := false
	for clock.Sleep(ctx, pollInterval) {
		err := v.poll(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			v.log.Warn("cannot check for revoked keys; those in use are accepted meanwhile", "error", err)
		}
		failing = err != nil
	}
}

func (v *Verifier) poll(ctx context.Context) error {
	ids := v.inUse()
	if len(ids) == 0 {
		return nil
	}
	ended, err := v.table.findEnded(ctx, ids)
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, id := range ended {
		v.forget(id)
	}
	return err
}

// inUse returns the ids of the copies that anything still holds, and forgets the rest.
func (v *Verifier) inUse() (ids []string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for id, w := range v.watched {
		if w.copy.Value() == nil {
			v.forget(id)
		} else {
			ids = append(ids, id)
		}
	}
	return ids
}
