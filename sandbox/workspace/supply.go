package workspace

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/agentarea/pilotlight/sandbox/workspace/bucket"
	"github.com/agentarea/pilotlight/sandbox/workspace/internal/format"
)

// migrationManifests is how many of a task's last manifests are read to learn what the Python API supplied.
// It supplies a project before every command, so a few are enough.
const migrationManifests = 16

// takeSupply commits what the Python API has supplied since the head last looked. A path is taken only if it
// differs from what was last supplied for it, so supplying a project again undoes none of the task's changes.
// For a task without a head this is the migration.
func (t *storedTree) takeSupply(ctx context.Context) error {
	if !t.hasNewSupply() {
		return nil
	}
	current := t.pointer.manifest()
	migrating := t.etag == ""
	r := &replay{storedTree: t, migrating: migrating, merged: t.head.Source, taken: tree{}}
	if err := r.run(ctx, current); err != nil {
		return err
	}
	if err := r.commit(ctx, current); err != nil {
		return err
	}
	if migrating && r.last.unreadable {
		// The first release wrote a name for which the Python API refuses the whole manifest. Publishing
		// once mends that. If it fails, the task's own files are safe all the same.
		_, _ = t.publish(ctx)
	}
	return nil
}

// hasNewSupply reports whether the pointer names a manifest that the head has yet to take in.
func (t *storedTree) hasNewSupply() bool {
	current := t.pointer.manifest()
	// Whatever was supplied before a published manifest was taken before that was written.
	taken := current == t.head.Seen || t.pointer.published && t.etag != ""
	return current.SHA256 != "" && !taken
}

// replay goes through the manifests that the head has not seen, oldest first.
type replay struct {
	*storedTree
	migrating bool
	last      *snapshot // the manifest before the one in hand

	// merged is the source once it has taken in taken, an earlier state of supplied. Its new nodes are in memory.
	merged          format.Ref
	taken, supplied tree
	// start, in a migration, is the last manifest that a manager wrote. The source begins as that.
	start *snapshot
}

func (r *replay) run(ctx context.Context, current format.Manifest) error {
	err := r.nodes.Walk(ctx, r.head.Supplied, "", func(entry format.Entry) error {
		r.taken[entry.Path] = entry.Entry
		return nil
	})
	if err != nil {
		return err
	}
	r.supplied = maps.Clone(r.taken)
	chain, err := r.unseen(ctx, current)
	if err != nil {
		return err
	}
	r.last = &snapshot{}
	if seen := r.head.Seen; seen.Generation < current.Generation {
		// Without that manifest, all that the next one has is compared with what was supplied.
		if last, err := r.history.load(ctx, seen); err == nil {
			r.last = last
		} else if !errors.Is(err, bucket.ErrNotFound) {
			return err
		}
	}
	for i, name := range chain {
		next, err := r.history.load(ctx, name)
		if err != nil {
			return err
		}
		if name == current && next.header != r.pointer.header {
			return r.disagreement()
		}
		if name == current && !r.pointer.byManager {
			next.author = byPythonAPI // whatever its bytes look like
		}
		if r.migrating && i == 0 && name.Generation > 1 {
			// Earlier manifests are not read, so all of this one counts as supplied. That loses no file.
			r.supply(next)
		}
		if err := r.step(ctx, next); err != nil {
			return err
		}
		r.last = next
	}
	if r.start != nil {
		if r.merged, _, err = r.inMemory(ctx, r.start.tree); err != nil {
			return err
		}
	}
	return r.takeSupplied(ctx)
}

// unseen names the manifests after the one that the head has seen or a later one that was published, which
// then comes first. The last is current.
func (r *replay) unseen(ctx context.Context, current format.Manifest) ([]format.Manifest, error) {
	chain, seen := []format.Manifest{current}, r.head.Seen
	for generation := current.Generation - 1; generation >= 0; generation-- {
		if seen.SHA256 != "" && generation <= seen.Generation || r.migrating && len(chain) == migrationManifests {
			break
		}
		earlier, published, err := r.find(ctx, generation)
		if errors.Is(err, bucket.ErrNotFound) {
			break
		} else if err != nil {
			return nil, err
		}
		chain = append([]format.Manifest{earlier}, chain...)
		if published && !r.migrating {
			break
		}
	}
	return chain, nil
}

func (r *replay) step(ctx context.Context, next *snapshot) error {
	switch {
	case next.author == byPythonAPI:
		r.supply(next)
	case r.migrating:
		r.start, r.taken = next, maps.Clone(r.supplied)
	case next.author == byFirstRelease:
		// The installation was rolled back for a while, and this is the task's own work.
		if err := r.takeSupplied(ctx); err != nil {
			return err
		}
		return r.take(ctx, r.last.tree, next.tree)
	}
	return nil
}

// supply notes what a manifest changes.
func (r *replay) supply(next *snapshot) {
	for path := range r.last.tree {
		if _, kept := next.tree[path]; !kept {
			delete(r.supplied, path)
		}
	}
	for path, entry := range next.tree {
		if r.last.tree[path] != entry {
			r.supplied[path] = entry
		}
	}
	r.supplied.settle()
}

func (r *replay) takeSupplied(ctx context.Context) error {
	err := r.take(ctx, r.taken, r.supplied)
	r.taken = maps.Clone(r.supplied)
	return err
}

// take merges the step from one tree to another into the source.
func (r *replay) take(ctx context.Context, from, to tree) error {
	if maps.Equal(from, to) {
		return nil
	}
	base, _, err := r.inMemory(ctx, from)
	if err != nil {
		return err
	}
	theirs, _, err := r.inMemory(ctx, to)
	if err != nil {
		return err
	}
	changes, err := r.merge(ctx, base, r.merged, theirs)
	if err != nil {
		return err
	}
	r.merged, err = r.nodes.Apply(ctx, r.merged, changes, r.source.keep)
	return err
}

// commit stores the outcome. No limit refuses it: the Python API has limits of its own.
func (r *replay) commit(ctx context.Context, current format.Manifest) error {
	e := r.newEdit(ctx)
	defer e.close()
	next := r.head
	next.ByPod, next.Seen = false, current

	changes, err := r.nodes.Diff(ctx, next.Source, r.merged)
	if err != nil {
		return err
	}
	now := time.Now().UnixNano()
	for _, change := range changes {
		if change.New != nil && change.New.ModTime == 0 {
			change.New.ModTime = now
		}
	}
	next.Totals = next.Totals.After(changes)
	if next.Source, err = e.write(next.Source, changes); err != nil {
		return err
	}

	if changes, err = r.nodes.PlanWhole(ctx, next.Supplied, r.supplied.entries()); err != nil {
		return err
	}
	if next.Supplied, err = e.write(next.Supplied, changes); err != nil {
		return err
	}
	return e.finish(next)
}
