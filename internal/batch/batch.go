// Package batch looks up what callers ask for in a few queries a second, one at a time. It is for callers that have
// proved nothing yet: a flood of wrong keys or names then costs few queries, and delays a right one by little.
package batch

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/time/rate"

	"github.com/agentarea/pilotlight/internal/clock"
)

const (
	// QueriesPerSecond bounds the queries of one Finder.
	QueriesPerSecond = 10
	// MaxWaiting is more than a replica can be asked for between two queries, unless the database hangs.
	MaxWaiting = 50_000
)

// ErrBusy means that MaxWaiting different keys wait for the next query.
var ErrBusy = errors.New("too many look-ups wait for the database")

// Query returns the values of those keys that exist. It must set its own deadline.
type Query[K comparable, V any] func(context.Context, []K) (map[K]V, error)

// Finder gathers keys for a Query.
type Finder[K comparable, V any] struct {
	query   Query[K, V]
	limiter *rate.Limiter

	// mu guards the rest, and the keys of next.
	mu   sync.Mutex
	next *batch[K, V]
	// last is the batch that was most recently sent, or nil.
	last *batch[K, V]
}

type batch[K comparable, V any] struct {
	keys map[K]bool
	// done is closed once found and err are set.
	done  chan struct{}
	found map[K]V
	err   error
}

// NewFinder returns a Finder that has made no query.
func NewFinder[K comparable, V any](query Query[K, V]) *Finder[K, V] {
	return &Finder[K, V]{query: query, limiter: rate.NewLimiter(QueriesPerSecond, QueriesPerSecond)}
}

// Find waits for a query that begins after the call, so it finds what was made just before.
func (f *Finder[K, V]) Find(ctx context.Context, key K) (value V, found bool, err error) {
	b, err := f.join(key)
	if err != nil {
		return value, false, err
	}
	select {
	case <-ctx.Done():
		return value, false, ctx.Err()
	case <-b.done:
	}
	value, found = b.found[key]
	return value, found, b.err
}

func (f *Finder[K, V]) join(key K) (*batch[K, V], error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.next == nil {
		f.next = &batch[K, V]{keys: map[K]bool{}, done: make(chan struct{})}
		go f.send(f.next, f.last)
	}
	if len(f.next.keys) == MaxWaiting {
		return nil, ErrBusy
	}
	f.next.keys[key] = true
	return f.next, nil
}

// send serves every waiting caller, so it does not end with one of them.
func (f *Finder[K, V]) send(b, previous *batch[K, V]) {
	defer close(b.done)
	ctx := context.Background()
	if previous != nil {
		<-previous.done
	}
	clock.Sleep(ctx, f.limiter.Reserve().Delay())
	f.mu.Lock()
	f.next, f.last = nil, b
	f.mu.Unlock()
	b.found, b.err = f.query(ctx, slices.Collect(maps.Keys(b.keys)))
}
