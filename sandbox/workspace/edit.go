package workspace

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/workspace/bucket"
	"github.com/agentarea/pilotlight/sandbox/workspace/internal/format"
)

// packUploads bounds the packs that are on their way to S3, beside the one that is being filled.
const packUploads = 3

// edit is the making of the generation after a tree's head. Packs go to S3 side by side while it runs,
// and nobody sees them until the head is swapped. close must follow.
type edit struct {
	tree   *storedTree
	ctx    context.Context
	cancel func()

	uploads         *errgroup.Group
	uploading       context.Context // ends when an upload fails
	contents, nodes *packWriter

	// entries are those of put and remove, by path, and filled has the folders above them.
	entries map[protocol.Path]*format.Entry
	filled  map[protocol.Path]bool
	// dependencies are what commit also changes in the saved dependency folders.
	dependencies []format.Change
}

func (t *storedTree) newEdit(ctx context.Context) *edit {
	e := &edit{tree: t, entries: map[protocol.Path]*format.Entry{}, filled: map[protocol.Path]bool{}}
	e.ctx, e.cancel = context.WithCancel(ctx)
	e.uploads, e.uploading = errgroup.WithContext(e.ctx)
	e.uploads.SetLimit(packUploads)
	e.contents = newPackWriter(t.head.Generation+1, e.upload)
	e.nodes = newPackWriter(t.head.Generation+1, func(pack format.Pack, data []byte) error {
		// The next commit reads these nodes.
		for start := 0; start < len(data); start += blockBytes {
			block := bytes.Clone(data[start:min(start+blockBytes, len(data))])
			t.source.cache(blockKey{t.task, pack, int64(start)}, block)
		}
		return e.upload(pack, data)
	})
	return e
}

func (e *edit) close() {
	e.cancel()
	_ = e.uploads.Wait()
}

func (e *edit) upload(pack format.Pack, data []byte) error {
	e.uploads.Go(func() error {
		_, err := e.tree.folder.Add(e.uploading, pack.Key(), bucket.Bytes(data, "application/octet-stream"))
		return err
	})
	return context.Cause(e.uploading)
}

// expect makes room for that many more bytes of content.
func (e *edit) expect(size int64) error {
	e.contents.expected += size
	return e.tree.memory.reserve(e.ctx, forWriting, min(e.contents.expected, (packUploads+1)*format.PackBytes))
}

// addContent stores a file's Size bytes, and gives the entry their digest and location.
func (e *edit) addContent(file *format.Entry, content io.Reader) error {
	hash := sha256.New()
	location, err := e.contents.add(content, file.Size, hash)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	file.SHA256, file.Content = hex.EncodeToString(hash.Sum(nil)), location
	if file.Size == 0 {
		file.Content = format.Location{}
	}
	return nil
}

// write stores the nodes that changes make of a root, and returns the new root.
func (e *edit) write(root format.Ref, changes []format.Change) (format.Ref, error) {
	if e.tree.inManifest {
		return e.tree.nodes.Apply(e.ctx, root, changes, e.tree.source.keep)
	}
	return e.tree.nodes.Apply(e.ctx, root, changes, e.addNode)
}

// addNode is the format.Sink that writes to packs.
func (e *edit) addNode(node []byte) (format.Location, error) {
	return e.nodes.add(bytes.NewReader(node), int64(len(node)), io.Discard)
}

// finish waits for the packs, and then makes next the head.
func (e *edit) finish(next format.Head) error {
	flushed := errors.Join(e.contents.flush(), e.nodes.flush())
	if err := e.uploads.Wait(); err != nil {
		return err
	} else if flushed != nil {
		return flushed
	}
	if e.tree.inManifest {
		return e.tree.commitToManifest(e.ctx, next)
	}
	return e.tree.swapHead(e.ctx, next)
}

// put adds an entry of any kind to the source, with the parents that it lacks, in place of whatever is in its way.
// A folder keeps what is in it. A file's digest is taken from its content.
func (e *edit) put(entry protocol.Entry, content io.Reader) error {
	if entry.Kind == protocol.File {
		entry.SHA256 = protocol.EmptyDigest
	}
	added := &format.Entry{Entry: entry.Canonical()}
	if err := added.Check(); err != nil {
		return fileRefusal(err)
	}
	if entry.Kind == protocol.File {
		if err := e.tree.store.limits.CheckFile(string(entry.Path), entry.Size); err != nil {
			return err
		}
		if err := e.tree.store.limits.CheckTotal(0, e.contents.expected+entry.Size); err != nil {
			return err
		}
		if err := e.expect(entry.Size); err != nil {
			return err
		}
		if err := e.addContent(added, content); err != nil {
			return err
		}
	}
	for parent := range parents(entry.Path) {
		if obstacle := e.entries[parent]; obstacle != nil && obstacle.Kind != protocol.Dir {
			e.entries[parent] = format.ImpliedFolder(parent)
		}
	}
	return e.set(added)
}

// remove takes a path out of the source, with all that is below it.
func (e *edit) remove(path protocol.Path) error {
	if err := path.Check(); err != nil {
		return fileRefusal(err)
	}
	// What is in a folder is named too, so that it stays gone if the folder is put back.
	err := e.tree.nodes.Walk(e.ctx, e.tree.head.Source, path, func(entry format.Entry) error {
		return e.set(removal(entry.Path))
	})
	if err != nil {
		return err
	}
	return e.set(removal(path))
}

func removal(path protocol.Path) *format.Entry {
	return &format.Entry{Entry: protocol.Entry{Path: path, Kind: protocol.Removed}}
}

func (e *edit) set(entry *format.Entry) error {
	if len(e.entries) >= protocol.MaxNames && e.entries[entry.Path] == nil {
		return &LimitError{Limit: limitNames, Max: protocol.MaxNames, Path: string(entry.Path)}
	}
	if entry.Kind != protocol.Dir && e.filled[entry.Path] {
		prefix := string(entry.Path) + "/"
		for path := range e.entries {
			if strings.HasPrefix(string(path), prefix) {
				e.entries[path] = removal(path)
			}
		}
		delete(e.filled, entry.Path)
	}
	if entry.Kind != protocol.Removed {
		for parent := range parents(entry.Path) {
			e.filled[parent] = true
		}
	}
	e.entries[entry.Path] = entry
	return e.tree.memory.grow(e.ctx, changeBytes+int64(len(entry.Path)))
}

// commit makes what was put and removed the next generation, and publishes it if that is on.
// It needs the task's lock. A live pod takes the generation in at its next Pull or Commit.
func (e *edit) commit() error {
	t := e.tree
	changes, err := t.nodes.Plan(e.ctx, t.head.Source, slices.Collect(maps.Values(e.entries)))
	if err != nil || len(changes)+len(e.dependencies) == 0 {
		return err
	}
	if err := t.checkLimits(e.ctx, changes); err != nil {
		return err
	}
	next := t.head
	next.ByPod, next.Totals = false, next.Totals.After(changes)
	if next.Source, err = e.write(next.Source, changes); err != nil {
		return err
	}
	if next.Dependencies, err = e.write(next.Dependencies, e.dependencies); err != nil {
		return err
	}
	if err := e.finish(next); err != nil {
		return err
	}
	if !t.inManifest && t.store.publishing() {
		_, err = t.publish(e.ctx)
	}
	return err
}
