package workspace

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// withStored runs one request on the stored files.
func (w *world) withStored(request func(*Stored) error) error {
	stored, err := w.store.OpenStored(w.t.Context(), w.task)
	if err != nil {
		return err
	}
	defer stored.Close()
	return request(stored)
}

func (w *world) unpack(folder protocol.Path, archive []byte) error {
	return w.withStored(func(s *Stored) error {
		_, err := s.Unpack(w.t.Context(), folder, bytes.NewReader(archive))
		return err
	})
}

func (w *world) removeStored(path protocol.Path, recursive bool, pod *protocol.Client) error {
	return w.withStored(func(s *Stored) error { return s.Remove(w.t.Context(), path, recursive, pod) })
}

func (w *world) readStored(path protocol.Path) (content string, err error) {
	err = w.withStored(func(s *Stored) error {
		body, _, err := s.Open(w.t.Context(), path)
		if err != nil {
			return err
		}
		defer body.Close()
		data, err := io.ReadAll(body)
		content = string(data)
		return err
	})
	return content, err
}

func (w *world) download(path protocol.Path) []byte {
	w.t.Helper()
	var archive bytes.Buffer
	must(w.t, w.withStored(func(s *Stored) error { return s.WriteArchive(w.t.Context(), &archive, path) }))
	return archive.Bytes()
}

// storedFiles returns the content of the regular files in S3.
func (w *world) storedFiles() files {
	w.t.Helper()
	found := files{}
	for archive := tar.NewReader(bytes.NewReader(w.download(""))); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return found
		}
		must(w.t, err)
		content, err := io.ReadAll(archive)
		must(w.t, err)
		if header.Typeflag == tar.TypeReg {
			found[header.Name] = string(content)
		}
	}
}

// tarOf makes an archive of regular files, followed by members that have no content.
func tarOf(t testing.TB, contents files, more ...tar.Header) []byte {
	var stream bytes.Buffer
	archive := tar.NewWriter(&stream)
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		must(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(contents[name]))}))
		_, err := io.WriteString(archive, contents[name])
		must(t, err)
	}
	for _, header := range more {
		must(t, archive.WriteHeader(&header))
	}
	must(t, archive.Close())
	return stream.Bytes()
}

func isRefusal(err error) bool {
	_, overLimit := errors.AsType[*LimitError](err)
	return overLimit || errors.Is(err, ErrInvalid)
}

func symlink(name, target string) tar.Header {
	return tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}
}

func TestAFolderGoesBothWaysWholeWithTheRealTar(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	local, back := &sandbox{world: w, dir: t.TempDir()}, &sandbox{world: w, dir: t.TempDir()}
	local.write(files{"a/run.sh": "exit", "odd \n\xff\\": "1", strings.Repeat("n", 255): "",
		"node_modules/own.js": "source"})
	must(t, errors.Join(
		os.MkdirAll(local.path(".git/refs/empty"), 0o750), os.Chmod(local.path("a/run.sh"), 0o751),
		os.Symlink("/etc/hostname", local.path("outside")), os.Link(local.path("a/run.sh"), local.path("hard")),
		os.Chtimes(local.path("a/run.sh"), time.Time{}, time.Unix(1e9, 123)),
	))
	archive, err := exec.Command("tar", "--format=posix", "-C", local.dir, "-c", ".").Output()
	must(t, err)
	w.s3.Calls()
	must(t, w.unpack("", archive))
	equal(t, "the writes: contents, nodes and the head", strings.Count(fmt.Sprint(w.s3.Calls()), "PUT"), 3)

	extract := exec.Command("tar", "-C", back.dir, "-xp")
	extract.Stdin = bytes.NewReader(w.download(""))
	must(t, extract.Run())
	equal(t, "what came back", back.disk(), local.disk())
	equal(t, "its times", back.times(), local.times())
	equal(t, "what a pod gets", w.restore().disk(), local.disk())
}

func TestARefusedArchiveChangesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.store.limits = Limits{Files: 4, FileBytes: 10, Bytes: 15}
	before := files{"file": "1", "folder/file": "2"}
	must(t, w.unpack("", tarOf(t, before, symlink("link", "folder"))))
	good := files{"file": "changed"}
	whole := tarOf(t, good)
	for want, archive := range map[string][]byte{
		"ends before the two":     whole[:len(whole)-1024],
		"so nothing was stored":   whole[:515],
		"that end a tar archive":  nil,
		"not an uncompressed tar": bytes.Repeat([]byte("\x1f\x8b"), 1024),
		"one archive at a time":   slices.Concat(whole, whole),
		"must be relative":        tarOf(t, good, tar.Header{Name: "/etc/file"}),
		`".." part`:               tarOf(t, good, tar.Header{Name: "../file"}),
		"neither a file":          tarOf(t, good, tar.Header{Name: "pipe", Typeflag: tar.TypeFifo}),
		"no earlier file": tarOf(t, good,
			tar.Header{Name: "hard", Typeflag: tar.TypeLink, Linkname: "absent"}),
		"between the years":                 tarOf(t, good, tar.Header{Name: "late", ModTime: time.Unix(1e11, 0)}),
		`"folder" is a folder`:              tarOf(t, good, tar.Header{Name: "folder"}),
		`"" is a folder`:                    tarOf(t, good, tar.Header{Name: "."}),
		`"new" is a folder`:                 tarOf(t, files{"new/file": ""}, symlink("new", "file")),
		`"file" is a file and not a folder`: tarOf(t, good, tar.Header{Name: "file", Typeflag: tar.TypeDir}),
		`"link" is a symlink`:               tarOf(t, good, tar.Header{Name: "link/file"}),
		`"own" is a symlink`: tarOf(t, good, symlink("own", "folder"),
			tar.Header{Name: "own/deep/file"}),
		"MAX_FILES of 4":       tarOf(t, files{"a": "", "b": "", "c": ""}),
		"MAX_FILE_BYTES of 10": tarOf(t, files{"a": "12345678901"}),
		"MAX_BYTES of 15":      tarOf(t, files{"a": "1234567", "b": "1234567"}),
	} {
		err := w.unpack("", archive)
		if !isRefusal(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		equal(t, "the files after "+want, w.storedFiles(), before)
	}
}

func TestPagesListEachPathOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	must(t, w.unpack("", tarOf(t, files{"a/b/c": "", "a/b/d": "", "a/b.txt": "", "a-z": "", "b/c": "", "b.c": ""})))
	for _, c := range []struct {
		path      protocol.Path
		recursive bool
		want      string
	}{
		{"", true, "[a a/b a/b/c a/b/d a/b.txt a-z b b/c b.c]"}, {"", false, "[a a-z b b.c]"},
		{"a", true, "[a/b a/b/c a/b/d a/b.txt]"}, {"a-z", false, "[a-z]"},
	} {
		for limit := 1; limit < 5; limit++ {
			var paths []protocol.Path
			must(t, w.withStored(func(s *Stored) error {
				for page := (Page{Recursive: c.recursive, Limit: limit}); ; {
					entries, more, err := s.List(t.Context(), c.path, page)
					for _, entry := range entries {
						paths, page.After = append(paths, entry.Path), entry.Path
					}
					if !more {
						return err
					}
				}
			}))
			equal(t, fmt.Sprint("pages of ", limit), fmt.Sprint(paths), c.want)
		}
	}
}

func TestLinksAreFollowedOnlyWithinTheWorkspace(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	must(t, w.unpack("", tarOf(t, files{"a/b/file": "found"},
		symlink("a/b/up", "../b/./file"), symlink("absolute", "/workspace/a/b"), symlink("loop", "loop"),
		symlink("out", "../etc"), symlink("etc", "/workspaces/a"), symlink("dangling", "absent"))))
	for path, want := range map[protocol.Path]string{
		"a/b/up": "found", "absolute/up": "found", "loop": "too many levels", "out/x": "leads out", "etc": "leads out",
		"dangling": "no such file", "a/b/file/x": "no such file", "absolute": "is a folder",
	} {
		if content, err := w.readStored(path); !strings.Contains(fmt.Sprint(content, err), want) {
			t.Errorf("%s: got %q and %v, want %q", path, content, err, want)
		}
	}
	must(t, w.removeStored("absolute", true, nil))
	equal(t, "the files after deleting a link", w.storedFiles(), files{"a/b/file": "found"})
}

func TestAPathIsReadAsPeopleWriteIt(t *testing.T) {
	for text, want := range map[string]protocol.Path{
		"": "", ".": "", "/": "", "/workspace": "", "/workspace/a/": "a", "./a//b/": "a/b", "a\\\xff": "a\\\xff",
		"/etc": "refused", "/workspaces": "refused", "a/../b": "refused", "a\x00": "refused",
	} {
		got, err := CleanPath(text)
		if errors.Is(err, ErrInvalid) {
			got = "refused"
		}
		equal(t, text, got, want)
	}
}

func TestDependencyFoldersAreReadKeptAndDeletedLikeOthers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.restore()
	all := files{"p/main.js": "1", "p/node_modules/a/index.js": "2", "p/node_modules/b/index.js": "3"}
	s.write(all)
	must(t, s.trySave())
	equal(t, "the stored files", w.storedFiles(), all)

	all["p/node_modules/a/patch.js"] = "4"
	folder := tar.Header{Name: "node_modules", Typeflag: tar.TypeDir, Mode: 0o755}
	must(t, w.unpack("p", tarOf(t, files{"node_modules/a/patch.js": "4"}, folder)))
	equal(t, "the stored files after an upload into one", w.storedFiles(), all)

	must(t, w.removeStored("p/node_modules/b", true, &s.pod))
	delete(all, "p/node_modules/b/index.js")
	s.pull()
	equal(t, "the live pod", s.files(), all)
	equal(t, "the stored files after a deletion in one", w.storedFiles(), all)

	if err := w.removeStored("p", false, &s.pod); !errors.Is(err, ErrInvalid) {
		t.Errorf("a folder that is not empty: %v", err)
	}
	must(t, w.removeStored("p", true, &s.pod))
	s.pull()
	must(t, s.trySave())
	equal(t, "the live pod after all was deleted", s.disk(), files{})
	equal(t, "the next pod", w.restore().disk(), files{})
}

func TestStoredFilesIncludeWhatIsSuppliedEvenDuringAnUpgrade(t *testing.T) {
	t.Parallel()
	for _, upgrading := range []bool{false, true} {
		w := newWorld(t)
		w.upgrading.Store(upgrading)
		w.python.Commit(files{"inputs/a": "1", "inputs/b": "2"})
		if _, err := w.store.PeekStored(t.Context(), w.task); !errors.Is(err, ErrBehind) {
			t.Errorf("a look without the lock: %v", err)
		}
		must(t, w.unpack("inputs", tarOf(t, files{"c": "3"})))
		must(t, w.removeStored("inputs/a", false, nil))
		want := files{"inputs/b": "2", "inputs/c": "3"}
		equal(t, "the stored files", w.storedFiles(), want)
		if upgrading {
			equal(t, "what a manager of the first release reads", w.python.Files(), want)
		}
	}
}

func FuzzAnArchiveIsRefusedOrReadBack(f *testing.F) {
	f.Add(tarOf(f, files{"a/b": "1"}, symlink("l", "a"),
		tar.Header{Name: "h", Typeflag: tar.TypeLink, Linkname: "a/b"}))
	f.Add(tarOf(f, files{"a": "1"}, tar.Header{Name: "a/b"}))
	f.Fuzz(func(t *testing.T, archive []byte) {
		w := newWorld(t)
		w.store.limits.Bytes = 1 << 20
		err := w.unpack("", archive)
		if isRefusal(err) {
			equal(t, "the files after a refusal", w.storedFiles(), files{})
			return
		}
		must(t, err)
		must(t, w.unpack("", w.download("")))
	})
}
