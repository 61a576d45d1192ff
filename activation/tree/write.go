package tree

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// Put writes one file, following links. From then on the file is source, wherever it lies.
func (t *Tree) Put(file protocol.Entry, content io.Reader) error {
	file.Kind = protocol.File
	if err := file.Check(); err != nil {
		return err
	}
	resolved, err := t.resolve(file.Path)
	if err != nil {
		return refusal(file.Path, err)
	}
	if resolved == "" {
		return refusal(file.Path, unix.EISDIR)
	}
	st, err := t.writeFile(resolved, file, content, creating)
	if err != nil {
		return refusal(file.Path, err)
	}
	file.Path = resolved
	t.scanning.Lock()
	defer t.scanning.Unlock()
	t.source.tick()
	t.source.wrote(file, st, t.now())
	return nil
}

// Uploaded takes note of a file that arrived by another way than Put, so that it too is source wherever it lies.
// Its path is absolute and has no symlink. It may lead through a second mount of the workspace, or elsewhere.
func (t *Tree) Uploaded(absolute, secondMount string) {
	relative, inside := strings.CutPrefix(absolute, t.dir+"/")
	if !inside {
		relative, inside = strings.CutPrefix(absolute, secondMount+"/")
	}
	var st unix.Stat_t
	if !inside || unix.Lstat(absolute, &st) != nil || !is(st, unix.S_IFREG) {
		return
	}
	file := protocol.Entry{Path: protocol.Path(relative), Kind: protocol.File, Mode: permissions(st), Size: st.Size}
	t.scanning.Lock()
	defer t.scanning.Unlock()
	t.source.tick()
	t.source.wrote(file, st, t.now())
}

// Write is Apply for a manager of the first release.
func (t *Tree) Write(request protocol.WriteRequest, content io.Reader) error {
	if len(request.Remove) > protocol.MaxEntries || len(request.Entries) > protocol.MaxEntries {
		return protocol.Errorf(protocol.TooLarge, "a batch has at most %d entries and as many removals", protocol.MaxEntries)
	}
	_, err := t.Apply(request, false, content)
	return err
}

// Apply writes a batch of source or of dependencies, taking each file's bytes from content in turn.
// It returns an ID for Changes, as of which the batch is no change.
func (t *Tree) Apply(request protocol.WriteRequest, dependencies bool, content io.Reader) (string, error) {
	for _, path := range request.Remove {
		if err := path.Check(); err != nil {
			return "", err
		}
	}
	for _, entry := range request.Entries {
		if err := entry.Check(); err != nil {
			return "", err
		}
	}
	t.scanning.Lock()
	defer t.scanning.Unlock()
	known := t.indexOf(dependencies)
	known.tick()
	for _, path := range slices.Backward(slices.Sorted(slices.Values(request.Remove))) {
		if err := t.at(path, changing, folder.remove); err != nil && !gone(err) {
			return "", refusal(path, err)
		}
		known.removed(path)
	}
	files := t.newCursor(replacing)
	defer files.close()
	for _, entry := range request.Entries {
		var st unix.Stat_t
		var err error
		if entry.Kind == protocol.File {
			st, err = files.write(entry, content)
		} else {
			files.close() // its folder may be about to go
			st, err = t.writeFolderOrLink(entry)
		}
		if err != nil {
			return "", refusal(entry.Path, err)
		}
		known.wrote(entry, st, t.now())
	}
	return known.id(), nil
}

func (t *Tree) writeFolderOrLink(entry protocol.Entry) (st unix.Stat_t, err error) {
	err = t.at(entry.Path, replacing, func(parent folder, name string) (err error) {
		if entry.Kind == protocol.Dir {
			err = parent.makeFolder(name, uint32(entry.Mode))
		} else if err = parent.removeAll(name); err == nil || gone(err) {
			err = unix.Symlinkat(string(entry.Target), parent.fd, name)
		}
		if err != nil {
			return err
		}
		if err := parent.setModTime(name, entry.ModTime); err != nil {
			return err
		}
		st, err = parent.stat(name)
		return err
	})
	return st, err
}

// setModTime does nothing for a time that is not known.
func (f folder) setModTime(name string, unixNano int64) error {
	if unixNano == 0 {
		return nil
	}
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(unixNano)}
	return unix.UtimesNanoAt(f.fd, name, times, unix.AT_SYMLINK_NOFOLLOW)
}

// writeFile receives content under a name of its own, holding no lock meanwhile, and then moves it to path.
func (t *Tree) writeFile(
	path protocol.Path, file protocol.Entry, content io.Reader, how descent,
) (st unix.Stat_t, err error) {
	name := t.stagingPrefix + rand.Text()
	var staged *os.File
	if err := t.at("", changing, func(top folder, _ string) error {
		fd, err := unix.Openat(top.fd, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		if err == nil {
			staged = os.NewFile(uintptr(fd), string(path))
		}
		return err
	}); err != nil {
		return st, err
	}
	defer func() {
		if err != nil {
			_ = t.at(protocol.Path(name), changing, folder.remove)
		}
	}()
	_, err = io.Copy(staged, protocol.Verified(content, file.Size, file.SHA256))
	if err := errors.Join(err, staged.Chmod(file.Mode), staged.Close()); err != nil {
		return st, err
	}
	if err := (folder{fd: unix.AT_FDCWD}).setModTime(t.dir+"/"+name, file.ModTime); err != nil {
		return st, err
	}
	err = t.at(path, how, func(parent folder, final string) error {
		err := unix.Renameat(unix.AT_FDCWD, t.dir+"/"+name, parent.fd, final)
		if errors.Is(err, unix.EISDIR) && how == replacing {
			if err = parent.removeAll(final); err == nil {
				err = unix.Renameat(unix.AT_FDCWD, t.dir+"/"+name, parent.fd, final)
			}
		}
		if err == nil {
			st, _ = parent.stat(final) // if the task has already removed it, Changes will see that
		}
		return err
	})
	return st, err
}

// makeFolder leaves name a folder with that mode, whatever it was.
func (f folder) makeFolder(name string, mode uint32) error {
	if st, err := f.stat(name); err != nil || !is(st, unix.S_IFDIR) {
		_ = unix.Unlinkat(f.fd, name, 0)
		if err := unix.Mkdirat(f.fd, name, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
	made, err := f.enter(name, toRead)
	if err != nil {
		return err
	}
	made.widened = false
	defer made.close()
	return unix.Fchmod(made.fd, mode)
}

// remove spares a folder that holds something.
func (f folder) remove(name string) error {
	err := unix.Unlinkat(f.fd, name, 0)
	if errors.Is(err, unix.EISDIR) {
		err = unix.Unlinkat(f.fd, name, unix.AT_REMOVEDIR)
	}
	if errors.Is(err, unix.ENOTEMPTY) {
		return nil
	}
	return err
}
