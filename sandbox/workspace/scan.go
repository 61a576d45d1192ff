package workspace

import (
	"context"
	"fmt"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/workspace/internal/format"
)

// scan is what a pod says it holds.
type scan struct {
	// id is what the next scan can start from. A pod of the first release gives none.
	id string
	// full says that entries are all there is, and not just what has changed.
	full            bool
	entries         []*format.Entry
	hasDependencies bool
	// exceeded is the fixed limit at which the pod gave up, if it did.
	exceeded *LimitError
}

// scanSource asks what has changed since the State. Unless hashAll is set, files that S3 cannot have
// yet come without a digest.
func (c *checkout) scanSource(ctx context.Context, hashAll bool) (scan, error) {
	request := protocol.ChangesRequest{Since: c.state.Changes, HashAll: hashAll, HashBytes: c.store.limits.Bytes}
	if request.Since == "" && !c.baseIsEmpty() {
		request.HashAll = true // the pod may not know what it was given
	}
	return c.scan(ctx, request)
}

func (c *checkout) baseIsEmpty() bool {
	root, err := c.state.root()
	return err == nil && root.Empty() && (c.state.Tree != "" || c.state.Manifest == "")
}

func (c *checkout) scan(ctx context.Context, request protocol.ChangesRequest) (scan, error) {
	// Looking at a name and hashing a byte are that much quicker than moving them.
	const lookingSpeedup, hashingSpeedup = 50, 32
	hashed := min(request.HashBytes, c.store.diskBytes)
	scanning, cancel := podDeadline(ctx, protocol.MaxNames/lookingSpeedup, hashed/hashingSpeedup)
	defer cancel()
	changes, err := c.pod.Changes(scanning, request, func(count, bytes int) error {
		return c.memory.reserve(ctx, forScans, int64(count)*changeBytes+2*int64(bytes))
	})
	if protocol.CodeOf(err) == protocol.Unsupported {
		c.oldPod = true
		return c.scanOldPod(scanning, request.Dependencies)
	} else if err != nil {
		return scan{}, fmt.Errorf("scan the sandbox: %w", err)
	}
	found := scan{id: changes.ID, full: changes.Full, hasDependencies: changes.HasDependencies}
	found.entries = make([]*format.Entry, len(changes.Entries))
	for i, entry := range changes.Entries {
		if entry.Kind == protocol.File && entry.Size == 0 {
			entry.SHA256 = protocol.EmptyDigest
		}
		found.entries[i] = &format.Entry{Entry: entry}
	}
	if changes.Exceeded != "" {
		found.exceeded = fixedLimit(changes.Exceeded, protocol.MaxNames, changes.At)
	}
	return found, nil
}

// localChanges compares a scan with the tree that it is relative to.
func (c *checkout) localChanges(ctx context.Context, root format.Ref, found scan) ([]format.Change, error) {
	if found.exceeded != nil {
		folders := usage{}
		for _, entry := range found.entries {
			folders.add(entry, 1)
		}
		return nil, folders.explain(found.exceeded)
	}
	if found.full {
		return c.nodes.PlanWhole(ctx, root, found.entries)
	}
	return c.nodes.Plan(ctx, root, found.entries)
}
