// Package verifiers sets up what the gateway and the manager both need to know a member: the verifier of keys and,
// if there is an OIDC provider, that of its tokens. Verifying is left to packages keys and login.
package verifiers

import (
	"context"
	"log/slog"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/access/keys"
	"github.com/agentarea/pilotlight/internal/access/login"
)

// Set is the verifiers of one replica.
type Set struct {
	access.Verifiers
	// Keys is the table that the verifier of keys reads.
	Keys *keys.Store

	ofKeys *keys.Verifier
	// ofLogins is nil without an OIDC provider.
	ofLogins *login.Verifier
}

// Open migrates the verifiers' tables, and returns a set that needs Run.
func Open(ctx context.Context, log *slog.Logger, pool *pgxpool.Pool, provider login.Settings) (Set, error) {
	stored, err := keys.Open(ctx, pool)
	if err != nil {
		return Set{}, err
	}
	s := Set{Keys: stored, ofKeys: keys.NewVerifier(log, stored)}
	s.Verifiers = access.Verifiers{s.ofKeys}
	if provider.Issuer == "" {
		return s, nil
	}
	if s.ofLogins, err = login.Open(ctx, log, pool, provider); err != nil {
		return Set{}, err
	}
	s.Verifiers = append(s.Verifiers, s.ofLogins)
	return s, nil
}

// Run follows revoked keys and the provider's signing keys, until ctx ends.
// Requests that drain after SIGTERM need both, so ctx should outlast them.
func (s Set) Run(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { s.ofKeys.Run(ctx) })
	if s.ofLogins != nil {
		loops.Go(func() { s.ofLogins.Run(ctx) })
	}
	loops.Wait()
}
