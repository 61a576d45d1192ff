package format

import (
	"cmp"
	"context"
	"slices"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// Children returns what is directly in a folder, which is "" for the top, sorted by name.
// In anything but a folder there is nothing.
func (r *Reader) Children(ctx context.Context, root Ref, folder protocol.Path) ([]Entry, error) {
	ref, prefix, err := r.enter(ctx, root, folder)
	if err != nil {
		return nil, err
	}
	var children []Entry
	var below []Ref
	err = r.each(ctx, ref, 0, nil, func(e *Entry) {
		children = append(children, *e.at(prefix + e.Path))
		below = append(below, e.folder())
	})
	r.source.Prefetch(ctx, below)
	slices.SortFunc(children, func(a, b Entry) int { return cmp.Compare(a.Path, b.Path) })
	return children, err
}
