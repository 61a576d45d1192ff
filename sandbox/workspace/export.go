package workspace

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/workspace/bucket"
	"github.com/agentarea/pilotlight/sandbox/workspace/internal/format"
)

// smallBytes is the size up to which a file is exported through memory, beside others. A larger one is streamed.
const smallBytes = 256 << 10

// export gives each file an object of its own, as the Python API reads them, and adds those to stored.
// It reorders the entries.
func (t *storedTree) export(ctx context.Context, entries []format.Entry, stored objects) error {
	asked := map[string]bool{}
	entries = slices.DeleteFunc(entries, func(entry format.Entry) bool {
		_, known := stored[entry.SHA256]
		skip := entry.Kind != protocol.File || known || asked[entry.SHA256]
		asked[entry.SHA256] = true
		return skip
	})
	x := &exporter{storedTree: t, stored: stored}
	if err := x.lookUp(ctx, entries); err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(entry format.Entry) bool {
		_, known := stored[entry.SHA256]
		return known
	})
	slices.SortFunc(entries, byLocation)
	return x.copy(ctx, entries)
}

func byLocation(a, b format.Entry) int {
	return cmp.Or(
		cmp.Compare(a.Content.Generation, b.Content.Generation),
		cmp.Compare(a.Content.Nonce, b.Content.Nonce),
		cmp.Compare(a.Content.Offset, b.Content.Offset),
		format.ComparePaths(a.Path, b.Path),
	)
}

type exporter struct {
	*storedTree

	mu     sync.Mutex // guards stored
	stored objects
}

func (x *exporter) note(digest string, found bucket.Object, err error) error {
	if err == nil {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.stored[digest] = object{found.Identity(), found.Size}
	}
	return err
}

// lookUp finds the objects that should be there already, and those that would be costly to copy again.
func (x *exporter) lookUp(ctx context.Context, files []format.Entry) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(concurrentRequests)
	for _, file := range files {
		if file.Content == (format.Location{}) || file.Size > smallBytes {
			calls.Go(func() error {
				found, err := x.folder.Stat(ctx, objectKey(file.SHA256))
				if errors.Is(err, bucket.ErrNotFound) {
					return nil
				}
				return x.note(file.SHA256, found, err)
			})
		}
	}
	return calls.Wait()
}

func (x *exporter) copy(ctx context.Context, files []format.Entry) error {
	contents := x.openContents(ctx, files)
	defer contents.close()
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(concurrentRequests)
	var err error
	for i := 0; i < len(files) && err == nil && ctx.Err() == nil; i++ {
		file := files[i]
		key, contentType := objectKey(file.SHA256), ContentType(string(file.Path))
		if file.Size > smallBytes {
			content := bucket.Content{Body: contents.next(), Size: file.Size, SHA256: file.SHA256, Type: contentType}
			content.Reopen = func() (io.ReadCloser, error) { return x.openFile(ctx, file), nil }
			added, failure := x.folder.Stream(ctx, key, content)
			err = x.note(file.SHA256, added, failure)
			continue
		}
		data := make([]byte, file.Size)
		if _, err = io.ReadFull(contents.next(), data); err == nil {
			calls.Go(func() error {
				added, err := x.folder.Add(ctx, key, bucket.Bytes(data, contentType))
				return x.note(file.SHA256, added, err)
			})
		}
	}
	err = cmp.Or(err, ctx.Err())
	return cmp.Or(calls.Wait(), err)
}
