package format

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// stream is one stream in memory.
type stream struct{ data []byte }

func (s *stream) ReadNode(_ context.Context, ref Ref) ([]byte, error) {
	return s.data[ref.Offset : ref.Offset+ref.Size], nil
}

func (*stream) Prefetch(context.Context, []Ref) {}

func (s *stream) write(node []byte) (Location, error) {
	s.data = append(s.data, node...)
	return Location{Generation: 1, Nonce: 7, Offset: int64(len(s.data) - len(node))}, nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func file(path protocol.Path, version int) *Entry {
	return &Entry{
		Entry: protocol.Entry{
			Path: path, Kind: protocol.File, Mode: 0o644, Size: int64(version), ModTime: -int64(version) - 1,
			SHA256: protocol.Digest(fmt.Append(nil, version)),
		},
		Content: Location{Generation: 2, Nonce: 1 << 63, Offset: int64(version)},
	}
}

// model is the same tree as a map.
type model map[protocol.Path]protocol.Entry

func (m model) put(entry protocol.Entry) {
	if entry.Kind != protocol.Dir && m[entry.Path].Kind == protocol.Dir {
		maps.DeleteFunc(m, func(path protocol.Path, _ protocol.Entry) bool {
			return isBelow(string(path), string(entry.Path))
		})
	}
	if entry.Kind == protocol.Removed {
		delete(m, entry.Path)
		return
	}
	m[entry.Path] = entry
	for path := entry.Path.Parent(); path != ""; path = path.Parent() {
		if m[path].Kind != protocol.Dir {
			m[path] = ImpliedFolder(path).Entry
		}
	}
}

// randomEntries are all at one depth, so that none is in another. Some folders grow large enough to split twice.
func randomEntries(random *rand.Rand) (entries []*Entry) {
	names := []string{"a", "a.b", "a-", "\xff"}
	var prefix string
	for range random.IntN(3) {
		prefix += names[random.IntN(len(names))] + "/"
	}
	for _, i := range random.Perm(800)[:[]int{1, 5, 100, 800}[random.IntN(4)]] {
		path := protocol.Path(fmt.Sprint(prefix, i))
		if i < len(names) {
			path = protocol.Path(prefix + names[i])
		}
		entry := file(path, random.IntN(3))
		switch random.IntN(8) {
		case 0, 1:
			entry = &Entry{Entry: protocol.Entry{Path: path}}
		case 2:
			entry = &Entry{Entry: protocol.Entry{Path: path, Kind: protocol.Dir, Mode: 0o700, ModTime: 5,
				Dependency: i%2 == 0}}
		case 3:
			entry = &Entry{Entry: protocol.Entry{Path: path, Kind: protocol.Symlink, Target: "../x", ModTime: 6}}
		}
		entries = append(entries, entry)
	}
	return entries
}

func TestRandomChangesGiveTheTreeThatAMapWould(t *testing.T) {
	ctx := t.Context()
	for seed := range uint64(10) {
		random, s, want := rand.New(rand.NewPCG(seed, 0)), &stream{}, model{}
		var root Ref
		var totals Totals
		for step := range 20 {
			r, entries := NewReader(s), randomEntries(random)
			for _, entry := range entries {
				want.put(entry.Entry)
			}
			changes := must(r.Plan(ctx, root, entries))
			next := must(r.Apply(ctx, root, changes, s.write))
			totals = totals.After(changes)

			var walked []*Entry
			got := model{}
			err := r.Walk(ctx, next, "", func(entry Entry) error {
				walked, got[entry.Path] = append(walked, &entry), entry.Entry
				if found := must(r.Lookup(ctx, next, entry.Path)); found == nil || found.Entry != entry.Entry {
					return fmt.Errorf("looking up %q gave %v", entry.Path, found)
				}
				return nil
			})
			samePath := func(a, b Change) bool { return a.Path() == b.Path() }
			switch {
			case err != nil || !maps.Equal(got, want):
				t.Fatalf("seed %d, step %d: the tree has %d names, want %d: %v", seed, step, len(got), len(want), err)
			case !slices.IsSortedFunc(walked, func(a, b *Entry) int { return ComparePaths(a.Path, b.Path) }):
				t.Fatalf("seed %d, step %d: the walk is out of order", seed, step)
			case totals != Totals{}.After(must(r.Diff(ctx, Ref{}, next))):
				t.Fatalf("seed %d, step %d: the totals have drifted to %+v", seed, step, totals)
			case !slices.EqualFunc(changes, must(r.Diff(ctx, root, next)), samePath):
				t.Fatalf("seed %d, step %d: the difference is not the plan", seed, step)
			case !slices.EqualFunc(changes, must(r.PlanWhole(ctx, root, walked)), samePath):
				t.Fatalf("seed %d, step %d: planning the whole tree gives other changes", seed, step)
			}
			root = next
		}
	}
}

func TestOneChangeInAHugeFolderWritesLittle(t *testing.T) {
	ctx, s := t.Context(), &stream{}
	r := NewReader(s)
	var entries []*Entry
	for i := range 50_000 {
		entries = append(entries, file(protocol.Path(fmt.Sprint("flat/", i)), 1))
	}
	root := must(r.Apply(ctx, Ref{}, must(r.Plan(ctx, Ref{}, entries)), s.write))
	before := len(s.data)
	must(r.Apply(ctx, root, must(r.Plan(ctx, root, []*Entry{file("flat/7", 2)})), s.write))
	if written := len(s.data) - before; written == 0 || written > 8<<10 {
		t.Errorf("it wrote %d bytes", written)
	}
}

func TestADamagedNodeIsRefused(t *testing.T) {
	ctx, s := t.Context(), &stream{}
	r := NewReader(s)
	root := must(r.Apply(ctx, Ref{}, []Change{{New: file("a", 1)}}, s.write))
	s.data[2] = 'b'
	if _, err := NewReader(s).Lookup(ctx, root, "b"); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAPacksOwnKeyNamesIt(t *testing.T) {
	pack := Pack{Generation: 12, Nonce: 1<<63 + 1, Number: 3}
	if got, ok := ParsePackKey(pack.Key()); !ok || got != pack {
		t.Errorf("%s gave %+v", pack.Key(), got)
	}
	for _, key := range []string{HeadKey, pack.Key() + ".bak", "tree/packs/12-1/3", "objects/" + pack.Key()} {
		if _, ok := ParsePackKey(key); ok {
			t.Errorf("%s was taken for a pack", key)
		}
	}
}

func FuzzParseNode(f *testing.F) {
	ref := Ref{Location: Location{Generation: 3, Nonce: 4, Offset: 5}, Size: 6, Digest: [32]byte{7}}
	f.Add(node{parts: []Ref{ref, {}, ref, {}, {}, {}, {}, ref}}.encode())
	f.Add(node{entries: []Entry{
		*file("a", 9),
		{Entry: protocol.Entry{Path: "b", Kind: protocol.Dir, Dependency: true}, children: &ref},
		{Entry: protocol.Entry{Path: "c", Kind: protocol.Symlink, Target: "/"}},
	}}.encode())
	f.Add(node{entries: []Entry{*file("..", 1)}}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		parsed, err := parseNode(data)
		if err != nil {
			return
		}
		for _, entry := range parsed.entries {
			if entry.Check() != nil || entry.Path.Parent() != "" || parsed.find(entry.Path) == nil {
				t.Fatalf("accepted %+v", entry)
			}
		}
		if again, err := parseNode(parsed.encode()); err != nil || !reflect.DeepEqual(again, parsed) {
			t.Fatalf("%+v came back as %+v: %v", parsed, again, err)
		}
	})
}

func FuzzParseHead(f *testing.F) {
	ref := Ref{Location: Location{Generation: 3, Nonce: 1 << 63, Offset: 5}, Size: 6, Digest: [32]byte{7}}
	valid := must(json.Marshal(Head{Version: Version, Generation: 3, Source: ref,
		Seen: Manifest{2, protocol.EmptyDigest}}))
	if head := must(ParseHead(valid)); head.Source != ref {
		f.Fatalf("the source came back as %v", head.Source)
	}
	f.Add(valid)
	f.Add([]byte(`{"version":2,"generation":1,"source":"1-0:-1+1:00"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		head, err := ParseHead(data)
		if err != nil {
			return
		}
		again, err := ParseHead(must(json.Marshal(head)))
		again.Time = head.Time
		if err != nil || again != head || head.Version != Version {
			t.Fatalf("%+v came back as %+v: %v", head, again, err)
		}
	})
}
