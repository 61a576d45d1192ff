package tree

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"slices"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// Changes compares the disk with the index, and returns the head and the list of the answer.
// It looks at every name once, and reads only files that may have changed.
func (t *Tree) Changes(ctx context.Context, request protocol.ChangesRequest) (protocol.Changes, []byte, error) {
	t.scanning.Lock()
	defer t.scanning.Unlock()
	known := t.indexOf(request.Dependencies)
	since, incremental := known.timeOf(request.Since)
	sizes := known.sizes()
	known.tick()
	answer := protocol.Changes{ID: known.id(), Full: !incremental}

	s := &search{ctx: ctx, tree: t, known: known, dependencies: request.Dependencies, started: t.now()}
	err := t.at("", reading, func(top folder, _ string) error { return s.children(top, "", false) })
	if stop, ok := errors.AsType[*limitError](err); ok {
		answer.Exceeded, answer.At, request.HashBytes = stop.limit, stop.at, 0
	} else if err != nil {
		return protocol.Changes{}, nil, refusal(".", err)
	}
	if answer.Exceeded == "" {
		known.removeUnseen()
	}
	changed := known.changedSince(since, answer.Full)
	if answer.Exceeded != "" {
		changed = slices.DeleteFunc(changed, func(r *record) bool { return r.seen != known.clock })
	}

	var unhashed []*record
	for _, r := range changed {
		// The next search must read an unsettled file again, and needs a digest to compare it with.
		wanted := request.HashAll || sizes[r.Size] || !r.settled && r.Size <= smallFileBytes
		if r.Kind == protocol.File && r.SHA256 == "" && wanted {
			unhashed = append(unhashed, r)
		}
	}
	if err := t.hashAll(ctx, unhashed, request.HashBytes); err != nil {
		return protocol.Changes{}, nil, err
	}
	// A file that was read again and has the digest that it had is no change.
	for _, file := range s.rechecks {
		if file.now.Entry == file.before.Entry && file.now.SHA256 != "" {
			file.now.changed = file.before.changed
		}
	}

	var list []byte
	for _, r := range changed {
		if answer.Full || r.changed > since {
			list = protocol.AppendEntry(list, r.Entry)
			answer.Count++
		}
	}
	answer.Bytes, answer.HasDependencies = len(list), s.foundDependencies
	return answer, list, nil
}

// hashAll gives files their digests, for as long as the budget of bytes lasts.
func (t *Tree) hashAll(ctx context.Context, records []*record, budget int64) error {
	slices.SortFunc(records, func(a, b *record) int { return cmp.Compare(a.Path, b.Path) })
	files := t.newCursor(reading)
	defer files.close()
	buffer := make([]byte, 64<<10)
	for _, r := range records {
		if r.Size > budget {
			continue
		}
		budget -= r.Size
		if err := files.hash(ctx, r, buffer); err != nil && !gone(err) {
			return refusal(r.Path, err)
		}
	}
	return nil
}

// hash leaves a file without a digest if it has changed since the search.
func (c *cursor) hash(ctx context.Context, r *record, buffer []byte) error {
	file, st, err := c.open(r.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	if stampOf(st) != r.stamp {
		return nil
	}
	const step = 16 << 20 // between looks at the context
	hash := sha256.New()
	for left := r.Size; left > 0; left -= step {
		if err := ctx.Err(); err != nil {
			return err
		}
		if _, err := io.CopyBuffer(hash, io.LimitReader(file, min(left, step)), buffer); err != nil {
			return err
		}
	}
	r.SHA256 = hex.EncodeToString(hash.Sum(nil))
	return nil
}
