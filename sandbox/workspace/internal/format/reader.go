package format

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// maxParsed bounds the nodes that a Reader keeps.
const maxParsed = 1024

var errTooDeep = errors.New("the tree is malformed: its nodes are nested too deeply")

// Source has the bytes of nodes.
type Source interface {
	ReadNode(ctx context.Context, ref Ref) ([]byte, error)
	// Prefetch says that these nodes are about to be read.
	Prefetch(ctx context.Context, refs []Ref)
}

// Reader reads trees, and checks each node against its digest. It is not safe for concurrent use.
type Reader struct {
	source Source
	parsed map[Ref]node
}

// NewReader returns a Reader that gets its nodes from source.
func NewReader(source Source) *Reader { return &Reader{source: source, parsed: map[Ref]node{}} }

func (r *Reader) node(ctx context.Context, ref Ref) (node, error) {
	if n, ok := r.parsed[ref]; ok || ref.Empty() {
		return n, nil
	}
	data, err := r.source.ReadNode(ctx, ref)
	if err != nil {
		return node{}, err
	}
	if sha256.Sum256(data) != ref.Digest {
		return node{}, fmt.Errorf("the node %s is damaged: it does not have its digest", ref)
	}
	n, err := parseNode(data)
	if err != nil {
		return node{}, fmt.Errorf("the node %s is malformed: %w", ref, err)
	}
	if len(r.parsed) == maxParsed {
		clear(r.parsed)
	}
	r.parsed[ref] = n
	return n, nil
}

// Lookup returns the entry at a path, or nil. It follows no symlink.
func (r *Reader) Lookup(ctx context.Context, root Ref, path protocol.Path) (*Entry, error) {
	var found *Entry
	for name := range strings.SplitSeq(string(path), "/") {
		var err error
		if found, err = r.child(ctx, root, protocol.Path(name)); found == nil {
			return nil, err
		}
		root = found.folder()
	}
	return found.at(path), nil
}

func (r *Reader) child(ctx context.Context, folder Ref, name protocol.Path) (*Entry, error) {
	for splits := range maxSplits + 1 {
		n, err := r.node(ctx, folder)
		if err != nil {
			return nil, err
		}
		if n.parts == nil {
			return n.find(name), nil
		}
		folder = n.parts[partOf(name, splits)]
	}
	return nil, errTooDeep
}

func (n node) find(name protocol.Path) *Entry {
	at, ok := slices.BinarySearchFunc(n.entries, name, func(e Entry, name protocol.Path) int {
		return cmp.Compare(e.Path, name)
	})
	if !ok {
		return nil
	}
	return &n.entries[at]
}

// Walk visits all that is below a folder, which is "" for the top, in the order of ComparePaths.
// Below anything but a folder there is nothing.
func (r *Reader) Walk(ctx context.Context, root Ref, folder protocol.Path, visit func(Entry) error) error {
	ref, prefix, err := r.enter(ctx, root, folder)
	if err != nil {
		return err
	}
	return r.diff(ctx, Ref{}, ref, prefix, func(change Change) error { return visit(*change.New) })
}

// enter returns a folder's node, and what the paths in it start with.
func (r *Reader) enter(ctx context.Context, root Ref, folder protocol.Path) (_ Ref, prefix protocol.Path, _ error) {
	if folder == "" {
		return root, "", nil
	}
	entry, err := r.Lookup(ctx, root, folder)
	return entry.folder(), folder + "/", err
}

// at returns a copy of the entry, which may be nil, with another path.
func (e *Entry) at(path protocol.Path) *Entry {
	if e == nil {
		return nil
	}
	moved := *e
	moved.Path = path
	return &moved
}

// each visits a folder's own entries in no order, and its nodes too unless visitNode is nil.
func (r *Reader) each(ctx context.Context, folder Ref, splits int, visitNode func(Ref), visit func(*Entry)) error {
	if splits > maxSplits {
		return errTooDeep
	}
	n, err := r.node(ctx, folder)
	if err != nil {
		return err
	}
	if visitNode != nil {
		visitNode(folder)
	}
	for i := range n.entries {
		visit(&n.entries[i])
	}
	r.source.Prefetch(ctx, n.parts)
	for _, part := range n.parts {
		if err := r.each(ctx, part, splits+1, visitNode, visit); err != nil {
			return err
		}
	}
	return nil
}

// Reachable returns the packs that the trees need, and how many bytes of each.
// What two files share is counted for both.
func (r *Reader) Reachable(ctx context.Context, roots ...Ref) (map[Pack]int64, error) {
	live := map[Pack]int64{}
	count := func(l Location, size int64) {
		if l.Generation > 0 {
			for piece := range l.Pieces(size, PackBytes) {
				live[piece.Pack] += piece.End - piece.Start
			}
		}
	}
	visited := map[Ref]bool{}
	for level := roots; len(level) > 0; {
		r.source.Prefetch(ctx, level)
		var below []Ref
		for _, folder := range level {
			if visited[folder] {
				continue
			}
			visited[folder] = true
			err := r.each(ctx, folder, 0, func(ref Ref) { count(ref.Location, ref.Size) }, func(e *Entry) {
				count(e.Content, e.Size)
				if e.children != nil {
					below = append(below, *e.children)
				}
			})
			if err != nil {
				return nil, err
			}
		}
		level = below
	}
	return live, nil
}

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
