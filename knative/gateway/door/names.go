package door

import (
	"context"

	"github.com/agentarea/pilotlight/internal/batch"
	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/store"
)

// Find looks an instance up for a caller that has proved nothing yet. Names that the replica does not know are
// checked together, so that a flood of wrong URLs costs few queries, and delays a right one by little.
func (d *Door) Find(ctx context.Context, name string) (*directory.Entry, error) {
	if !d.instances.Knows(name) {
		_, exists, err := d.names.Find(ctx, name)
		if err != nil {
			return nil, err
		}
		if !exists {
			return nil, store.ErrNotFound
		}
	}
	return d.instances.Lookup(ctx, name)
}

// newNameFinder finds the names that are an instance's slug or id.
func newNameFinder(records *store.Store) *batch.Finder[string, struct{}] {
	return batch.NewFinder(func(ctx context.Context, names []string) (map[string]struct{}, error) {
		existing, err := records.Existing(ctx, names)
		found := map[string]struct{}{}
		for _, name := range existing {
			found[name] = struct{}{}
		}
		return found, err
	})
}
