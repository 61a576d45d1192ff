// Package budget bounds the bytes that a program holds for others: in all, and for each key, such as a
// workspace. It only counts. Allocating, and telling a caller that there is no room, is left to its users.
package budget

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// ErrFull says that a key has used its share, or that all keys together have used the total.
var ErrFull = errors.New("too much data is in flight")

// Budget is a number of bytes, of which each key may use a share. A nil Budget has no limit.
//
// A few keys at their full share would leave nothing for the rest. So the last eighth
// of the total is a reserve, for keys that use at most a thirty-second of a share.
type Budget struct {
	total, share, reserve int

	// mu guards the rest.
	mu    sync.Mutex
	used  int
	byKey map[string]int
	// waiting has a line for each key, oldest first, so that one key's waiting never delays another's.
	waiting map[string][]*waiter
}

type waiter struct {
	bytes   int
	granted chan struct{}
}

// New returns a budget of total bytes, of which one key may use share.
func New(total, share int) *Budget {
	share = min(share, total)
	return &Budget{
		total: total, share: share, reserve: min(total/8, total-share),
		byKey: map[string]int{}, waiting: map[string][]*waiter{},
	}
}

// Used returns the bytes that all keys hold now.
func (b *Budget) Used() int {
	if b == nil {
		return 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// tryTake goes ahead of the key's waiters, since its caller cannot wait, and may hold the bytes that they wait for.
func (b *Budget) tryTake(key string, n int) error {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.takeLocked(key, n) {
		return b.full(key, n)
	}
	return nil
}

func (b *Budget) take(ctx context.Context, key string, n int) error {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	if n > b.share {
		defer b.mu.Unlock()
		return b.full(key, n)
	}
	if len(b.waiting[key]) == 0 && b.takeLocked(key, n) {
		b.mu.Unlock()
		return nil
	}
	w := &waiter{bytes: n, granted: make(chan struct{})}
	b.waiting[key] = append(b.waiting[key], w)
	b.mu.Unlock()

	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	place := slices.Index(b.waiting[key], w)
	if place < 0 {
		return nil // It was granted meanwhile.
	}
	b.leaveLine(key, place)
	b.grant()
	return fmt.Errorf("%w: %w", b.full(key, n), context.Cause(ctx))
}

func (b *Budget) giveBack(key string, n int) {
	if b == nil || n == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= n
	b.byKey[key] -= n
	if b.byKey[key] == 0 {
		delete(b.byKey, key)
	}
	b.grant()
}

// The methods below need the lock.

func (b *Budget) takeLocked(key string, n int) bool {
	own, limit := b.byKey[key]+n, b.total
	if own > b.share/32 {
		limit -= b.reserve
	}
	if own > b.share || b.used+n > limit {
		return false
	}
	if n > 0 {
		b.used += n
		b.byKey[key] = own
	}
	return true
}

// grant serves the keys in rounds, one waiter of each at a time.
func (b *Budget) grant() {
	for granted := true; granted; {
		granted = false
		for key, line := range b.waiting {
			if first := line[0]; b.takeLocked(key, first.bytes) {
				close(first.granted)
				b.leaveLine(key, 0)
				granted = true
			}
		}
	}
}

func (b *Budget) leaveLine(key string, place int) {
	b.waiting[key] = slices.Delete(b.waiting[key], place, place+1)
	if len(b.waiting[key]) == 0 {
		delete(b.waiting, key)
	}
}

func (b *Budget) full(key string, n int) error {
	if b.byKey[key]+n > b.share || len(b.waiting[key]) > 0 {
		return fmt.Errorf("%w (the limit is %d MiB)", ErrFull, b.share>>20)
	}
	return fmt.Errorf("%w (the limit for all callers together is %d MiB)", ErrFull, b.total>>20)
}
