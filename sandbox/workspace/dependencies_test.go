package workspace

import (
	"maps"
	"testing"

	"github.com/agentarea/pilotlight/activation/protocol"
)

var (
	projectSource = files{
		"app/index.js": "code", "p/main.py": "beside a venv", "p/pyvenv.cfg": "c",
		"p/CACHEDIR.TAG": protocol.CacheSignature,
		"lib/util.py":    "no venv is here", "notes/CACHEDIR.TAG": "not real",
		".git/refs/heads/node_modules/fix": "a branch",
	}
	projectDependencies = files{
		"app/node_modules/a/a.js": "a", "__pycache__/m.pyc": "b", "p/lib/m.py": "d", "p/bin/pip": "e",
		"target/CACHEDIR.TAG": protocol.CacheSignature + "\n", "target/debug/app": large(),
	}
)

// eachService runs a test with this release's service in the pod, and with the first release's.
func eachService(t *testing.T, test func(t *testing.T, w *world, s *sandbox)) {
	for name, old := range map[string]bool{"new pod": false, "old pod": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			s := w.emptySandbox()
			if old {
				s.pod.Transport = firstReleasePod{s.pod.Transport}
			}
			test(t, w, s.fill())
		})
	}
}

func TestDependencyFoldersAreSavedAtReleaseAndNotCounted(t *testing.T) {
	eachService(t, func(t *testing.T, w *world, s *sandbox) {
		w.store.limits = Limits{Files: len(projectSource), FileBytes: 100, Bytes: 200}
		s.write(projectSource)
		s.write(projectDependencies)
		s.commit()
		equal(t, "the source", w.python.Stored(), projectSource)

		crashed := w.restore()
		equal(t, "the files after a crash", crashed.files(), projectSource)
		missing := []string{"__pycache__", "app/node_modules", "p/bin", "p/lib", "target"}
		equal(t, "the gaps after a crash", crashed.gaps, Gaps{Missing: missing})

		must(t, s.trySave())
		w.s3.Calls()
		must(t, s.trySave())
		equal(t, "the writes of a second save", w.writes(), nil)
		next := w.restore()
		equal(t, "the new pod's disk", next.disk(), s.disk())
		equal(t, "its gaps", next.gaps, Gaps{})

		before := w.storedBytes()
		next.commit()
		equal(t, "the gaps once a command has run", len(w.restore().gaps.Outdated), len(missing))
		must(t, next.trySave())
		if grown := w.storedBytes() - before; grown > 8<<10 {
			t.Errorf("saving them again stored %d bytes", grown)
		}
		equal(t, "the gaps after that pod was saved", w.restore().gaps, Gaps{})
	})
}

func TestADependencyFolderThatWasRemovedOrLostIsNotHeardOfAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.restore()
	s.write(files{"a/node_modules/m.js": "a", "b/node_modules/m.js": "b"})
	must(t, s.trySave())
	s.remove("a")
	s.write(files{"c/node_modules/m.js": "c"})
	s.commit()

	s = w.restore()
	equal(t, "the files", s.files(), files{"b/node_modules/m.js": "b"})
	equal(t, "the gaps", s.gaps.String(),
		`these dependency folders are missing: "c/node_modules"; these may be out of date: "b/node_modules"`)
	must(t, s.trySave())
	equal(t, "the next pod's gaps", w.restore().gaps, Gaps{})
}

func TestAnUploadedFileIsSourceWhereverItLies(t *testing.T) {
	eachService(t, func(t *testing.T, w *world, s *sandbox) {
		must(t, s.put("up/.cache/deep/conf.js", "uploaded"))
		w.python.Commit(files{"inputs/node_modules/patch.js": "supplied"})
		s.pull()
		want := files{"up/.cache/deep/conf.js": "edited", "inputs/node_modules/patch.js": "edited too"}
		s.write(want)
		s.write(files{"up/.cache/deep/made": "by a tool"})
		s.commit()
		equal(t, "the source", w.python.Stored(), want)

		must(t, s.trySave())
		s = w.restore()
		want["up/.cache/deep/conf.js"] = "edited in the next pod"
		s.write(files{"up/.cache/deep/conf.js": want["up/.cache/deep/conf.js"]})
		s.remove("inputs/node_modules/patch.js")
		delete(want, "inputs/node_modules/patch.js")
		s.commit()
		equal(t, "the source", w.python.Stored(), want)
		maps.Copy(want, files{"up/.cache/deep/made": "by a tool"})
		equal(t, "the files after a crash", w.restore().files(), want)
	})
}

func TestSourceStaysSourceWhenItsFolderBecomesAToolsToo(t *testing.T) {
	eachService(t, func(t *testing.T, w *world, s *sandbox) {
		s.write(files{"bin/run.sh": "mine"})
		s.commit()
		s.write(files{"pyvenv.cfg": "", "bin/pip": "the tool's", "bin/run.sh": "edited"})
		s.commit()
		equal(t, "the source", w.python.Stored(), files{"pyvenv.cfg": "", "bin/run.sh": "edited"})
	})
}
