package paths

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// A staged file's name ends with what it will do, which tells a watch what to report when it takes its place.
const (
	createsSuffix  = ".creates"
	replacesSuffix = ".replaces"
)

// Write puts content in a file. Its readers see the old content or the new, and never a part.
// resolved is where the symlinks in the path have led.
func (d Disk) Write(name protocol.Path, content io.Reader) (info protocol.PathInfo, resolved string, err error) {
	if strings.HasSuffix(string(name), "/") {
		return info, "", pathError(name, unix.EISDIR)
	}
	target, err := d.locate(name)
	if err != nil {
		return info, "", pathError(name, err)
	}
	st, err := d.write(target.resolved, content)
	if err != nil {
		return info, "", pathError(name, err)
	}
	return infoOf(target, st), target.resolved, nil
}

func (d Disk) write(resolved string, content io.Reader) (unix.Stat_t, error) {
	old, err := lstat(resolved)
	if errors.Is(err, unix.ENOENT) {
		if err := os.MkdirAll(path.Dir(resolved), 0o755); err != nil {
			return unix.Stat_t{}, err
		}
		return d.stage(resolved, createsSuffix, 0o644, content)
	}
	if err != nil {
		return unix.Stat_t{}, err
	}
	if err := checkRegular(old); err != nil {
		return unix.Stat_t{}, err
	}
	// A rename would not ask whether the file may be written.
	if err := unix.Access(resolved, unix.W_OK); err != nil {
		return unix.Stat_t{}, err
	}
	if unix.Access(path.Dir(resolved), unix.W_OK) != nil {
		return d.overwrite(resolved, content)
	}
	return d.stage(resolved, replacesSuffix, old.Mode&^unix.S_IFMT, content)
}

// stage receives content beside the file, under a name that scans leave out, and then renames it.
func (d Disk) stage(resolved, suffix string, mode uint32, content io.Reader) (st unix.Stat_t, err error) {
	err = at(resolved, func(parent int, final string) error {
		name := d.StagingPrefix + rand.Text() + suffix
		fd, err := unix.Openat(parent, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return err
		}
		staged := os.NewFile(uintptr(fd), resolved)
		err = receive(staged, content)
		err = errors.Join(err, unix.Fchmod(fd, mode), unix.Fstat(fd, &st), staged.Close())
		if err == nil {
			err = unix.Renameat(parent, name, parent, final)
		}
		if err != nil {
			_ = unix.Unlinkat(parent, name, 0)
		}
		return err
	})
	return st, err
}

// overwrite is for a file that the user may write, in a folder where the user may make none.
// It changes the file in place, but only once all of the content has arrived.
func (d Disk) overwrite(resolved string, content io.Reader) (unix.Stat_t, error) {
	file, _, err := openRegular(resolved, unix.O_WRONLY)
	if err != nil {
		return unix.Stat_t{}, err
	}
	defer file.Close()
	spool, err := os.CreateTemp(protocol.TempDir, d.StagingPrefix)
	if err != nil {
		return unix.Stat_t{}, err
	}
	defer spool.Close()
	_ = os.Remove(spool.Name())
	if err := receive(spool, content); err != nil {
		return unix.Stat_t{}, err
	}
	if err := file.Truncate(0); err != nil {
		return unix.Stat_t{}, err
	}
	if _, err := io.Copy(file, io.NewSectionReader(spool, 0, protocol.MaxWriteBytes)); err != nil {
		return unix.Stat_t{}, err
	}
	return lstat(resolved)
}

func receive(file *os.File, content io.Reader) error {
	n, err := io.Copy(file, io.LimitReader(content, protocol.MaxWriteBytes+1))
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return protocol.Errorf(protocol.Invalid, "the content broke off")
	}
	if n > protocol.MaxWriteBytes {
		return unix.EFBIG
	}
	return err
}

// MakeDir makes a folder and those above it.
func (d Disk) MakeDir(name protocol.Path) (protocol.MadeDir, error) {
	folder, err := d.locate(name)
	if err != nil {
		return protocol.MadeDir{}, pathError(name, err)
	}
	if err := os.MkdirAll(path.Dir(folder.resolved), 0o755); err != nil {
		return protocol.MadeDir{}, pathError(name, err)
	}
	err = os.Mkdir(folder.resolved, 0o755)
	existed := errors.Is(err, fs.ErrExist)
	if err != nil && !existed {
		return protocol.MadeDir{}, pathError(name, err)
	}
	info, err := describe(folder)
	if err == nil && !info.Mode.IsDir() {
		err = errNotFolder
	}
	return protocol.MadeDir{Info: info, Existed: existed}, pathError(name, err)
}

// Remove removes a name with all that is below it. Of a symlink it removes only the link.
func (d Disk) Remove(name protocol.Path) error {
	target, err := d.locateEntry(name)
	if err == nil {
		err = os.RemoveAll(target.resolved)
	}
	if missing(err) {
		return nil
	}
	return pathError(name, err)
}

// locateEntry is locateName for a call that takes the name away. As rm does, it refuses "", "/", "." and "..".
func (d Disk) locateEntry(name protocol.Path) (place, error) {
	if last := path.Base(string(name)); last == "/" || last == "." || last == ".." {
		return place{}, protocol.Errorf(protocol.Invalid, "it must end in the name of a file or a directory")
	}
	return d.locateName(name)
}
