package workspace

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/sandbox/workspace/bucket"
	"github.com/agentarea/pilotlight/sandbox/workspace/internal/format"
	"github.com/agentarea/pilotlight/test/s3test"
)

// forgetNodes empties the cache, which would hide a pack that is deleted too early.
func (w *world) forgetNodes() { w.store.blocks.Clear() }

// collect runs a whole Collection, and reports whether it has compacted.
func (w *world) collect(pod State) (bool, error) {
	ctx := w.t.Context()
	c, err := w.store.StartCollection(ctx, w.task)
	if err != nil {
		return false, err
	}
	if err := c.Pin(ctx, pod); err != nil {
		return false, err
	}
	if err := c.Sweep(ctx); err != nil {
		return false, err
	}
	return c.Compact(ctx)
}

// collectAll collects a task without a pod, until nothing is left to do.
func (w *world) collectAll() {
	w.t.Helper()
	for range 4 {
		compacted, err := w.collect(State{})
		must(w.t, err)
		if !compacted {
			w.forgetNodes()
			return
		}
	}
	w.t.Fatal("the compacting does not end")
}

// versions returns the size of every version below a prefix of the task's folder, by its key and id.
func (w *world) versions(prefix string) (sizes map[string]int64, total int64) {
	w.t.Helper()
	folder, err := w.store.Folder(w.task)
	must(w.t, err)
	sizes = map[string]int64{}
	for version, err := range folder.Versions(w.t.Context(), prefix) {
		must(w.t, err)
		sizes[version.Key+" "+version.ID] = version.Size
		total += version.Size
	}
	return sizes, total
}

// expectCompact fails unless the tree takes at most twice its files' bytes, and a little for its nodes.
func (w *world) expectCompact(want files) {
	w.t.Helper()
	equal(w.t, "the stored files", w.storedFiles(), want)
	allowed := int64(2 * minCompactedBytes)
	for _, content := range want {
		allowed += 2 * int64(len(content))
	}
	if sizes, total := w.versions(format.Folder); total > allowed {
		w.t.Fatalf("the tree takes %d bytes, and may take %d: %v", total, allowed, sizes)
	}
}

func filler(mark any, size int) string { return fmt.Sprint(mark) + strings.Repeat(".", size) }

// littered gives a task dead packs, a pack that is mostly dead, and those of a refused upload.
func (w *world) littered() files {
	w.python.Commit(files{"inputs/supplied": "kept"})
	must(w.t, w.unpack("", tarOf(w.t, files{"dead": filler(1, 400<<10), "folder/small": "kept"})))
	must(w.t, w.unpack("", tarOf(w.t, files{"dead": filler(2, 400<<10)})))
	must(w.t, w.removeStored("dead", false, nil))
	folder, err := w.store.Folder(w.task)
	must(w.t, err)
	abandoned := format.Pack{Generation: 5, Nonce: 1}
	_, err = folder.Add(w.t.Context(), abandoned.Key(), bucket.Bytes(make([]byte, 400<<10), ""))
	must(w.t, err)
	return files{"inputs/supplied": "kept", "folder/small": "kept"}
}

func TestCollectingFreesEveryVersionAndOnlyInTheTreesFolder(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	settings := config.Workspace{S3: s3test.VersionedSettings(t), MaxFiles: 100, MaxFileBytes: 1 << 30,
		MaxBytes: 1 << 30}
	settings.Publish = new(true)
	var err error
	w.store, err = Open(t.Context(), settings)
	must(t, err)
	w.python = s3test.NewPython(t, settings.S3, w.task.WorkspaceID, w.task.TaskID)
	want := w.littered()
	w.python.Put(format.Folder+"a later release's", "kept")
	others := func() map[string]int64 {
		all, _ := w.versions("")
		maps.DeleteFunc(all, func(key string, _ int64) bool {
			return strings.HasPrefix(key, format.PacksPrefix) || strings.HasPrefix(key, format.HeadKey)
		})
		return all
	}
	before := others()

	w.collectAll()
	w.expectCompact(want)
	equal(t, "all but the packs and the head", others(), before)
	heads, _ := w.versions(format.HeadKey)
	equal(t, "the head's versions", len(heads), 1)

	settled, _ := w.versions("")
	w.collectAll()
	again, _ := w.versions("")
	equal(t, "what a further collection leaves", again, settled)
}

func TestACollectorThatIsKilledAtAnyCallLosesNothing(t *testing.T) {
	t.Parallel()
	for _, arrives := range []bool{false, true} {
		for last, finished := int64(1), false; !finished; last++ {
			w := newWorld(t)
			want := w.littered()
			var writes atomic.Int64
			w.s3.Intercept(func(answer http.ResponseWriter, r *http.Request, server http.Handler) {
				// Dying at a read leaves S3 as dying at the next write does.
				if r.Method != http.MethodGet && r.Method != http.MethodHead && writes.Add(1) == last && arrives {
					server.ServeHTTP(httptest.NewRecorder(), r) // Its sender has died, and gets no answer.
				} else if writes.Load() < last {
					server.ServeHTTP(answer, r)
					return
				}
				s3test.Refuse(answer)
			})
			_, first := w.collect(State{})
			_, second := w.collect(State{})
			finished = first == nil && second == nil
			if finished && last < 6 {
				t.Fatalf("the collector made only %d writes", last-1)
			}

			w.s3.Intercept(nil)
			w.forgetNodes()
			equal(t, fmt.Sprint("the files after a kill at write ", last), w.storedFiles(), want)
			w.collectAll()
			w.expectCompact(want)
		}
	}
}

func TestACommitThatLostItsLockCannotLandOnCollectedPacks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want := files{"a": "1"}
	must(t, w.unpack("", tarOf(t, want)))
	var overtaken atomic.Bool
	w.s3.Intercept(func(answer http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, format.HeadKey) && !overtaken.Swap(true) {
			if _, err := w.collect(State{}); err != nil {
				t.Error(err)
			}
		}
		server.ServeHTTP(answer, r)
	})
	if err := w.unpack("", tarOf(t, files{"a": "2"})); !errors.Is(err, bucket.ErrChanged) {
		t.Errorf("the overtaken commit: %v", err)
	}
	w.forgetNodes()
	equal(t, "the files", w.storedFiles(), want)
}

// collectorModel runs the steps of collections in a random order with all else that happens to a task.
type collectorModel struct {
	*world
	random *rand.Rand
	// want is what the task has, in its pod or else in S3.
	want files
	pod  *sandbox
	// steps are what is left of each collection under way. Two managers may both think that they lead.
	steps [2][]func() error
}

func (m *collectorModel) advanceCollection() {
	steps := &m.steps[m.random.IntN(len(m.steps))]
	if len(*steps) == 0 {
		ctx := m.t.Context()
		c, err := m.store.StartCollection(ctx, m.task)
		must(m.t, err)
		*steps = []func() error{
			func() error {
				if m.pod == nil {
					return c.Pin(ctx, State{})
				}
				return c.Pin(ctx, m.pod.state)
			},
			func() error { return c.Sweep(ctx) },
			func() error { _, err := c.Compact(ctx); return err },
		}
		return
	}
	err := (*steps)[0]()
	*steps = (*steps)[1:]
	if errors.Is(err, bucket.ErrNotFound) {
		*steps = nil // The other collector has deleted what this one's head needed.
	} else {
		must(m.t, err)
	}
}

func (m *collectorModel) change(step int) {
	contents := files{}
	for range 1 + m.random.IntN(4) {
		name := fmt.Sprintf("%s/%d", []string{"a", "a/b", "c"}[m.random.IntN(3)], m.random.IntN(4))
		contents[name] = filler(step, []int{0, 100, 150 << 10}[m.random.IntN(3)])
	}
	switch action := m.random.IntN(5); {
	case action == 0 && len(m.want) > 0:
		name := slices.Sorted(maps.Keys(m.want))[m.random.IntN(len(m.want))]
		var pod *protocol.Client
		if m.pod != nil {
			pod = &m.pod.pod
		}
		must(m.t, m.removeStored(protocol.Path(name), false, pod))
		delete(m.want, name)
		return
	case action == 1:
		contents = files{fmt.Sprint("inputs/", step): "supplied"}
		m.python.Commit(contents)
	case action == 2 || m.pod == nil:
		must(m.t, m.unpack("", tarOf(m.t, contents)))
	default:
		contents["node_modules/"+fmt.Sprint(m.random.IntN(3))] = filler(step, 100<<10)
		m.pod.pull()
		m.pod.write(contents)
		must(m.t, m.pod.trySave())
	}
	maps.Copy(m.want, contents)
}

func (m *collectorModel) swapPod() {
	if m.pod == nil {
		m.pod = m.restore()
		equal(m.t, "a new pod's files", m.pod.files(), m.want)
		return
	}
	m.pod.pull()
	equal(m.t, "the live pod's files", m.pod.files(), m.want)
	must(m.t, m.pod.trySave())
	m.pod.kill()
	m.pod = nil
}

func TestCollectingBesideCommitsAndRestoresLosesNothingAndFreesTheRest(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &collectorModel{world: newWorld(t), random: rand.New(rand.NewPCG(seed, 0)), want: files{}}
			for step := range 120 {
				m.forgetNodes()
				switch action := m.random.IntN(12); {
				case action == 0:
					m.swapPod()
				case action < 5:
					m.change(step)
				default:
					m.advanceCollection()
				}
			}
			if m.pod != nil {
				m.swapPod()
			}
			m.collectAll()
			m.expectCompact(m.want)
			equal(t, "the last pod's files", m.restore().files(), m.want)
		})
	}
}
