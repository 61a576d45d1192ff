package workspace

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/workspace/internal/format"
)

// One request to a pod names at most this many entries, with this many bytes in their paths and targets.
const (
	batchEntries   = 20_000
	batchTextBytes = 2 << 20
)

// batchLength returns how many of the count entries fit in one request.
func batchLength(count int, entry func(int) *format.Entry) int {
	text := 0
	for i := range count {
		text += len(entry(i).Path) + len(entry(i).Target)
		if i == batchEntries || text > batchTextBytes {
			return i
		}
	}
	return count
}

// download writes entries into the pod, with content from S3, and reorders them. It returns the ID that
// the pod's next Changes can start from, which is empty if there was nothing to write.
func (c *checkout) download(
	ctx context.Context, entries []format.Entry, dependencies bool,
) (changesID string, err error) {
	if len(entries) == 0 {
		return "", nil
	}
	slices.SortFunc(entries, inWritingOrder)
	contents := c.openContents(ctx, entries)
	defer contents.close()
	for len(entries) > 0 {
		length := batchLength(len(entries), func(i int) *format.Entry { return &entries[i] })
		if changesID, err = c.writeBatch(ctx, entries[:length], dependencies, contents); err != nil {
			return "", fmt.Errorf("copy the workspace into the sandbox: %w", err)
		}
		entries = entries[length:]
	}
	return changesID, nil
}

var writingOrder = []protocol.Kind{protocol.Removed, protocol.File, protocol.Symlink, protocol.Dir}

// inWritingOrder has files in the order of their packs. Removals and folders come deepest first: a folder must
// be empty to be removed, and keeps its time only if nothing is written into it afterwards.
func inWritingOrder(a, b format.Entry) int {
	if a.Kind != b.Kind {
		return cmp.Compare(slices.Index(writingOrder, a.Kind), slices.Index(writingOrder, b.Kind))
	}
	if a.Kind == protocol.File {
		return byLocation(a, b)
	}
	return format.ComparePaths(b.Path, a.Path)
}

func (c *checkout) writeBatch(
	ctx context.Context, batch []format.Entry, dependencies bool, contents io.Reader,
) (string, error) {
	entries := make([]protocol.Entry, len(batch))
	var bytes int64
	for i, entry := range batch {
		entries[i] = entry.Entry
		bytes += entry.Size
	}
	ctx, cancel := podDeadline(ctx, len(entries), bytes)
	defer cancel()
	if c.oldPod {
		return "", c.writeToOldPod(ctx, entries, contents)
	}
	applied, err := c.pod.Apply(ctx, entries, dependencies, contents)
	return applied.ID, err
}
