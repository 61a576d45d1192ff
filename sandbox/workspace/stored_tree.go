package workspace

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/workspace/bucket"
	"github.com/agentarea/pilotlight/sandbox/workspace/internal/format"
)

// swapAttempts bounds how often a write starts again because another writer came first.
const swapAttempts = 3

// storedTree is one task's files in S3, for the length of one call.
type storedTree struct {
	history
	store  *Store
	source *nodeSource
	nodes  *format.Reader

	head format.Head
	etag string // of the head; empty if the task has none
	// found is the head as it was read, before this call wrote any.
	found format.Head
	// pointer is current.json, if it has been read.
	pointer pointer
	// inManifest says that the task has no head and may not get one yet, since a manager of the first
	// release is alive. head is then made from the manifest, in memory, and a commit writes a manifest.
	inManifest bool
}

// openTree reads nothing yet. The caller must close the tree.
func (s *Store) openTree(task Task) (*storedTree, error) {
	h, err := s.history(task)
	if err != nil {
		return nil, err
	}
	source := &nodeSource{history: h, blocks: s.blocks}
	return &storedTree{history: h, store: s, source: source, nodes: format.NewReader(source)}, nil
}

func (t *storedTree) close() { t.memory.release() }

// headDocument is the outcome of reading the head.
type headDocument struct {
	head format.Head
	etag string
	err  error
}

func (t *storedTree) readHead(ctx context.Context) headDocument {
	data, found, err := t.folder.Read(ctx, format.HeadKey, maxDocumentBytes)
	if errors.Is(err, bucket.ErrNotFound) {
		return headDocument{}
	} else if err != nil {
		return headDocument{err: err}
	}
	head, err := format.ParseHead(data)
	if err != nil {
		return headDocument{err: fmt.Errorf("%s is malformed: %w", t.folder.URI(format.HeadKey), err)}
	}
	return headDocument{head: head, etag: found.ETag}
}

// readHeadAhead starts reading the head, and returns a function that waits for it.
func (t *storedTree) readHeadAhead(ctx context.Context) func() headDocument {
	read := sync.OnceValue(func() headDocument { return t.readHead(ctx) })
	go read()
	return read
}

// readHeadAndPointer reads the two side by side.
func (t *storedTree) readHeadAndPointer(ctx context.Context) (err error) {
	awaitHead := t.readHeadAhead(ctx)
	t.pointer, err = t.current(ctx)
	read := awaitHead()
	if err := cmp.Or(err, read.err); err != nil {
		return err
	}
	t.head, t.found, t.etag = read.head, read.head, read.etag
	return nil
}

// load reads the head. A task that has only a manifest is migrated.
func (t *storedTree) load(ctx context.Context) error { return t.adopt(ctx, t.readHead(ctx)) }

func (t *storedTree) adopt(ctx context.Context, read headDocument) error {
	if read.err != nil {
		return read.err
	}
	if read.etag == "" {
		return t.refresh(ctx)
	}
	t.head, t.found, t.etag, t.inManifest = read.head, read.head, read.etag, false
	return nil
}

// refresh is load, and also takes in what the Python API has supplied since.
func (t *storedTree) refresh(ctx context.Context) error {
	return untilUnchanged(func() error {
		if err := t.readHeadAndPointer(ctx); err != nil {
			return err
		}
		if t.etag == "" {
			t.head.Epoch = t.pointer.epoch
		}
		t.inManifest = t.etag == "" && !t.store.installation.Upgraded()
		if t.inManifest {
			return t.headFromManifest(ctx)
		}
		return t.takeSupply(ctx)
	})
}

func (t *storedTree) headFromManifest(ctx context.Context) error {
	current, err := t.follow(ctx, t.pointer)
	if err != nil {
		return err
	}
	t.head.Source, t.head.Totals, err = t.inMemory(ctx, current.tree)
	return err
}

// untilUnchanged repeats a step that lost a conditional write.
func untilUnchanged(step func() error) (err error) {
	for range swapAttempts {
		if err = step(); !errors.Is(err, bucket.ErrChanged) {
			break
		}
	}
	return err
}

// swapHead makes next the generation after the head, unless another writer has.
func (t *storedTree) swapHead(ctx context.Context, next format.Head) error {
	next.Version, next.Generation, next.Time = format.Version, t.head.Generation+1, time.Now().UTC()
	data, err := json.Marshal(next)
	if err != nil {
		return err
	}
	written, err := t.folder.Swap(ctx, format.HeadKey, t.etag, bucket.Bytes(data, jsonType))
	if err == nil {
		t.head, t.etag = next, written.ETag
	}
	return err
}

// inMemory writes nodes that last for this call only. The files' contents are the Python API's objects.
func (t *storedTree) inMemory(ctx context.Context, files tree) (format.Ref, format.Totals, error) {
	changes, err := t.nodes.PlanWhole(ctx, format.Ref{}, files.entries())
	if err != nil {
		return format.Ref{}, format.Totals{}, err
	}
	root, err := t.nodes.Apply(ctx, format.Ref{}, changes, t.source.keep)
	return root, format.Totals{}.After(changes), err
}

// entriesBelow lists a folder of a tree, within the budget of memory.
func (t *storedTree) entriesBelow(ctx context.Context, root format.Ref, folder protocol.Path) ([]format.Entry, error) {
	var entries []format.Entry
	var unreserved int64
	err := t.nodes.Walk(ctx, root, folder, func(entry format.Entry) error {
		entries = append(entries, entry)
		unreserved += entryBytes + int64(len(entry.Path))
		if unreserved < freeBytes/4 {
			return nil
		}
		err := t.memory.grow(ctx, unreserved)
		unreserved = 0
		return err
	})
	return entries, err
}

// livePacks returns the packs that the head needs, or a pod with that State, and how many bytes of each.
// A commit refers only to its own packs and to those that the head before it reaches. So any other
// pack of the head's generation or an earlier one will never be needed again.
func (t *storedTree) livePacks(ctx context.Context, state State) (map[format.Pack]int64, error) {
	base, err := state.root()
	if err != nil {
		return nil, err
	}
	return t.nodes.Reachable(ctx, t.head.Source, t.head.Dependencies, t.head.Supplied, base)
}
