package workspace

import (
	"context"
	"slices"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/workspace/internal/format"
)

// merge returns the changes that bring into ours what theirs has made of base, by the rules of the function
// merge. That function gets only the paths that can matter, so the cost depends on their change and not on the tree.
func (t *storedTree) merge(ctx context.Context, base, ours, theirs format.Ref) ([]format.Change, error) {
	theirChanges, err := t.nodes.Diff(ctx, base, theirs)
	if err != nil {
		return nil, err
	}
	theirChanges = slices.DeleteFunc(theirChanges, func(c format.Change) bool {
		return c.Old != nil && c.New != nil && withoutTime(c.Old.Entry) == withoutTime(c.New.Entry)
	})
	if err := t.memory.grow(ctx, mergeBytes*int64(len(theirChanges))); err != nil {
		return nil, err
	}
	if ours.Digest == base.Digest {
		return theirChanges, nil
	}

	x := &excerpt{
		nodes: t.nodes, roots: [3]format.Ref{base, ours, theirs}, trees: [3]tree{{}, {}, {}},
		included: map[protocol.Path]bool{"": true},
	}
	// origins has their entries by content, since one that loses a conflict moves.
	origins := map[protocol.Entry]*format.Entry{}
	for _, change := range theirChanges {
		if err := x.include(ctx, change.Path()); err != nil {
			return nil, err
		}
		if change.New != nil {
			origins[contentOf(change.New.Entry)] = change.New
		}
		if change.New == nil || change.New.Kind != protocol.Dir {
			// Whether our folder can go depends on what is in it.
			err := t.nodes.Walk(ctx, ours, change.Path(), func(e format.Entry) error { return x.include(ctx, e.Path) })
			if err != nil {
				return nil, err
			}
		}
	}
	merged, err := x.merge(ctx)
	if err != nil {
		return nil, err
	}

	var entries []*format.Entry
	for path := range x.ours() {
		if _, kept := merged[path]; !kept {
			entries = append(entries, removal(path))
		}
	}
	for path, entry := range merged {
		if entry == x.ours()[path] {
			continue
		}
		taken := &format.Entry{Entry: entry}
		if origin := origins[contentOf(entry)]; origin != nil && entry.Kind != protocol.Dir {
			taken.ModTime, taken.Content = origin.ModTime, origin.Content
		}
		entries = append(entries, taken)
	}
	return t.nodes.Plan(ctx, ours, entries)
}

// withoutTime is an entry as merges and manifests compare it.
func withoutTime(entry protocol.Entry) protocol.Entry {
	entry.ModTime, entry.Dependency = 0, false
	return entry
}

func contentOf(entry protocol.Entry) protocol.Entry {
	return protocol.Entry{Kind: entry.Kind, SHA256: entry.SHA256, Target: entry.Target}
}

// excerpt is the same few paths of base, ours and theirs.
type excerpt struct {
	nodes    *format.Reader
	roots    [3]format.Ref
	trees    [3]tree
	included map[protocol.Path]bool
}

func (x *excerpt) ours() tree { return x.trees[1] }

// include adds a path and its parents.
func (x *excerpt) include(ctx context.Context, path protocol.Path) error {
	for ; !x.included[path]; path = path.Parent() {
		x.included[path] = true
		for side, root := range x.roots {
			entry, err := x.nodes.Lookup(ctx, root, path)
			if err != nil {
				return err
			}
			if entry != nil {
				x.trees[side][path] = withoutTime(entry.Entry)
			}
		}
	}
	return nil
}

// merge tries again for as long as a name that it makes up turns out to be taken.
func (x *excerpt) merge(ctx context.Context) (tree, error) {
	for {
		merged, known := merge(x.trees[0], x.trees[1], x.trees[2]), len(x.ours())
		for path := range merged {
			if err := x.include(ctx, path); err != nil {
				return nil, err
			}
		}
		if len(x.ours()) == known {
			return merged, nil
		}
	}
}
