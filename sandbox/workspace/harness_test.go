package workspace

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/agentarea/pilotlight/activation/activationtest"
	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/s3test"
)

var must = ensure.NoError

func TestMain(m *testing.M) { s3test.Main(m) }

type files = map[string]string

// world is one task, with a real S3 server behind a proxy. The Python API goes past the proxy.
type world struct {
	t      testing.TB
	task   Task
	store  *Store
	s3     *s3test.Proxy
	python *s3test.Python
	// upgrading says that a manager of the first release is alive.
	upgrading atomic.Bool
}

func newWorld(t testing.TB) *world {
	w := &world{t: t, task: Task{WorkspaceID: "ws", TaskID: "task"}}
	settings := config.Workspace{S3: s3test.Settings(t), MaxFiles: 10_000, MaxFileBytes: 256 << 20, MaxBytes: 2 << 30}
	w.python = s3test.NewPython(t, settings.S3, w.task.WorkspaceID, w.task.TaskID)
	w.s3 = s3test.NewProxy(t, &settings.S3)
	var err error
	w.store, err = Open(t.Context(), settings)
	must(t, err)
	must(t, w.store.bucket.Verify(t.Context()))
	w.store.leaseWait = 300 * time.Millisecond
	w.store.Configure(Installation{Upgraded: func() bool { return !w.upgrading.Load() }})
	return w
}

// publishing turns publishing on.
func (w *world) publishing() *world {
	w.store.publish = new(true)
	return w
}

// sandbox is a real activation service, and the State that its manager would keep.
type sandbox struct {
	*world
	dir   string
	kill  func()
	pod   protocol.Client
	state State
	gaps  Gaps
}

func (w *world) emptySandbox() *sandbox {
	// With only a shell to describe, it starts at once.
	bin := w.t.TempDir()
	must(w.t, os.Symlink("/bin/bash", bin+"/bash"))
	pod, client := activationtest.Assigned(w.t, w.task, "PATH="+bin)
	return &sandbox{world: w, dir: pod.Workspace, kill: pod.Kill, pod: client}
}

func (w *world) restore() *sandbox {
	w.t.Helper()
	return w.emptySandbox().fill()
}

func (s *sandbox) fill() *sandbox {
	s.t.Helper()
	var err error
	s.state, s.gaps, err = s.store.RestoreAndReport(s.t.Context(), s.pod)
	must(s.t, err)
	return s
}

func (s *sandbox) trySave() (err error) {
	s.state, err = s.store.Save(s.t.Context(), s.pod, s.state)
	return err
}

// times returns when each name was last modified.
func (s *sandbox) times() map[string]int64 {
	times := map[string]int64{}
	s.walk(func(name string, _ fs.FileMode, _ string) {
		info, err := os.Lstat(s.path(name))
		must(s.t, err)
		times[name] = info.ModTime().UnixNano()
	})
	return times
}

// edit commits without a pod. Empty content removes a path.
func (w *world) edit(contents files) {
	w.t.Helper()
	t, err := w.store.openTree(w.task)
	must(w.t, err)
	defer t.close()
	must(w.t, t.refresh(w.t.Context()))
	e := t.newEdit(w.t.Context())
	defer e.close()
	for name, content := range contents {
		file := protocol.Entry{Path: protocol.Path(name), Kind: protocol.File, Mode: 0o644, Size: int64(len(content))}
		if content == "" {
			must(w.t, e.remove(file.Path))
		} else {
			must(w.t, e.put(file, strings.NewReader(content)))
		}
	}
	must(w.t, e.commit())
}

// writes returns the calls that have written to S3 since Calls was last asked.
func (w *world) writes() (writes []string) {
	for _, call := range w.s3.Calls() {
		if strings.HasPrefix(call, "PUT") {
			writes = append(writes, call)
		}
	}
	return writes
}

func (s *sandbox) tryCommit() (err error) {
	s.state, err = s.store.Commit(s.t.Context(), s.pod, s.state)
	return err
}

func (s *sandbox) commit() {
	s.t.Helper()
	must(s.t, s.tryCommit())
}

func (s *sandbox) pull() {
	s.t.Helper()
	var err error
	s.state, err = s.store.Pull(s.t.Context(), s.pod, s.state)
	must(s.t, err)
}

func (s *sandbox) put(path, content string) (err error) {
	s.state, err = s.store.PutFile(s.t.Context(), s.pod, s.state, Upload{
		Path: path, Mode: 0o600, Size: int64(len(content)), SHA256: s3test.Digest(content), Body: strings.NewReader(content),
	})
	return err
}

// write changes the pod's disk, as a command would.
func (s *sandbox) write(contents files) {
	s.t.Helper()
	for name, content := range contents {
		must(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
		must(s.t, os.WriteFile(s.path(name), []byte(content), 0o644))
	}
}

func (s *sandbox) remove(names ...string) {
	s.t.Helper()
	for _, name := range names {
		must(s.t, os.RemoveAll(s.path(name)))
	}
}

func (s *sandbox) path(name string) string { return s.dir + "/" + name }

func (s *sandbox) walk(visit func(name string, mode fs.FileMode, content string)) {
	s.t.Helper()
	must(s.t, filepath.Walk(s.dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == s.dir {
			return err
		}
		var content string
		if info.Mode().IsRegular() {
			var data []byte
			data, err = os.ReadFile(path)
			content = string(data)
		} else if !info.IsDir() {
			content, err = os.Readlink(path)
		}
		visit(path[len(s.dir)+1:], info.Mode(), content)
		return err
	}))
}

// files returns the content of the regular files on the pod's disk.
func (s *sandbox) files() files {
	found := files{}
	s.walk(func(name string, mode fs.FileMode, content string) {
		if mode.IsRegular() {
			found[name] = content
		}
	})
	return found
}

// disk describes all that a restore must bring back.
func (s *sandbox) disk() files {
	found := files{}
	s.walk(func(name string, mode fs.FileMode, content string) {
		found[name] = fmt.Sprint(mode, " ", s3test.Digest(content)[:12])
	})
	return found
}

// large returns content that is published as a stream.
func large() string { return rand.Text() + strings.Repeat("x", smallBytes) }

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%.3000s", what, diff)
	}
}
