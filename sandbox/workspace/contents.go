package workspace

import (
	"context"
	"fmt"
	"io"
	"iter"
	"sync"

	"github.com/agentarea/pilotlight/internal/readers"
	"github.com/agentarea/pilotlight/sandbox/workspace/bucket"
	"github.com/agentarea/pilotlight/sandbox/workspace/internal/format"
)

const (
	// readAheadBytes bounds the content that is fetched before it is needed.
	readAheadBytes = 3 * format.PackBytes
	// maxGapBytes is how much that nobody needs is read to save a request.
	maxGapBytes = 256 << 10
)

// extent is a range of a pack, or of the Python API's object with that digest.
type extent struct {
	format.Piece
	digest string
}

func extentsOf(entry *format.Entry) iter.Seq[extent] {
	return func(yield func(extent) bool) {
		for piece := range entry.Content.Pieces(entry.Size, format.PackBytes) {
			e := extent{Piece: piece}
			if entry.Content == (format.Location{}) {
				before := piece.Pack.Number * format.PackBytes
				e = extent{format.Piece{Start: before + piece.Start, End: before + piece.End}, entry.SHA256}
			}
			if !yield(e) {
				return
			}
		}
	}
}

func (e extent) key() string {
	if e.digest != "" {
		return objectKey(e.digest)
	}
	return e.Pack.Key()
}

// span is one request to S3, which serves extents that are needed one after another.
type span struct {
	extent
	// wanted are the ranges to pass on, in order.
	wanted [][2]int64
	fetch  func() ([]byte, error)
}

// take adds an extent, if the request stays small and is not much larger for it.
func (s *span) take(e extent) bool {
	if e.Pack != s.Pack || e.digest != s.digest || e.Start < s.Start ||
		e.Start-s.End > maxGapBytes || e.End-s.Start > format.PackBytes {
		return false
	}
	if last := &s.wanted[len(s.wanted)-1]; last[1] == e.Start {
		last[1] = e.End
	} else {
		s.wanted = append(s.wanted, [2]int64{e.Start, e.End})
	}
	s.End = max(s.End, e.End)
	return true
}

// contentReader is the contents of many entries, one after another. It is quickest if they are sorted by
// location. Read checks no digests, for a pod that does so itself; next does.
type contentReader struct {
	ctx      context.Context
	cancel   func()
	folder   bucket.Folder
	fetching sync.WaitGroup
	err      error

	// The first few spans are under way, and have aheadBytes together.
	spans      []*span
	started    int
	aheadBytes int64

	entries []format.Entry    // that next has not returned yet
	last    *io.LimitedReader // that it returned last
}

// openContents takes entries of any kind; only files have content. close must follow.
func (t *storedTree) openContents(ctx context.Context, entries []format.Entry) *contentReader {
	ctx, cancel := context.WithCancel(ctx)
	r := &contentReader{ctx: ctx, cancel: cancel, folder: t.folder, entries: entries}
	var total int64
	for i := range entries {
		total += entries[i].Size
		for e := range extentsOf(&entries[i]) {
			if len(r.spans) == 0 || !r.spans[len(r.spans)-1].take(e) {
				r.spans = append(r.spans, &span{extent: e, wanted: [][2]int64{{e.Start, e.End}}})
			}
		}
	}
	r.err = t.memory.reserve(ctx, forReading, min(total, readAheadBytes))
	r.fetchAhead()
	return r
}

// openFile returns one file's content, which fails before its last byte unless it has its digest.
func (t *storedTree) openFile(ctx context.Context, file format.Entry) io.ReadCloser {
	contents := t.openContents(ctx, []format.Entry{file})
	return readers.WithClose(contents.next(), func() error {
		contents.close()
		return nil
	})
}

func (r *contentReader) close() {
	r.cancel()
	r.fetching.Wait()
}

func (r *contentReader) fetchAhead() {
	for r.err == nil && r.started < min(len(r.spans), concurrentRequests) {
		s := r.spans[r.started]
		if r.aheadBytes+s.End-s.Start > readAheadBytes {
			return
		}
		s.fetch = sync.OnceValues(func() ([]byte, error) {
			data, err := r.folder.ReadRange(r.ctx, s.key(), s.Start, s.End)
			if err == nil && int64(len(data)) < s.End-s.Start {
				err = fmt.Errorf("%s is damaged: it ends early", r.folder.URI(s.key()))
			}
			return data, err
		})
		r.fetching.Go(func() { _, _ = s.fetch() })
		r.started++
		r.aheadBytes += s.End - s.Start
	}
}

func (r *contentReader) Read(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	if len(r.spans) == 0 {
		return 0, io.EOF
	}
	s := r.spans[0]
	data, err := s.fetch()
	if err != nil {
		r.err = err
		return 0, err
	}
	wanted := &s.wanted[0]
	n := copy(p, data[wanted[0]-s.Start:wanted[1]-s.Start])
	wanted[0] += int64(n)
	if wanted[0] == wanted[1] {
		s.wanted = s.wanted[1:]
	}
	if len(s.wanted) == 0 {
		r.spans[0] = nil
		r.spans = r.spans[1:]
		r.started--
		r.aheadBytes -= s.End - s.Start
		r.fetchAhead()
	}
	return n, nil
}

// next returns the next entry's content, which fails before its last byte unless it has its digest.
func (r *contentReader) next() io.Reader {
	if r.last != nil {
		_, _ = io.Copy(io.Discard, r.last) // an error stays, for the next Read
	}
	entry := r.entries[0]
	r.entries = r.entries[1:]
	r.last = &io.LimitedReader{R: r, N: entry.Size}
	if entry.Size == 0 {
		return r.last
	}
	return bucket.Verified(r.last, entry.Size, entry.SHA256)
}
