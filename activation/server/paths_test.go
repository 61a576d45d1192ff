package server_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/agentarea/pilotlight/activation/activationtest"
	"github.com/agentarea/pilotlight/activation/protocol"
)

func (b box) writePath(path protocol.Path, content string) error {
	_, err := b.WritePath(b.t.Context(), path, strings.NewReader(content))
	return err
}

func (b box) readPath(path protocol.Path) (string, error) {
	_, stream, err := b.ReadPath(b.t.Context(), protocol.ReadPathRequest{Path: path})
	if err != nil {
		return "", err
	}
	defer stream.Close()
	content, err := io.ReadAll(stream)
	return string(content), err
}

// listPath returns the names in a listing, relative to the user's home.
func (b box) listPath(path protocol.Path, depth int) string {
	var names []string
	for _, info := range ok(b.ListPath(b.t.Context(), path, depth)) {
		names = append(names, strings.TrimPrefix(string(info.Path), b.pod.UserHome+"/"))
	}
	return strings.Join(names, " ")
}

func TestWritePathActsAsAShellWould(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.run(`echo old >script; chmod 750 script; ln -s script link; ln -s made/later dangling; ln -s loop loop
		echo old >readonly; chmod 444 readonly; mkdir -p closed a/b; echo old >closed/open; chmod 555 closed
		ln -s a/b deep`)
	outside := protocol.Path(filepath.Join(b.pod.Workspace, "../tmp/outside"))
	for _, path := range []protocol.Path{
		"new/folder/file", "link", "dangling", "closed/open", "deep/../beside", outside,
	} {
		expectCode(t, string(path), b.writePath(path, "new"), "")
		if got := ok(b.readPath(path)); got != "new" {
			t.Errorf("%s holds %q", path, got)
		}
	}
	b.expect(`stat -c %a script new/folder new/folder/file | xargs`, "750 755 644")
	b.expect(`cat script made/later a/beside ../tmp/outside; readlink link`, "newnewnewnewscript")

	for _, path := range []protocol.Path{
		"readonly", "closed/other", "new", "", "slash/", "script/below", "loop", "nul\x00",
		protocol.Path(strings.Repeat("n", 256)), protocol.Path(strings.Repeat("d/", 256) + "f"),
	} {
		expectCode(t, string(path), b.writePath(path, "new"), protocol.Invalid)
	}
	b.expect(`cat readonly`, "old")
}

func TestAnUnfinishedWriteIsNeverSeenOrSaved(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.run(`mkdir folder; printf old >folder/file`)
	source, feed := io.Pipe()
	failed := make(chan error)
	go func() {
		_, err := b.WritePath(t.Context(), "folder/file", source)
		failed <- err
	}()
	ok(feed.Write(make([]byte, 1<<20)))
	b.run(`until [ -s folder/.incoming-* ]; do sleep 0.01; done`)

	saved := func() (paths []string) {
		changes := ok(b.Changes(t.Context(), protocol.ChangesRequest{}, func(int, int) error { return nil }))
		for _, entry := range append(changes.Entries, b.scan(protocol.ScanRequest{}).Entries...) {
			paths = append(paths, string(entry.Path))
		}
		slices.Sort(paths)
		return paths
	}
	if got := saved(); !slices.Equal(got, []string{"folder", "folder", "folder/file", "folder/file"}) {
		t.Errorf("the two kinds of scan saw %q", got)
	}
	if got := b.listPath("folder", 1); got != "folder/file" {
		t.Errorf("listed %q", got)
	}

	broken := errors.New("broken")
	_ = feed.CloseWithError(broken)
	if err := <-failed; !errors.Is(err, broken) {
		t.Errorf("got %v, want the content's error", err)
	}
	b.expect(`while [ -e folder/.incoming-* ]; do sleep 0.01; done; cat folder/file`, "old")

	ok(b.WritePath(t.Context(), "folder/whole", iotest.OneByteReader(strings.NewReader("whole"))))
	if got := saved(); len(got) != 6 || got[4] != "folder/whole" {
		t.Errorf("the two kinds of scan saw %q", got)
	}
}

// newBoxWithTwoMounts has the workspace mounted again as the user's home, as a pod does.
func newBoxWithTwoMounts(t *testing.T) box {
	const script = `cd "$0" && rm home/user && mkdir home/user && mount --bind workspace home/user &&
		exec unshare --map-user 65532 --map-group 65532 "$@"`
	root := activationtest.Volumes(t)
	unshare := []string{"--map-root-user", "sh", "-c", script, root}
	pod := activationtest.StartUnder(t, unshare, root, activationtest.NewSigner(t), "pod-uid")
	b := box{pod.Client(task), t, pod}
	ok(b.Activate(t.Context(), nil))
	expectCode(t, "assigning", b.Assign(t.Context()), "")
	return b
}

// Between two mounts the kernel refuses a rename, even of a name to itself.
func TestAMoveBetweenTheWorkspacesTwoMountsLosesNothing(t *testing.T) {
	t.Parallel()
	b := newBoxWithTwoMounts(t)
	b.run(`mkdir folder; echo text >folder/file`)
	workspace := protocol.Path(b.pod.Workspace)
	ok(b.MovePath(t.Context(), "folder", workspace+"/folder"))
	ok(b.MovePath(t.Context(), "folder/file", workspace+"/folder/file"))
	_, err := b.MovePath(t.Context(), "folder", workspace+"/folder/inside")
	expectCode(t, "moving a folder into itself", err, protocol.Invalid)
	ok(b.MovePath(t.Context(), "folder", workspace+"/moved"))
	b.expect(`ls -A; cat moved/file`, "moved\ntext")
}

func TestAWrittenPathIsSourceEvenInADependencyFolder(t *testing.T) {
	t.Parallel()
	b := newBoxWithTwoMounts(t)
	b.run(`mkdir node_modules; touch node_modules/installed`)
	admit := func(int, int) error { return nil }
	before := ok(b.Changes(t.Context(), protocol.ChangesRequest{}, admit))
	expectCode(t, "writing", b.writePath("node_modules/patched", "text"), "")
	changes := ok(b.Changes(t.Context(), protocol.ChangesRequest{Since: before.ID}, admit))
	files := slices.DeleteFunc(changes.Entries, func(e protocol.Entry) bool { return e.Kind == protocol.Dir })
	if len(files) != 1 || files[0].Path != "node_modules/patched" || files[0].Size != 4 || files[0].Mode != 0o644 {
		t.Errorf("the source changed by %+v", files)
	}
}

func TestPathsGiveNoMoreOfTheServiceThanACommandGets(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.run(`ln -s /proc/self/maps maps; ln -s /proc/1 service; ln -s /proc/self/fd/2 stderr; touch file`)
	b.run(`! cat /proc/1/maps`)
	thread := b.run(`ls /proc/1/task | sort -n | tail -1`)
	for _, path := range []string{
		"/proc/self/mem", "/proc/1/environ", "/proc/self/maps", "/proc/thread-self/maps", "/proc/" + thread + "/maps",
		"/proc/1/task/1/maps", "/proc/1/net/../maps", "//proc/./1//auxv", "/proc/self/fd/2", "/proc/self/fdinfo/2",
		"/proc/self/root" + b.pod.Workspace + "/file", "stderr", "maps", "service/smaps",
	} {
		_, err := b.readPath(protocol.Path(path))
		expectCode(t, "reading "+path, err, protocol.Invalid)
		expectCode(t, "writing "+path, b.writePath(protocol.Path(path), "x"), protocol.Invalid)
	}
	_, err := b.ListPath(t.Context(), "/proc/self/fd", 1)
	expectCode(t, "listing descriptors", err, protocol.Invalid)
	_, err = b.StatPath(t.Context(), "/proc/self/cwd")
	expectCode(t, "the service's folder", err, protocol.Invalid)
	if got := b.listPath("/proc/1", 2); strings.Contains(got, "/fd") || !strings.Contains(got, "/proc/1/status") {
		t.Errorf("listed %s", got)
	}

	sleeper := b.run(`MARK=mine sleep 600 >/dev/null 2>&1 &
		until grep -q MARK /proc/$!/environ; do sleep 0.01; done; echo $!`)
	for path, want := range map[string]string{
		"/proc/meminfo": "MemTotal", "/proc/mounts": "/proc", "/proc/" + sleeper + "/environ": "MARK=mine",
	} {
		if got, err := b.readPath(protocol.Path(path)); !strings.Contains(got, want) {
			t.Errorf("%s: got %q (%v), want %q in it", path, got, err, want)
		}
	}
}

func TestSpecialFilesAreRefusedAtOnce(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.run(`mkfifo fifo; ln -s fifo link; touch file`)
	for _, path := range []protocol.Path{"fifo", "link", "."} {
		_, err := b.readPath(path)
		expectCode(t, "reading "+string(path), err, protocol.Invalid)
		expectCode(t, "writing "+string(path), b.writePath(path, "x"), protocol.Invalid)
	}
	_, err := b.ListPath(t.Context(), "fifo", 1)
	expectCode(t, "listing a FIFO", err, protocol.Invalid)
	_, err = b.readPath("file/below")
	expectCode(t, "reading below a file", err, protocol.NotFound)
	info := ok(b.StatPath(t.Context(), "link"))
	if info.TargetMode == nil || info.TargetMode.Type() != fs.ModeNamedPipe {
		t.Errorf("the link is %+v", info)
	}
}

func TestListPathGoesToItsDepthWithinItsLimit(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.run(`mkdir -p a/b/c a-z closed/x; touch a/file $'a/\xff%'; ln -s a link; chmod 0 closed`)
	for depth, want := range map[int]string{
		1: "a a-z closed link",
		2: "a a/b a/file a/\xff% a-z closed link",
		9: "a a/b a/b/c a/file a/\xff% a-z closed link",
	} {
		if got := b.listPath("", depth); got != want {
			t.Errorf("depth %d: got %q, want %q", depth, got, want)
		}
	}
	if got := b.listPath("link", 1); got != "link/b link/file link/\xff%" {
		t.Errorf("through a link: %q", got)
	}
	for path, want := range map[protocol.Path]protocol.Code{"closed": protocol.Invalid, "none": protocol.NotFound} {
		_, err := b.ListPath(t.Context(), path, 1)
		expectCode(t, string(path), err, want)
	}

	long := strings.Repeat(strings.Repeat("n", 250)+"/", 14)
	b.run(`mkdir -p ` + long + `; cd ` + long + `; seq 1300 | xargs touch`)
	_, err := b.ListPath(t.Context(), protocol.Path(long), 1)
	expectCode(t, "a long listing", err, protocol.TooLarge)
}

func TestMakeMoveAndRemovePaths(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	if ok(b.MakeDir(t.Context(), "a/b")).Existed || !ok(b.MakeDir(t.Context(), "a/b/")).Existed {
		t.Error("only the second call should find the folder")
	}
	b.run(`echo text >a/b/file; chmod 700 a/b/file; ln -s b/file a/link; mkfifo a/fifo; touch -d @1000 a/b/file a/b`)
	_, err := b.MakeDir(t.Context(), "a/b/file")
	expectCode(t, "a folder in a file's place", err, protocol.Invalid)
	_, err = b.MovePath(t.Context(), "none", "made/none")
	expectCode(t, "moving nothing", err, protocol.NotFound)
	_, err = b.MovePath(t.Context(), "a", "a/b/c")
	expectCode(t, "moving a folder into itself", err, protocol.Invalid)

	otherMount := ok(os.MkdirTemp("/dev/shm", "paths"))
	t.Cleanup(func() { _ = os.RemoveAll(otherMount) })
	away := protocol.Path(otherMount + "/new/a")
	ok(b.MovePath(t.Context(), "a", away))
	b.expect(`ls -A`, "")
	ok(b.MovePath(t.Context(), away, "back"))
	if info := ok(b.MovePath(t.Context(), "back", "new/a")); string(info.Path) != b.pod.UserHome+"/new/a" {
		t.Errorf("moved to %q", info.Path)
	}
	b.expect(`cd new/a; test -p fifo && test -L link && cat link; stat -c '%a %Y' b b/file`, "text\n755 1000\n700 1000")
	b.expect(`ls -A `+otherMount+`/new`, "")

	b.run(`ln -s new link`)
	for _, path := range []protocol.Path{"", ".", "new/.."} {
		expectCode(t, "removing "+string(path), b.RemovePath(t.Context(), path), protocol.Invalid)
	}
	expectCode(t, "removing a link", b.RemovePath(t.Context(), "link/"), "")
	b.expect(`echo */*`, "new/a")
	expectCode(t, "removing a tree", b.RemovePath(t.Context(), "new"), "")
	expectCode(t, "removing nothing", b.RemovePath(t.Context(), "new/a"), "")
	b.expect(`ls -A`, "")
}
