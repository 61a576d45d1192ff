package workspace

import (
	"context"
	"slices"

	"github.com/agentarea/pilotlight/sandbox/workspace/internal/format"
)

const (
	// minCompactedBytes is the least dead space that is worth a generation.
	minCompactedBytes = 64 << 10
	// maxCompactedBytes bounds the live bytes of the packs that one compaction leaves, since it holds the task's lock.
	maxCompactedBytes = 64 << 20
	// maxMovedFileBytes keeps a large file where it is. At most its first and its last pack can be partly dead.
	maxMovedFileBytes = 4 * format.PackBytes
)

// Compact commits the same files without the packs that Sweep found mostly dead, and reports whether it did.
// It needs the task's lock. It gains nothing while the task has a pod, whose State keeps those packs.
func (c *Collection) Compact(ctx context.Context) (bool, error) {
	sparse := c.sparsePacks()
	if len(sparse) == 0 {
		return false, nil
	}
	t, err := c.store.openTree(c.task)
	if err != nil {
		return false, err
	}
	defer t.close()
	// After a commit the measures are old, and after a purge there is nothing to write.
	if read := t.readHead(ctx); read.err != nil || read.etag != c.etag {
		return false, read.err
	}
	t.head, t.etag = c.head, c.etag

	e := t.newEdit(ctx)
	defer e.close()
	relocation := format.Relocation{From: sparse, Sink: e.addNode}
	if relocation.Copies, err = copyContents(ctx, e, sparse); err != nil {
		return false, err
	}
	next := t.head
	for _, root := range []*format.Ref{&next.Source, &next.Dependencies, &next.Supplied} {
		if *root, err = t.nodes.Relocate(ctx, *root, relocation); err != nil {
			return false, err
		}
	}
	if next == t.head {
		return false, nil
	}
	next.ByPod = false
	return true, e.finish(next)
}

// sparsePacks picks packs of which less than half is needed.
func (c *Collection) sparsePacks() format.Packs {
	sparse := format.Packs{}
	var liveBytes, deadBytes int64
	for pack, versions := range c.packs {
		size, live := versions[0].Size, c.live[pack]
		if live > 0 && live < size/2 && liveBytes+live <= maxCompactedBytes {
			sparse[pack] = true
			liveBytes += live
			deadBytes += size - live
		}
	}
	if deadBytes < minCompactedBytes {
		return nil
	}
	return sparse
}

// copyContents adds to the edit the contents that lie in the packs, and returns their new places by their old.
func copyContents(ctx context.Context, e *edit, from format.Packs) (map[format.Location]format.Location, error) {
	t := e.tree
	var files []format.Entry
	for _, root := range []format.Ref{t.head.Source, t.head.Dependencies} {
		err := t.nodes.Walk(ctx, root, "", func(entry format.Entry) error {
			if entry.Size > maxMovedFileBytes || !from.Hold(entry.Content, entry.Size) {
				return nil
			}
			files = append(files, entry)
			return t.memory.grow(ctx, entryBytes+int64(len(entry.Path)))
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(files, byLocation)
	files = slices.CompactFunc(files, func(a, b format.Entry) bool { return a.Content == b.Content })

	contents := t.openContents(ctx, files)
	defer contents.close()
	copies := make(map[format.Location]format.Location, len(files))
	for _, file := range files {
		old := file.Content
		if err := e.expect(file.Size); err != nil {
			return nil, err
		}
		if err := e.addContent(&file, contents.next()); err != nil {
			return nil, err
		}
		copies[old] = file.Content
	}
	return copies, nil
}
