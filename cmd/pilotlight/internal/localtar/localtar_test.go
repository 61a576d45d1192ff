package localtar

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/agentarea/pilotlight/test/ensure"
)

var must = ensure.NoError

// describe returns all that a copy must keep, by name.
func describe(t testing.TB, top string) map[string]string {
	found := map[string]string{}
	must(t, filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
		must(t, err)
		if target, err := os.Readlink(path); err == nil {
			found[path[len(top):]] = "-> " + target
			return nil
		}
		content, _ := os.ReadFile(path) // A folder has none.
		found[path[len(top):]] = fmt.Sprint(info.Mode(), info.ModTime().UnixNano(), string(content))
		return nil
	}))
	return found
}

func TestAFolderArrivesWholeAndCanBeCopiedAgain(t *testing.T) {
	from, to := t.TempDir(), filepath.Join(t.TempDir(), "new/copy")
	must(t, os.MkdirAll(from+"/.git/refs/empty", 0o750))
	must(t, os.Mkdir(from+"/sealed", 0o755))
	for _, name := range []string{"sealed/run.sh", "odd \n\xff\\", strings.Repeat("n", 255)} {
		must(t, os.WriteFile(from+"/"+name, []byte(name), 0o751))
		must(t, os.Chtimes(from+"/"+name, time.Time{}, time.Unix(1e9, 123)))
	}
	must(t, os.Symlink("/etc/hostname", from+"/absolute"))
	must(t, os.Symlink("sealed", from+"/relative"))
	must(t, os.Chmod(from+"/sealed", 0o555))
	t.Cleanup(func() { must(t, os.Chmod(from+"/sealed", 0o755)); must(t, os.Chmod(to+"/sealed", 0o755)) })

	for round := range 2 {
		source, err := Folder(from)
		must(t, err)
		var stream bytes.Buffer
		var sent, received Tally
		must(t, source.Pack(&stream, &sent))
		files, err := Unpack(&stream, to, "", &received)
		must(t, err)
		want, got := describe(t, from), describe(t, to)
		if round > 0 {
			got[""] = want[""] // The folder is now the user's own.
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
		if len(files) != 3 || sent.Bytes.Load() != source.Bytes || received.Bytes.Load() != source.Bytes {
			t.Errorf("got %q; %d bytes of %d", files, received.Bytes.Load(), source.Bytes)
		}
	}
}

func TestWhatATaskCannotKeepIsNamed(t *testing.T) {
	from := t.TempDir()
	must(t, syscall.Mkfifo(from+"/pipe", 0o600))
	if source, err := Folder(from); err != nil || !cmp.Equal(source.Skipped, []string{from + "/pipe"}) {
		t.Errorf("got %+v, %v", source, err)
	}
	if _, err := File(from+"/pipe", "pipe"); err == nil {
		t.Error("a FIFO was taken for a file")
	}
}

func archiveOf(t testing.TB, headers ...tar.Header) []byte {
	var stream bytes.Buffer
	archive := tar.NewWriter(&stream)
	for _, header := range append([]tar.Header{{Name: "./", Typeflag: tar.TypeDir, Mode: 0o777}}, headers...) {
		must(t, archive.WriteHeader(&header))
	}
	must(t, archive.Close())
	return stream.Bytes()
}

// FuzzUnpackingChangesNothingOutsideTheTarget has a neighbour beside the target, and a link in the target to it.
func FuzzUnpackingChangesNothingOutsideTheTarget(f *testing.F) {
	link := tar.Header{Name: "l", Typeflag: tar.TypeSymlink, Linkname: "../neighbour"}
	f.Add(archiveOf(f, tar.Header{Name: "../neighbour/file"}))
	f.Add(archiveOf(f, link, tar.Header{Name: "l/file"}))
	f.Add(archiveOf(f, link, tar.Header{Name: "l", Typeflag: tar.TypeDir}))
	f.Add(archiveOf(f, tar.Header{Name: "local", Typeflag: tar.TypeDir}, tar.Header{Name: "local/file"}))
	f.Add(archiveOf(f, tar.Header{Name: "local"}))
	f.Add(archiveOf(f, tar.Header{Name: "hard", Typeflag: tar.TypeLink, Linkname: "../neighbour/file"}))
	f.Add(archiveOf(f, tar.Header{Name: ".", Typeflag: tar.TypeDir}))
	f.Fuzz(func(t *testing.T, stream []byte) {
		top := t.TempDir()
		must(t, os.Mkdir(top+"/neighbour", 0o755))
		must(t, os.WriteFile(top+"/neighbour/file", []byte("mine"), 0o644))
		must(t, os.Mkdir(top+"/target", 0o700))
		must(t, os.Symlink("../neighbour", top+"/target/local"))
		before := describe(t, top+"/neighbour")

		_, _ = Unpack(bytes.NewReader(stream), top+"/target", "name", &Tally{}) // Refusing is as good as staying inside.
		if diff := cmp.Diff(before, describe(t, top+"/neighbour")); diff != "" {
			t.Error(diff)
		}
		names, err := os.ReadDir(top)
		must(t, err)
		if info, err := os.Stat(top + "/target"); err != nil || info.Mode().Perm() != 0o700 || len(names) != 2 {
			t.Errorf("the target is %v, among %v (%v)", info.Mode(), names, err)
		}
	})
}

func TestASetuidBitDoesNotArrive(t *testing.T) {
	to := t.TempDir()
	_, err := Unpack(bytes.NewReader(archiveOf(t, tar.Header{Name: "sh", Mode: 0o6755})), to, "", &Tally{})
	must(t, err)
	if info, err := os.Stat(to + "/sh"); err != nil || info.Mode() != 0o755 {
		t.Errorf("got %v, %v", info, err)
	}
}
