package workspace

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/workspace/bucket"
	"github.com/agentarea/pilotlight/sandbox/workspace/internal/format"
)

// publish copies the source into the Python API's manifest, as far as it fits, and says what did not.
func (t *storedTree) publish(ctx context.Context) (leftOut string, err error) {
	err = untilUnchanged(func() error {
		// What was supplied is taken first, since the new manifest would hide it.
		if err := t.refresh(ctx); err != nil || t.inManifest {
			return err
		}
		all, err := t.entriesBelow(ctx, t.head.Source, "")
		if err != nil {
			return err
		}
		fitting := all
		leftOut = ""
		if t.store.publishLimits.checkManifest(all) != nil {
			if fitting, leftOut, err = t.trim(ctx, all); err != nil {
				return err
			}
		}
		return t.replaceManifest(ctx, fitting, t.head.Epoch)
	})
	if err != nil {
		return "", fmt.Errorf("cannot publish in the Python API's manifest, though the files are saved: %w", err)
	}
	return leftOut, nil
}

// commitToManifest is the commit of a tree that is inManifest. The whole source must fit in the manifest.
func (t *storedTree) commitToManifest(ctx context.Context, next format.Head) error {
	all, err := t.entriesBelow(ctx, next.Source, "")
	if err != nil {
		return err
	}
	if err := t.store.publishLimits.checkManifest(all); err != nil {
		return err
	}
	if err := t.replaceManifest(ctx, all, next.Epoch); err != nil {
		return err
	}
	t.head = next
	return nil
}

// trim picks the files to publish of a tree that is too large: what was supplied, then those nearest to the
// top, and git's own last. It leaves a tenth of the limits free, for the Python API to supply more.
func (t *storedTree) trim(ctx context.Context, all []format.Entry) (fitting []format.Entry, leftOut string, err error) {
	supplied := map[protocol.Path]bool{}
	err = t.nodes.Walk(ctx, t.head.Supplied, "", func(entry format.Entry) error {
		supplied[entry.Path] = true
		return nil
	})
	if err != nil {
		return nil, "", err
	}
	var ranks [2*protocol.MaxPathDepth + 1][]*format.Entry
	for i := range all {
		entry, rank := &all[i], 0
		if !supplied[entry.Path] {
			rank = 1 + strings.Count(string(entry.Path), "/")
			if strings.Contains("/"+string(entry.Path), "/.git/") {
				rank += protocol.MaxPathDepth
			}
		}
		if entry.Kind == protocol.File {
			ranks[rank] = append(ranks[rank], entry)
		}
	}
	limits := t.store.publishLimits
	var bytes, text int64
	var omitted int
	var first protocol.Path
	for rank, files := range ranks {
		room := limits
		if rank > 0 {
			room.Files, room.Bytes = room.Files-max(room.Files/10, 1), room.Bytes-room.Bytes/10
		}
		for _, file := range files {
			if file.Size > room.FileBytes || room.CheckTotal(len(fitting)+1, bytes+file.Size) != nil ||
				text+manifestBytesOf(file) > maxManifestBytes {
				omitted, first = omitted+1, cmp.Or(first, file.Path)
				continue
			}
			fitting, bytes, text = append(fitting, *file), bytes+file.Size, text+manifestBytesOf(file)
		}
	}
	if omitted > 0 {
		leftOut = fmt.Sprintf("all files are saved, but the Python API's manifest takes %d files, %d bytes in one and "+
			"%d in all, so it lacks %d of them, such as %.200q",
			limits.Files, limits.FileBytes, limits.Bytes, omitted, first)
	}
	return fitting, leftOut, nil
}

// replaceManifest makes the entries the generation after t.pointer, unless that has just these already.
// Contents are copied first, so that the Python API's lease is held only for a moment.
func (t *storedTree) replaceManifest(ctx context.Context, entries []format.Entry, epoch int64) error {
	last, err := t.follow(ctx, t.pointer)
	if err != nil {
		return err
	}
	files := tree{}
	for _, entry := range entries {
		if !entry.Dependency {
			files[entry.Path] = withoutTime(entry.Entry)
		}
	}
	files.settle()
	if maps.Equal(files, last.tree) && !last.unreadable {
		return nil
	}
	if err := t.export(ctx, slices.Clone(entries), last.objects); err != nil {
		return err
	}

	lease, err := t.store.takeLease(ctx, t.history, epoch)
	if err != nil {
		return err
	}
	defer lease.release(ctx)
	// A manifest that cannot become current must not be written: its higher token would say that it was.
	if current, err := t.current(ctx); err != nil {
		return err
	} else if current.etag != t.pointer.etag {
		return fmt.Errorf("%s: %w", t.folder.URI(pointerKey), bucket.ErrChanged)
	}
	marks := signature{byManager: true, epoch: epoch, published: !t.inManifest}
	next, err := t.writeManifest(ctx, files, last, lease.token, marks)
	if err != nil {
		return err
	}
	if err := lease.confirm(ctx); err != nil {
		return err
	}
	if next.etag, err = t.swap(ctx, pointerKey, t.pointer.etag, next, marks); err != nil {
		return err
	}
	t.pointer = next
	return nil
}
