package tree

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/activation/protocol"
)

const (
	// maxTextBytes bounds the paths and link targets of one walk together, and so its memory.
	maxTextBytes = 8 << 20
	// maxListingBytes does so for a listing, whose answer has nothing but paths.
	maxListingBytes = 24 << 20
)

// item is an entry with what tells whether its content has changed.
type item struct {
	protocol.Entry
	stamp   stamp
	settled bool // any later write changes the stamp
}

// limitError stops a walk.
type limitError struct {
	limit protocol.Limit
	at    protocol.Path
}

func (e *limitError) Error() string { return "past the limit on " + string(e.limit) }

// walker lists names without reading content.
type walker struct {
	ctx           context.Context
	exclude       protocol.Exclude
	limits        protocol.Limits
	maxText       int
	stagingPrefix string

	items    []item
	excluded []protocol.Path

	names, files, text int
	bytes              int64
}

// walk lists start and what is below it, sorted. After a limitError it has what came before.
func (t *Tree) walk(
	ctx context.Context, start protocol.Path, exclude protocol.Exclude, limits protocol.Limits,
) (*walker, error) {
	w := &walker{ctx: ctx, exclude: exclude, limits: limits, maxText: maxTextBytes, stagingPrefix: t.stagingPrefix}
	if exclude.DependencyFolders {
		w.limits.Entries, w.maxText = protocol.MaxNames, maxListingBytes
	} else if limits.Entries <= 0 || limits.Entries > protocol.MaxEntries {
		w.limits.Entries = protocol.MaxEntries
	}
	err := t.at(start, reading, func(parent folder, name string) error {
		if start == "" {
			return w.children(parent, "")
		}
		return w.visit(parent, name, start, true)
	})
	slices.SortFunc(w.items, func(a, b item) int { return strings.Compare(string(a.Path), string(b.Path)) })
	slices.Sort(w.excluded)
	return w, err
}

func (w *walker) children(parent folder, prefix protocol.Path) error {
	if err := w.ctx.Err(); err != nil {
		return err
	}
	return parent.each(func(name string) error {
		if strings.HasPrefix(name, w.stagingPrefix) {
			return nil
		}
		if err := w.visit(parent, name, prefix+protocol.Path(name), false); !gone(err) {
			return err
		}
		return nil
	})
}

// visit lists one name. A folder that was asked for by name is not excluded for its name or marker.
func (w *walker) visit(parent folder, name string, path protocol.Path, asked bool) error {
	w.names++
	w.text += len(path)
	switch {
	case w.names > w.limits.Entries:
		return &limitError{protocol.LimitEntries, path}
	case w.text > w.maxText || tooLong(path):
		return &limitError{protocol.LimitPath, path}
	case slices.Contains(w.exclude.Paths, path):
		w.excluded = append(w.excluded, path)
		return nil
	}
	st, err := parent.stat(name)
	if err != nil {
		return err
	}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return w.file(path, st)
	case unix.S_IFDIR:
		return w.folder(parent, name, protocol.Entry{Path: path, Kind: protocol.Dir, Mode: permissions(st)}, asked)
	case unix.S_IFLNK:
		target, err := parent.readlink(name)
		if errors.Is(err, unix.EINVAL) {
			return unix.ENOENT // no longer a link
		}
		if err != nil {
			return err
		}
		w.text += len(target)
		link := protocol.Entry{Path: path, Kind: protocol.Symlink, Target: protocol.Path(target)}
		w.items = append(w.items, item{Entry: link})
	}
	return nil
}

func tooLong(path protocol.Path) bool {
	return len(path) > protocol.MaxPathBytes || strings.Count(string(path), "/") >= protocol.MaxPathDepth
}

func (w *walker) file(path protocol.Path, st unix.Stat_t) error {
	w.files++
	w.bytes += st.Size
	switch {
	case w.limits.Files > 0 && w.files > w.limits.Files:
		return &limitError{protocol.LimitFiles, path}
	case w.limits.FileBytes > 0 && st.Size > w.limits.FileBytes:
		return &limitError{protocol.LimitFileBytes, path}
	case w.limits.Bytes > 0 && w.bytes > w.limits.Bytes:
		return &limitError{protocol.LimitBytes, path}
	}
	file := protocol.Entry{Path: path, Kind: protocol.File, Mode: permissions(st), Size: st.Size}
	w.items = append(w.items, item{Entry: file, stamp: stampOf(st)})
	return nil
}

func (w *walker) folder(parent folder, name string, entry protocol.Entry, asked bool) error {
	child, err := parent.enter(name, toRead)
	if err != nil {
		return err
	}
	defer child.close()
	holds := func(marker string) bool {
		_, err := child.stat(marker)
		return err == nil
	}
	excluded := slices.Contains(w.exclude.Names, name) || slices.ContainsFunc(w.exclude.Markers, holds)
	if w.exclude.DependencyFolders {
		excluded = isDependencyFolder(parent, child, entry.Path)
	}
	if excluded && !asked {
		w.excluded = append(w.excluded, entry.Path)
		return nil
	}
	w.items = append(w.items, item{Entry: entry})
	return w.children(child, entry.Path+"/")
}

// List names the regular files at or below a prefix, following no link.
func (t *Tree) List(ctx context.Context, request protocol.ListRequest) (protocol.Listing, error) {
	if err := request.Prefix.Check(); err != nil && request.Prefix != "" {
		return protocol.Listing{}, err
	}
	if err := request.Exclude.Check(); err != nil {
		return protocol.Listing{}, err
	}
	w, err := t.walk(ctx, request.Prefix, request.Exclude, protocol.Limits{})
	_, truncated := errors.AsType[*limitError](err)
	if err != nil && !truncated && !gone(err) {
		return protocol.Listing{}, refusal(request.Prefix, err)
	}
	listing := protocol.Listing{Paths: []protocol.Path{}, Truncated: truncated}
	for _, found := range w.items {
		if found.Kind == protocol.File {
			listing.Paths = append(listing.Paths, found.Path)
		}
	}
	return listing, nil
}
