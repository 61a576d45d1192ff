package workspace

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/readers"
)

const (
	// freeBytes is what a call may use without asking, so that a small workspace never waits for a large one.
	freeBytes = 1 << 20
	// An old pod's scan and a manifest take this many times their size as JSON, with what is made of them.
	scanFactor, manifestFactor = 12, 8
	// Beside its path, an entry takes this much in a list, in a commit, and in a merge.
	entryBytes, changeBytes, mergeBytes = 320, 400, 1200
)

// purpose is something for which a call needs memory again and again, but only once at a time.
type purpose int

const (
	forScans purpose = iota
	forLists
	forManifests
	forReading
	forWriting
	purposes
)

// budget is the memory for lists of files and for buffers. Calls wait for it in the order in which they first asked.
// The first in line never waits, so that calls which hold some and need more cannot block each other,
// and any size can pass.
type budget struct {
	mu   sync.Mutex // guards the rest, and the shares' fields
	free int64
	line []*share
}

// share is what one call holds of a budget.
type share struct {
	budget *budget
	// need is all that it has asked for, and held is what it has been given.
	need, held int64
	// granted is not nil while it waits.
	granted chan struct{}
	// reserved is the part of need for each purpose. Only the call itself uses it.
	reserved [purposes]int64
}

// reserve returns when the call may use that much for the purpose, in all.
func (s *share) reserve(ctx context.Context, p purpose, bytes int64) error {
	more := bytes - s.reserved[p]
	if more <= 0 {
		return nil
	}
	s.reserved[p] = bytes
	return s.grow(ctx, more)
}

// grow returns when the call may use that much more. One goroutine calls it at a time.
func (s *share) grow(ctx context.Context, bytes int64) error {
	b := s.budget
	b.mu.Lock()
	if s.need += bytes; s.need <= freeBytes {
		b.mu.Unlock()
		return nil
	}
	if !slices.Contains(b.line, s) {
		b.line = append(b.line, s)
	}
	granted := make(chan struct{})
	s.granted = granted
	b.grant()
	b.mu.Unlock()
	select {
	case <-granted:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("other large workspaces have all the memory that %s allows: %w",
			config.MemoryName, context.Cause(ctx))
	}
}

// release must follow, whether or not grow has failed.
func (s *share) release() {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if at := slices.Index(b.line, s); at >= 0 {
		b.free, b.line = b.free+s.held, slices.Delete(b.line, at, at+1)
		b.grant()
	}
}

func (b *budget) grant() {
	for place, s := range b.line {
		if s.granted == nil {
			continue
		}
		if place > 0 && s.need-s.held > b.free {
			return
		}
		close(s.granted)
		b.free, s.held, s.granted = b.free-(s.need-s.held), s.need, nil
	}
}

// meteredScans leaves an old pod's scan in the pod until there is memory for it.
type meteredScans struct {
	http.RoundTripper
	memory *share
}

func (m meteredScans) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := m.RoundTripper.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	size := min(response.ContentLength, protocol.MaxHeadBytes)
	if size < 0 {
		// A proxy has dropped the length. Unless the answer ends soon, it may be as long as is allowed.
		start := bufio.NewReaderSize(response.Body, freeBytes/scanFactor)
		response.Body, size = readers.WithClose(start, response.Body.Close), protocol.MaxHeadBytes
		if whole, err := start.Peek(start.Size()); err != nil {
			size = int64(len(whole))
		}
	}
	if err := m.memory.reserve(request.Context(), forScans, scanFactor*size); err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return response, nil
}
