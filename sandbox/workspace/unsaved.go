package workspace

import (
	"context"
	"slices"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// Unsaved is the source that a pod has changed since it was last committed.
type Unsaved struct {
	// Count is of files and symlinks that were written, and of any names that were removed.
	Count int
	// Paths names the first few.
	Paths []string
}

// Unsaved tells what losing the pod would lose. It needs S3 only if the State has no Changes, and names a tree.
func (s *Store) Unsaved(ctx context.Context, pod protocol.Client, state State) (unsaved Unsaved, err error) {
	_, err = s.withCheckout(pod, state, func(c *checkout) error {
		found, err := c.scanSource(ctx, false)
		if err != nil {
			return err
		}
		if found.full && found.exceeded == nil {
			base, err := c.base(ctx)
			if err != nil {
				return err
			}
			changes, err := c.localChanges(ctx, base, found)
			if err != nil {
				return err
			}
			found.entries = found.entries[:0]
			for _, entry := range newEntries(changes) {
				found.entries = append(found.entries, &entry)
			}
		}
		for _, entry := range found.entries {
			if entry.Kind != protocol.Dir {
				unsaved.Paths = append(unsaved.Paths, string(entry.Path))
			}
		}
		return nil
	})
	slices.Sort(unsaved.Paths)
	unsaved.Count = len(unsaved.Paths)
	unsaved.Paths = slices.Clone(unsaved.Paths[:min(unsaved.Count, namedPaths)])
	return unsaved, err
}
