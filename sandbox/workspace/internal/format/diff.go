package format

import (
	"cmp"
	"context"
	"slices"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// Diff returns every path that differs between two trees, in the order of ComparePaths.
// It reads only the nodes that differ. Where a content is stored makes no difference.
func (r *Reader) Diff(ctx context.Context, from, to Ref) (changes []Change, err error) {
	err = r.diff(ctx, from, to, "", func(change Change) error {
		changes = append(changes, change)
		return nil
	})
	return changes, err
}

func (r *Reader) diff(ctx context.Context, from, to Ref, prefix protocol.Path, visit func(Change) error) error {
	if from.Digest == to.Digest {
		return nil
	}
	if len(prefix) > protocol.MaxPathBytes {
		return errTooDeep
	}
	pairs, err := r.pairs(ctx, from, to, 0)
	if err != nil {
		return err
	}
	slices.SortFunc(pairs, func(a, b Change) int { return cmp.Compare(a.Path(), b.Path()) })
	var below []Ref
	for _, pair := range pairs {
		if old, now := pair.Old.folder(), pair.New.folder(); old.Digest != now.Digest {
			below = append(below, old, now)
		}
	}
	r.source.Prefetch(ctx, below)
	for _, pair := range pairs {
		path := prefix + pair.Path()
		if pair.Old == nil || pair.New == nil || pair.Old.Entry != pair.New.Entry {
			if err := visit(Change{pair.Old.at(path), pair.New.at(path)}); err != nil {
				return err
			}
		}
		if old, now := pair.Old.folder(), pair.New.folder(); old.Digest != now.Digest {
			if err := r.diff(ctx, old, now, path+"/", visit); err != nil {
				return err
			}
		}
	}
	return nil
}

// pairs matches the entries of two versions of a folder by name. It may leave out those that are equal.
func (r *Reader) pairs(ctx context.Context, from, to Ref, splits int) ([]Change, error) {
	if from.Digest == to.Digest {
		return nil, nil
	}
	old, err := r.node(ctx, from)
	if err != nil {
		return nil, err
	}
	now, err := r.node(ctx, to)
	if err != nil {
		return nil, err
	}
	if old.parts != nil && now.parts != nil && splits < maxSplits {
		var pairs []Change
		for part := range parts {
			more, err := r.pairs(ctx, old.parts[part], now.parts[part], splits+1)
			if err != nil {
				return nil, err
			}
			pairs = append(pairs, more...)
		}
		return pairs, nil
	}
	unmatched := map[protocol.Path]*Entry{}
	if err := r.each(ctx, from, splits, nil, func(e *Entry) { unmatched[e.Path] = e }); err != nil {
		return nil, err
	}
	var pairs []Change
	err = r.each(ctx, to, splits, nil, func(e *Entry) {
		pairs = append(pairs, Change{unmatched[e.Path], e})
		delete(unmatched, e.Path)
	})
	for _, e := range unmatched {
		pairs = append(pairs, Change{Old: e})
	}
	return pairs, err
}
