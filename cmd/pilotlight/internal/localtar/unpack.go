package localtar

import (
	"archive/tar"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Unpack writes a stream of a task's files, which it does not trust, and returns the regular files that have arrived.
//
// A stream that starts with "." is a folder, whose content goes into target. Any other is one file, which becomes
// target, or goes into it as fileName if target is a folder or ends in a slash.
//
// Nothing is written outside target or through a link, no folder or device is replaced, and a file is replaced
// only by a whole one.
func Unpack(stream io.Reader, target, fileName string, tally *Tally) ([]Member, error) {
	archive := tar.NewReader(stream)
	first, err := archive.Next()
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(target)
	existed := err == nil
	folder := target
	if first.Typeflag != tar.TypeDir && !strings.HasSuffix(target, "/") && (!existed || !info.IsDir()) {
		folder, fileName = filepath.Dir(target), filepath.Base(target)
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()

	u := &unpacker{root: root, archive: archive, tally: tally, entered: map[string]bool{".": true}}
	if first.Typeflag != tar.TypeDir {
		err = u.writeFile(fileName, first)
		return u.files, err
	}
	if !existed {
		// A folder of the user's own keeps its mode.
		first.Name = "."
		u.folders = append(u.folders, first)
	}
	err = errors.Join(u.unpackRest(), u.finishFolders())
	return u.files, err
}

type unpacker struct {
	root    *os.Root
	archive *tar.Reader
	tally   *Tally

	// entered has the names that are known to be folders, and not links to one.
	entered map[string]bool
	// folders get their modes and times last, since filling one needs its right to write and changes its time.
	folders []*tar.Header
	files   []Member
}

func (u *unpacker) unpackRest() error {
	for {
		header, err := u.archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := u.unpack(header); err != nil {
			return fmt.Errorf("%q: %w", header.Name, err)
		}
	}
}

func (u *unpacker) unpack(header *tar.Header) error {
	name := path.Clean(header.Name)
	if !filepath.IsLocal(name) || name == "." || !u.entered[path.Dir(name)] {
		return errors.New("the name escapes the folders of the archive")
	}
	switch header.Typeflag {
	case tar.TypeDir:
		header.Name = name
		return u.makeFolder(header)
	case tar.TypeReg:
		return u.writeFile(name, header)
	case tar.TypeSymlink:
		return u.replace(name, func(partial string) error { return u.root.Symlink(header.Linkname, partial) })
	}
	return errors.New("it is neither a file, a folder nor a link")
}

func (u *unpacker) makeFolder(header *tar.Header) error {
	info, err := u.root.Lstat(header.Name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = u.root.Mkdir(header.Name, 0o700)
	case err != nil:
	case !info.IsDir():
		err = errors.New("a local file or link is in the way of this folder")
	default:
		err = u.root.Chmod(header.Name, info.Mode()|0o700)
	}
	if err != nil {
		return err
	}
	u.entered[header.Name] = true
	u.folders = append(u.folders, header)
	return nil
}

func (u *unpacker) writeFile(name string, header *tar.Header) error {
	err := u.replace(name, func(partial string) error {
		file, err := u.root.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.MultiWriter(file, u.tally), u.archive)
		return cmp.Or(err, file.Close(), u.setModeAndTime(partial, header))
	})
	if err != nil {
		return err
	}
	u.tally.Files.Add(1)
	u.files = append(u.files, Member{Local: filepath.Join(u.root.Name(), name), Name: header.Name})
	return nil
}

// replace has create make a file or link under a name of its own, and then moves that to name.
func (u *unpacker) replace(name string, create func(partial string) error) error {
	if info, err := u.root.Lstat(name); err == nil && info.Mode().Type()&^fs.ModeSymlink != 0 {
		return fmt.Errorf("%s is not a regular file; name another target", filepath.Join(u.root.Name(), name))
	}
	partial := path.Join(path.Dir(name), ".pilotlight-"+rand.Text())
	err := create(partial)
	if err == nil {
		err = u.root.Rename(partial, name)
	}
	if err != nil {
		_ = u.root.Remove(partial) // It may never have been made.
	}
	return err
}

func (u *unpacker) finishFolders() (err error) {
	for _, header := range slices.Backward(u.folders) {
		err = cmp.Or(err, u.setModeAndTime(header.Name, header))
	}
	return err
}

// setModeAndTime never sets the setuid, setgid or sticky bit.
func (u *unpacker) setModeAndTime(name string, header *tar.Header) error {
	return cmp.Or(
		u.root.Chtimes(name, header.ModTime, header.ModTime),
		u.root.Chmod(name, header.FileInfo().Mode().Perm()),
	)
}
