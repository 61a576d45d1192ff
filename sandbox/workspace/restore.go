package workspace

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/workspace/internal/format"
)

// Restore fills a pod that has run nothing yet with the current generation. It may be repeated until it succeeds.
func (s *Store) Restore(ctx context.Context, pod protocol.Client) (State, error) {
	state, _, err := s.RestoreAndReport(ctx, pod)
	return state, err
}

// RestoreAndReport is Restore, and tells what it could not bring back.
func (s *Store) RestoreAndReport(ctx context.Context, pod protocol.Client) (state State, gaps Gaps, err error) {
	state, err = s.withCheckout(pod, State{}, func(c *checkout) error {
		if err := c.refresh(ctx); err != nil {
			return err
		}
		var changesID string
		if !c.head.Source.Empty() {
			if changesID, gaps, err = c.restore(ctx); err != nil {
				return err
			}
		}
		c.state.Epoch = max(time.Now().UnixMicro(), c.head.Epoch+1, c.pointer.epoch+1)
		c.agree(changesID)
		return nil
	})
	return state, gaps, err
}

func (c *checkout) restore(ctx context.Context) (changesID string, gaps Gaps, err error) {
	// An earlier attempt may have left files, even of another generation.
	leftovers, err := c.scanSource(ctx, false)
	if err != nil {
		return "", gaps, err
	}
	removals := make([]format.Entry, len(leftovers.entries))
	for i, entry := range leftovers.entries {
		removals[i] = *removal(entry.Path)
	}
	if _, err := c.download(ctx, removals, false); err != nil {
		return "", gaps, err
	}

	// Dependencies come first, so that source replaces them where both have a path.
	if gaps, err = c.restoreDependencies(ctx); err != nil {
		return "", gaps, err
	}
	source := &treeWriter{checkout: c}
	err = c.nodes.Walk(ctx, c.head.Source, "", func(entry format.Entry) error {
		if _, missing := slices.BinarySearch(gaps.Missing, string(entry.Path)); missing {
			return nil // an empty folder would look like an installation
		}
		return source.add(ctx, entry)
	})
	if err != nil {
		return "", gaps, err
	}
	changesID, err = source.finish(ctx)
	if len(gaps.Missing) > 0 {
		changesID = "" // the pod lacks something that the head has
	}
	return changesID, gaps, err
}

// restoreDependencies writes the saved dependency folders that the source still has.
func (c *checkout) restoreDependencies(ctx context.Context) (gaps Gaps, err error) {
	if c.head.Dependencies.Empty() && !c.head.DependenciesInUse {
		return gaps, nil // the last pod that committed had none
	}
	hasSource := map[protocol.Path]bool{}
	err = c.nodes.Walk(ctx, c.head.Source, "", func(entry format.Entry) error {
		if entry.Dependency {
			hasSource[entry.Path] = false
		} else if _, ok := hasSource[entry.Path.Parent()]; ok {
			hasSource[entry.Path.Parent()] = true
		}
		return nil
	})
	if err != nil {
		return gaps, err
	}
	dependencies := &treeWriter{checkout: c, dependencies: true}
	add := func(entry format.Entry) error { return dependencies.add(ctx, entry) }
	for _, folder := range slices.Sorted(maps.Keys(hasSource)) {
		saved, err := c.nodes.Lookup(ctx, c.head.Dependencies, folder)
		if err != nil {
			return gaps, err
		}
		isSaved := saved != nil && saved.Dependency
		switch {
		case !isSaved && !hasSource[folder]:
			gaps.Missing = append(gaps.Missing, string(folder))
		case !isSaved || c.head.DependenciesInUse:
			gaps.Outdated = append(gaps.Outdated, string(folder))
		}
		if !isSaved {
			continue
		}
		if err := add(*saved); err != nil {
			return gaps, err
		}
		if err := c.nodes.Walk(ctx, c.head.Dependencies, folder, add); err != nil {
			return gaps, err
		}
	}
	_, err = dependencies.finish(ctx)
	return gaps, err
}

// treeWriter writes a tree into the pod while it is being walked, so that a restore holds only one batch of
// files at a time. Folders wait for the end, since writing into one would change its time.
type treeWriter struct {
	*checkout
	dependencies   bool
	files, folders []format.Entry
	// heldBytes is the memory of both lists, and fileBytes that of the first.
	heldBytes, fileBytes int64
}

func (w *treeWriter) add(ctx context.Context, entry format.Entry) error {
	size := entryBytes + int64(len(entry.Path)+len(entry.Target))
	w.heldBytes += size
	if err := w.memory.reserve(ctx, forLists, w.heldBytes-w.heldBytes%(freeBytes/4)); err != nil {
		return err
	}
	if entry.Kind == protocol.Dir {
		w.folders = append(w.folders, entry)
		return nil
	}
	w.files = append(w.files, entry)
	w.fileBytes += size
	if len(w.files) < batchEntries {
		return nil
	}
	_, err := w.download(ctx, w.files, w.dependencies)
	w.files, w.heldBytes, w.fileBytes = w.files[:0], w.heldBytes-w.fileBytes, 0
	return err
}

func (w *treeWriter) finish(ctx context.Context) (changesID string, err error) {
	return w.download(ctx, append(w.files, w.folders...), w.dependencies)
}
