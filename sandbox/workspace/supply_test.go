package workspace

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

var project = files{"inputs/project/main.py": "v1", "inputs/project/neighbour.py": "n"}

func TestSupplyingAProjectAgainUndoesNothing(t *testing.T) {
	for _, publishing := range []bool{false, true} {
		t.Run(fmt.Sprint("publishing: ", publishing), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.store.publish = &publishing
			w.python.Commit(project)
			s := w.restore()
			s.remove("inputs/project/neighbour.py")
			for round := range 3 {
				want := files{"inputs/project/main.py": fmt.Sprint("edit ", round)}
				s.write(want)
				s.commit()
				w.python.Commit(project)
				if round == 1 {
					w.python.Commit(project)
					s = w.restore()
				}
				s.pull()
				equal(t, "the pod", s.files(), want)
			}

			w.python.Commit(files{"inputs/project/main.py": "v2", "inputs/project/neighbour.py": "changed"})
			s.pull()
			equal(t, "the pod once the project has changed", withoutSuffixes(s.files()), files{
				"inputs/project/main.py": "edit 2", "inputs/project/main.py.conflict": "v2",
				"inputs/project/neighbour.py": "changed",
			})
			w.python.Commit(nil, "inputs/project/neighbour.py")
			s.pull()
			equal(t, "the number of files after a deletion", len(s.files()), 2)
			equal(t, "the tree", w.python.Stored(), s.files())
		})
	}
}

func TestWithoutPublishingThePythonAPIsLeaseAndManifestAreLeftAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.python.Commit(project)
	s := w.restore()
	w.before("PUT packs", func() { w.python.Commit(files{"inputs/more": "m"}) })
	must(t, s.put("first", "1"))
	w.python.Lease("python")
	must(t, s.put("second", "2"))
	equal(t, "the number of files in the pod and in the manifest", []int{len(s.files()), len(w.python.Files())},
		[]int{5, 3})
}

func TestWhatDoesNotFitInTheManifestIsSavedAndNamed(t *testing.T) {
	t.Parallel()
	w := newWorld(t).publishing()
	w.store.publishLimits = Limits{Files: 5, FileBytes: 10, Bytes: 1000}
	w.python.Commit(project)
	s := w.restore()
	s.write(files{"result": "r", "src/a": "a", "huge": "12345678901", ".git/HEAD": "h", ".git/index": "i"})
	s.commit()
	equal(t, "the tree", w.python.Stored(), s.files())
	equal(t, "the manifest", slices.Sorted(maps.Keys(w.python.Files())),
		[]string{"inputs/project/main.py", "inputs/project/neighbour.py", "result", "src/a"})
	if !strings.Contains(s.state.Unpublished, `lacks 3 of them, such as "huge"`) {
		t.Errorf("the note is %q", s.state.Unpublished)
	}
	w.python.Commit(files{"inputs/more": "m"})
	s.pull()
	equal(t, "the number of files in the pod", len(s.files()), 8)

	s.remove(".git", "huge")
	s.commit()
	equal(t, "the manifest once all fits", w.python.Files(), s.files())
	equal(t, "the note", s.state.Unpublished, "")
}
