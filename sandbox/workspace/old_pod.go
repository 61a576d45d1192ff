package workspace

import (
	"context"
	"fmt"
	"io"
	"path"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/workspace/internal/format"
)

// A pod keeps its service through an upgrade. That of the first release knows neither times nor dependency
// folders, so it is asked for everything, and the source is told from the rest here.

func (c *checkout) scanOldPod(ctx context.Context, dependencies bool) (scan, error) {
	pod := c.pod
	pod.Transport = meteredScans{pod.Transport, c.memory}
	request := protocol.ScanRequest{Limits: protocol.Limits{Bytes: c.store.diskBytes}}
	listed, err := pod.Scan(ctx, request)
	if err == nil && listed.Exceeded != "" && !dependencies {
		// It lists only so much. The source comes first.
		request.Exclude = protocol.ExcludeDependencies()
		listed, err = pod.Scan(ctx, request)
	}
	switch {
	case err != nil:
		return scan{}, fmt.Errorf("scan the sandbox: %w", err)
	case listed.Exceeded == protocol.LimitBytes:
		return scan{exceeded: &LimitError{Limit: limitDisk, Max: c.store.diskBytes, Path: string(listed.At)}}, nil
	case listed.Exceeded != "":
		return scan{exceeded: fixedLimit(listed.Exceeded, protocol.MaxEntries, listed.At)}, nil
	}
	base, err := c.base(ctx)
	if err != nil {
		return scan{}, err
	}
	found, err := c.classify(ctx, listed.Entries, base, dependencies)
	if err != nil {
		return scan{}, err
	}
	for _, folder := range listed.Excluded {
		// The source in a folder that was left out counts as unchanged.
		unseen := format.ImpliedFolder(folder)
		unseen.Dependency, found.hasDependencies = true, true
		found.entries = append(found.entries, unseen)
		err := c.nodes.Walk(ctx, base, folder, func(entry format.Entry) error {
			found.entries = append(found.entries, &entry)
			return nil
		})
		if err != nil {
			return scan{}, err
		}
	}
	return found, nil
}

// classify picks from a list of everything, parents first, what protocol.Changes would have.
func (c *checkout) classify(
	ctx context.Context, all []protocol.Entry, base format.Ref, dependencies bool,
) (scan, error) {
	sizes := make(map[string]int64, len(all))
	for _, entry := range all {
		sizes[string(entry.Path)] = entry.Size
	}
	uploaded := map[protocol.Path]bool{c.uploaded: true}
	for parent := range parents(c.uploaded) {
		uploaded[parent] = true
	}
	found, inside := scan{full: true}, map[protocol.Path]bool{}
	for _, entry := range all {
		entry = entry.Canonical()
		source := !inside[entry.Path.Parent()]
		if source && entry.Kind == protocol.Dir {
			exists := func(relative string) bool {
				_, ok := sizes[path.Join(string(entry.Path.Parent()), relative)]
				return ok
			}
			tagged := func() bool {
				return sizes[string(entry.Path)+"/"+protocol.CacheTag] >= int64(len(protocol.CacheSignature))
			}
			entry.Dependency = protocol.IsDependencyFolder(entry.Path, exists, tagged)
		}
		if entry.Kind == protocol.Dir && (entry.Dependency || !source) {
			inside[entry.Path], found.hasDependencies = true, true
		}
		if !source {
			stored, err := c.nodes.Lookup(ctx, base, entry.Path)
			if err != nil {
				return scan{}, err
			}
			source = stored != nil || uploaded[entry.Path]
		}
		if !dependencies && source || dependencies && (!source || inside[entry.Path]) {
			found.entries = append(found.entries, &format.Entry{Entry: entry})
		}
	}
	return found, nil
}

func (c *checkout) writeToOldPod(ctx context.Context, entries []protocol.Entry, contents io.Reader) error {
	open := func(protocol.Entry) (io.ReadCloser, error) { return io.NopCloser(contents), nil }
	return c.pod.Write(ctx, protocol.WriteRequestOf(entries), open)
}
