package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/workspace/internal/format"
)

// maxLinks is how many links Linux follows in one path.
const maxLinks = 40

// ErrBehind says that the stored files must take in the Python API's manifest before they are read.
var ErrBehind = errors.New("the Python API has supplied files that are not taken in yet")

// Stored is one generation of a task's files as a new pod would get them, dependency folders included.
// It needs no pod. Close must follow.
type Stored struct{ tree *storedTree }

// OpenStored first takes in what the Python API has supplied. That is a commit, so it needs the task's lock.
func (s *Store) OpenStored(ctx context.Context, task Task) (*Stored, error) {
	return s.openStored(ctx, task, (*storedTree).refresh)
}

// PeekStored is OpenStored without the lock. It writes nothing, and returns ErrBehind if it would have to.
func (s *Store) PeekStored(ctx context.Context, task Task) (*Stored, error) {
	return s.openStored(ctx, task, (*storedTree).peek)
}

func (s *Store) openStored(
	ctx context.Context, task Task, read func(*storedTree, context.Context) error,
) (*Stored, error) {
	t, err := s.openTree(task)
	if err != nil {
		return nil, err
	}
	if err := read(t, ctx); err != nil {
		t.close()
		return nil, err
	}
	return &Stored{t}, nil
}

func (t *storedTree) peek(ctx context.Context) error {
	if err := t.readHeadAndPointer(ctx); err != nil {
		return err
	}
	if t.hasNewSupply() {
		return ErrBehind
	}
	return nil
}

// Close gives its memory back.
func (s *Stored) Close() { s.tree.close() }

// lookup returns the entry at a path, or nil. It follows no link.
func (s *Stored) lookup(ctx context.Context, path protocol.Path) (*format.Entry, error) {
	if path == "" {
		return format.ImpliedFolder(""), nil
	}
	t := s.tree
	if entry, err := t.nodes.Lookup(ctx, t.head.Source, path); entry != nil || err != nil {
		return entry, err
	}
	if inside, err := s.hasDependencies(ctx, path.Parent()); !inside {
		return nil, err
	}
	return t.nodes.Lookup(ctx, t.head.Dependencies, path)
}

// hasDependencies reports whether a folder is, or is in, a dependency folder that the source still has.
func (s *Stored) hasDependencies(ctx context.Context, folder protocol.Path) (bool, error) {
	t := s.tree
	for ; folder != "" && !t.head.Dependencies.Empty(); folder = folder.Parent() {
		entry, err := t.nodes.Lookup(ctx, t.head.Source, folder)
		if err != nil {
			return false, err
		}
		if entry != nil && (entry.Dependency || entry.Kind != protocol.Dir) {
			return entry.Dependency, nil
		}
	}
	return false, nil
}

// children lists a folder by name. Where the source and the dependencies both have one, the source counts.
func (s *Stored) children(ctx context.Context, folder protocol.Path) ([]format.Entry, error) {
	t := s.tree
	source, err := t.nodes.Children(ctx, t.head.Source, folder)
	if err != nil {
		return nil, err
	}
	if inside, err := s.hasDependencies(ctx, folder); !inside {
		return source, err
	}
	dependencies, err := t.nodes.Children(ctx, t.head.Dependencies, folder)
	both := slices.Concat(source, dependencies)
	slices.SortStableFunc(both, func(a, b format.Entry) int { return cmp.Compare(a.Path, b.Path) })
	return slices.CompactFunc(both, func(a, b format.Entry) bool { return a.Path == b.Path }), err
}

// resolve follows the links on the way to a path, as a pod would, and with followLast the path itself.
// It returns where that leads, and what is there, if anything.
func (s *Stored) resolve(
	ctx context.Context, path protocol.Path, followLast bool,
) (protocol.Path, *format.Entry, error) {
	var at protocol.Path
	links := 0
	for rest := strings.Split(string(path), "/"); len(rest) > 0; {
		name := rest[0]
		rest = rest[1:]
		if name == ".." {
			if at == "" {
				return "", nil, invalid("path %.200q leads out of the workspace", path)
			}
			at = at.Parent()
			continue
		}
		next, err := joinPath(at, name)
		if err != nil {
			return "", nil, err
		}
		entry, err := s.lookup(ctx, next)
		if err != nil {
			return "", nil, err
		}
		if entry == nil || entry.Kind != protocol.Symlink || len(rest) == 0 && !followLast {
			at = next
			continue
		}

		links++
		if links > maxLinks {
			return "", nil, invalid("path %.200q has too many levels of symbolic links", path)
		}
		target := string(entry.Target)
		if inside, ok := belowWorkspaceDir(target); ok {
			at, target = "", inside
		} else if strings.HasPrefix(target, "/") {
			return "", nil, invalid("path %.200q leads out of the workspace, to %.200q", path, target)
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	entry, err := s.lookup(ctx, at)
	return at, entry, err
}

// find is resolve for a path that must be there.
func (s *Stored) find(ctx context.Context, path protocol.Path, followLast bool) (*format.Entry, error) {
	_, entry, err := s.resolve(ctx, path, followLast)
	if err == nil && entry == nil {
		return nil, marked{fmt.Errorf("path %.200q: no such file or folder is stored", path), ErrNotFound}
	}
	return entry, err
}

// Page selects a part of a listing.
type Page struct {
	// Recursive lists all that is below the folder, each folder just before what is in it.
	Recursive bool
	// After is the last path of the page before.
	After protocol.Path
	Limit int
}

// walk visits a page of what is in a folder, whatever its Limit. It reads no folder that lies before the page.
func (s *Stored) walk(ctx context.Context, folder protocol.Path, page Page, visit func(format.Entry) error) error {
	children, err := s.children(ctx, folder)
	if err != nil {
		return err
	}
	for _, child := range children {
		onPage := format.ComparePaths(child.Path, page.After) > 0
		if onPage {
			if err := visit(child); err != nil {
				return err
			}
		}
		reachesPage := onPage || strings.HasPrefix(string(page.After)+"/", string(child.Path)+"/")
		if page.Recursive && child.Kind == protocol.Dir && reachesPage {
			if err := s.walk(ctx, child.Path, page, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

// List returns a page of what is in a folder, and whether another follows. A file or a link lists itself.
func (s *Stored) List(
	ctx context.Context, path protocol.Path, page Page,
) (entries []protocol.Entry, more bool, err error) {
	top, err := s.find(ctx, path, false)
	if err != nil {
		return nil, false, err
	}
	if top.Kind != protocol.Dir {
		return []protocol.Entry{top.Entry}, false, nil
	}
	err = s.walk(ctx, top.Path, page, func(entry format.Entry) error {
		if len(entries) == page.Limit {
			return fs.SkipAll
		}
		entries = append(entries, entry.Entry)
		return nil
	})
	if errors.Is(err, fs.SkipAll) {
		return entries, true, nil
	}
	return entries, false, err
}

// Open streams a file, and tells its size. Content that was damaged in S3 fails before its last byte.
func (s *Stored) Open(ctx context.Context, path protocol.Path) (io.ReadCloser, int64, error) {
	file, err := s.find(ctx, path, true)
	if err != nil {
		return nil, 0, err
	}
	if file.Kind != protocol.File {
		return nil, 0, invalid("path %.200q is a folder; list it, or download it as an archive", path)
	}
	return s.tree.openFile(ctx, *file), file.Size, nil
}
