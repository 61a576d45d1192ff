package keys

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/batch"
)

// promised is how soon a revocation holds. These tests run on synctest's clock, which no load on the machine delays.
const promised = 5 * time.Second

// slowTable answers with what was true when it was asked, but only after its latency.
type slowTable struct {
	latency time.Duration

	mu             sync.Mutex
	live           map[string]Key // by value, which is also the id
	lookups, polls int
	away           bool
}

func (s *slowTable) add(key Key) (value string) {
	key.ID = newValue()
	s.change(func() { s.live[key.ID] = key })
	return key.ID
}

func (s *slowTable) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
}

func (s *slowTable) findLive(_ context.Context, hashes []hash) (map[hash]Key, error) {
	defer time.Sleep(s.latency)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lookups++
	found := map[hash]Key{}
	for value, key := range s.live {
		if sum := hashOf(value); slices.Contains(hashes, sum) {
			found[sum] = key
		}
	}
	return found, nil
}

func (s *slowTable) findEnded(_ context.Context, ids []string) ([]string, error) {
	defer time.Sleep(s.latency)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.polls++
	if s.away {
		return nil, errors.New("no answer")
	}
	return slices.DeleteFunc(ids, func(id string) bool { return s.live[id].ID != "" }), nil
}

func startVerifier(t *testing.T, latency time.Duration) (*Verifier, *slowTable) {
	keys := &slowTable{latency: latency, live: map[string]Key{}}
	v := newVerifier(quiet, keys)
	var running sync.WaitGroup
	running.Go(func() { v.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return v, keys
}

// openStream holds no more of a caller than a stream must.
func openStream(t *testing.T, v *Verifier, value string) context.Context {
	t.Helper()
	caller, err := v.Verify(t.Context(), value)
	must(t, err)
	stream, cancel := caller.While(t.Context())
	t.Cleanup(cancel)
	return stream
}

func TestARevocationHoldsWithinFiveSecondsWheneverItComes(t *testing.T) {
	// The earliest revocations come while the key is still being looked up.
	for delay := time.Millisecond; delay < 8*time.Second; delay += 97 * time.Millisecond {
		synctest.Test(t, func(t *testing.T) {
			v, keys := startVerifier(t, time.Second)
			openStream(t, v, keys.add(Key{})) // It keeps the polls going.
			value, began := keys.add(Key{}), time.Now()
			time.AfterFunc(delay, func() { keys.change(func() { delete(keys.live, value) }) })
			stream := openStream(t, v, value)

			time.Sleep(time.Until(began.Add(delay + promised)))
			wantError(t, fmt.Sprint("the stream, after ", delay), context.Cause(stream), access.ErrRevoked)
			_, err := v.Verify(t.Context(), value)
			wantError(t, fmt.Sprint("a request, after ", delay), err, access.ErrInvalid)
		})
	}
}

func TestAKeyExpiresOnTimeWithoutTheDatabase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, keys := startVerifier(t, 0)
		value := keys.add(Key{ExpiresAt: new(time.Now().Add(time.Minute))})
		stream := openStream(t, v, value)
		keys.change(func() { keys.away = true })

		time.Sleep(time.Minute - time.Millisecond)
		must(t, stream.Err())
		time.Sleep(2 * time.Millisecond)
		wantError(t, "the stream", context.Cause(stream), access.ErrRevoked)
		_, err := v.Verify(t.Context(), value)
		wantError(t, "a request", err, access.ErrInvalid)
	})
}

func TestNeitherRestNorAWarmKeyNorAMalformedOneMakesAQuery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, keys := startVerifier(t, 0)
		time.Sleep(time.Hour + pollInterval/2)
		value := keys.add(Key{})
		for range 1000 {
			_, err := v.Verify(t.Context(), value)
			must(t, err)
			_, err = v.Verify(t.Context(), value[:len(value)-1])
			wantError(t, "a key that was cut short", err, access.ErrInvalid)
		}
		keys.change(func() {
			if keys.lookups != 1 || keys.polls != 0 {
				t.Errorf("%d look-ups and %d polls", keys.lookups, keys.polls)
			}
		})
	})
}

func TestAFloodOfWrongKeysCostsFewQueriesAndLocksOutNoRightOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const seconds, latency = 5, 10 * time.Millisecond
		v, keys := startVerifier(t, latency)
		var callers sync.WaitGroup
		for n := range seconds * 1000 {
			time.Sleep(time.Millisecond)
			callers.Go(func() {
				_, err := v.Verify(t.Context(), newValue())
				wantError(t, "a wrong key", err, access.ErrInvalid)
			})
			if n%333 == 0 {
				callers.Go(func() {
					began := time.Now()
					_, err := v.Verify(t.Context(), keys.add(Key{}))
					if took := time.Since(began); err != nil || took > time.Second/batch.QueriesPerSecond+2*latency {
						t.Errorf("a right key took %v: %v", took, err)
					}
				})
			}
		}
		callers.Wait()
		if keys.lookups > (seconds+1)*batch.QueriesPerSecond+1 {
			t.Errorf("%d queries in %d s", keys.lookups, seconds)
		}
	})
}

func TestAnEvictedKeyKeepsItsStreamUntilItIsRevoked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, keys := startVerifier(t, 0)
		value, neighbour := keys.add(Key{WorkspaceID: "acme"}), keys.add(Key{WorkspaceID: "other"})
		stream := openStream(t, v, value)
		_, err := v.Verify(t.Context(), neighbour)
		must(t, err)
		const fitting = 4
		large := access.Rules{Tools: []string{strings.Repeat("x", workspaceBytes/fitting-copyBytes-patternBytes)}}
		for range 10 * fitting {
			_, err := v.Verify(t.Context(), keys.add(Key{WorkspaceID: "acme", Rules: large}))
			must(t, err)
		}
		_, cached := v.cache.Get(hashOf(value))
		_, neighbourCached := v.cache.Get(hashOf(neighbour))
		if cached || !neighbourCached {
			t.Fatalf("the key is cached: %t, and another workspace's: %t", cached, neighbourCached)
		}

		runtime.GC()
		time.Sleep(promised)
		if watched := len(v.inUse()); stream.Err() != nil || watched != fitting+2 {
			t.Fatalf("%d keys are watched, and the stream has ended with %v", watched, stream.Err())
		}
		keys.change(func() { delete(keys.live, value) })
		time.Sleep(promised)
		wantError(t, "the stream", context.Cause(stream), access.ErrRevoked)
	})
}

func FuzzOnlyTheShapeOfAKeyIsLookedUp(f *testing.F) {
	value := Prefix + strings.Repeat("0f", randomBytes)
	for _, seed := range []string{value, value + "0", strings.ToUpper(value), value[:20] + "g" + value[21:], Prefix} {
		f.Add(seed)
	}
	shape := regexp.MustCompile(`^plk_[0-9a-f]{64}$`)
	f.Fuzz(func(t *testing.T, token string) {
		if got := isWellFormed(token); got != shape.MatchString(token) {
			t.Errorf("%q is well formed: %t", token, got)
		}
	})
}
