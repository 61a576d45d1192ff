package login

import (
	"context"
	"embed"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/internal/postgres"
)

const (
	// refreshInterval is how long a key that the provider has withdrawn may still be accepted.
	refreshInterval = time.Minute
	// minRefreshInterval is the pause after each fetch, however many tokens have an unknown key.
	minRefreshInterval = 3 * time.Second
	// refreshWaitTimeout bounds a request's wait for the provider.
	refreshWaitTimeout = 30 * time.Second
	statementTimeout   = 5 * time.Second
)

var errNoSigner = errors.New("no key of the provider's made the signature")

//go:embed migrations/*.sql
var migrations embed.FS

// keySet follows the provider's signing keys. Unlike go-oidc's, it drops a key that the provider has withdrawn,
// limits its fetches, and keeps the keys in Postgres for replicas that cannot reach the provider.
type keySet struct {
	log    *slog.Logger
	db     postgres.DB
	issuer string

	refreshInterval, minRefreshInterval time.Duration
	// fetchedAt is when the provider gave the keys, by the database's clock. Only run uses it, once that has begun.
	fetchedAt time.Time

	// mu guards the rest.
	mu   sync.Mutex
	keys []*signingKey
	next *refresh
}

// refresh is one attempt to get the keys.
type refresh struct {
	// A send on wanted, which has a buffer of one, makes the attempt begin early.
	wanted chan struct{}
	begun  bool
	// failed may be read once done is closed.
	failed bool
	done   chan struct{}
}

func newRefresh() *refresh {
	return &refresh{wanted: make(chan struct{}, 1), done: make(chan struct{})}
}

func openKeySet(ctx context.Context, log *slog.Logger, pool *pgxpool.Pool, issuer string) (*keySet, error) {
	db, err := postgres.Open(ctx, pool, "login", migrations, statementTimeout)
	if err != nil {
		return nil, err
	}
	s := &keySet{
		log: log, db: db, issuer: issuer, refreshInterval: refreshInterval, minRefreshInterval: minRefreshInterval,
		next: newRefresh(),
	}
	return s, s.load(ctx)
}

// signerOf returns the key that made a signature. If it has none that did, it waits for a refresh.
func (s *keySet) signerOf(ctx context.Context, signed *jose.JSONWebSignature) (*signingKey, error) {
	ctx, cancel := context.WithTimeout(ctx, refreshWaitTimeout)
	defer cancel()
	var last *refresh // one that began after the token came
	for {
		s.mu.Lock()
		keys, next, begun := s.keys, s.next, s.next.begun
		s.mu.Unlock()

		if n := slices.IndexFunc(keys, func(k *signingKey) bool { return k.made(signed) }); n >= 0 {
			return keys[n], nil
		}
		if last != nil {
			named := slices.ContainsFunc(keys, func(k *signingKey) bool { return k.isNamedBy(signed) })
			if last.failed && !named {
				return nil, ErrUnavailable
			}
			return nil, errNoSigner
		}
		if !begun {
			last = next
			next.want()
		}
		select {
		case <-next.done:
		case <-ctx.Done():
			return nil, ErrUnavailable
		}
	}
}

func (r *refresh) want() {
	select {
	case r.wanted <- struct{}{}:
	default:
	}
}

func (s *keySet) run(ctx context.Context) {
	failing := false
	for {
		err := s.refresh(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			s.log.Warn("cannot get the OIDC provider's keys; the last ones serve meanwhile", "error", err)
		} else if err == nil && failing {
			s.log.Info("the OIDC provider answers again")
		}
		failing = err != nil
		if !clock.Sleep(ctx, s.minRefreshInterval) {
			return
		}
		select {
		case <-s.next.wanted: // Only this goroutine changes next.
		case <-time.After(s.refreshInterval - s.minRefreshInterval):
		case <-ctx.Done():
			return
		}
	}
}

// refresh takes the provider's keys, or else those that another replica has got since.
func (s *keySet) refresh(ctx context.Context) error {
	s.mu.Lock()
	attempt := s.next
	attempt.begun = true
	s.mu.Unlock()

	document, err := fetchKeys(ctx, s.issuer)
	if err == nil {
		err = s.replace(document)
	}
	if err == nil {
		s.save(ctx, document)
	} else {
		err = errors.Join(err, s.load(ctx))
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.next = newRefresh()
	attempt.failed = err != nil
	close(attempt.done)
	return err
}

// replace makes a JWK Set the present keys, and withdraws the others.
func (s *keySet) replace(document []byte) error {
	keys, err := parseKeys(document)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, old := range s.keys {
		if n := slices.IndexFunc(keys, old.equals); n >= 0 {
			keys[n] = old
		} else {
			old.withdraw()
		}
	}
	s.keys = keys
	return nil
}

func (s *keySet) save(ctx context.Context, document []byte) {
	var err error
	s.fetchedAt, err = postgres.Value[time.Time](ctx, s.db, `
		INSERT INTO pilotlight.provider_keys (issuer, key_set, fetched_at) VALUES ($1, $2, now())
		ON CONFLICT (issuer) DO UPDATE SET key_set = $2, fetched_at = now() RETURNING fetched_at`, s.issuer, document)
	if err != nil && ctx.Err() == nil {
		s.fetchedAt = time.Now() // The row is older, and may have a key that was withdrawn since.
		s.log.Warn("cannot save the OIDC provider's keys", "error", err)
	}
}

// load takes the saved keys, if they are newer than the present ones.
func (s *keySet) load(ctx context.Context) error {
	type row struct {
		Document  []byte
		FetchedAt time.Time
	}
	rows, err := postgres.All(ctx, s.db, pgx.RowToStructByPos[row], `
		SELECT key_set, fetched_at FROM pilotlight.provider_keys WHERE issuer = $1 AND fetched_at > $2`,
		s.issuer, s.fetchedAt)
	if err != nil || len(rows) == 0 {
		return err
	}
	s.fetchedAt = rows[0].FetchedAt
	return s.replace(rows[0].Document)
}
