package tree

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// smallFileBytes is the size up to which a new file is checked in memory and written in one go.
const smallFileBytes = 256 << 10

// cursor reads or writes many files, and keeps the folder of the last one open, so that its neighbours cost
// few system calls. Whatever is out of the ordinary, such as a mode that shuts us out, it leaves to the Tree.
type cursor struct {
	tree *Tree
	how  descent

	path   protocol.Path
	folder *folder // nil if none is open
	buffer bytes.Buffer
}

func (t *Tree) newCursor(how descent) *cursor { return &cursor{tree: t, how: how} }

func (c *cursor) close() {
	if c.folder != nil {
		c.folder.close()
		c.folder = nil
	}
}

// moveTo opens the folder that holds path, and returns path's last name.
func (c *cursor) moveTo(path protocol.Path) (name string, ok bool) {
	if c.folder == nil || c.path != path.Parent() {
		c.close()
		c.path = path.Parent()
		_ = c.tree.at(path, c.how, func(parent folder, _ string) error { // On an error the Tree takes over.
			fd, err := unix.FcntlInt(uintptr(parent.fd), unix.F_DUPFD_CLOEXEC, 0)
			if err == nil {
				c.folder = &folder{fd: fd}
			}
			return err
		})
	}
	return string(path[strings.LastIndexByte(string(path), '/')+1:]), c.folder != nil
}

// open opens a regular file, following no link.
func (c *cursor) open(path protocol.Path) (io.ReadCloser, unix.Stat_t, error) {
	var st unix.Stat_t
	if name, ok := c.moveTo(path); ok {
		if fd, err := unix.Openat(c.folder.fd, name, openFlags, 0); err == nil {
			if unix.Fstat(fd, &st) == nil && is(st, unix.S_IFREG) {
				return descriptor(fd), st, nil
			}
			_ = unix.Close(fd)
		}
	}
	return c.tree.open(path)
}

// write replaces whatever is at the file's path.
func (c *cursor) write(file protocol.Entry, content io.Reader) (unix.Stat_t, error) {
	if file.Size <= smallFileBytes {
		c.buffer.Reset()
		if _, err := c.buffer.ReadFrom(protocol.Verified(content, file.Size, file.SHA256)); err != nil {
			return unix.Stat_t{}, err
		}
		if name, ok := c.moveTo(file.Path); ok {
			if st, err := c.folder.create(name, file, c.buffer.Bytes()); err == nil {
				return st, nil
			}
		}
		content = &c.buffer
	}
	return c.tree.writeFile(file.Path, file, content, replacing)
}

// create makes a file whose name is free, or leaves nothing.
func (f folder) create(name string, file protocol.Entry, content []byte) (st unix.Stat_t, err error) {
	fd, err := unix.Openat(f.fd, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, uint32(file.Mode))
	if err != nil {
		return st, err
	}
	written, err := unix.Write(fd, content)
	if err == nil && written < len(content) {
		err = io.ErrShortWrite
	}
	err = errors.Join(err, f.setModTime(name, file.ModTime), unix.Fstat(fd, &st))
	if err == nil && permissions(st) != file.Mode { // the umask took some away
		err = errors.Join(unix.Fchmod(fd, uint32(file.Mode)), unix.Fstat(fd, &st))
	}
	if err = errors.Join(err, unix.Close(fd)); err != nil {
		_ = f.remove(name)
	}
	return st, err
}

// descriptor is an open file. An os.File would spend two more system calls on it.
type descriptor int

func (d descriptor) Read(p []byte) (int, error) {
	n, err := unix.Read(int(d), p)
	if n == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	return max(n, 0), err
}

func (d descriptor) Close() error { return unix.Close(int(d)) }

// ReadAll visits the regular files at checked paths, following no link. A Missing one has no content.
func (t *Tree) ReadAll(paths []protocol.Path, visit func(protocol.FileHead, io.Reader) error) error {
	files := t.newCursor(reading)
	defer files.close()
	for _, path := range paths {
		file, st, err := files.open(path)
		if gone(err) {
			err = visit(protocol.FileHead{Missing: true}, nil)
		} else if err == nil {
			err = visit(protocol.FileHead{Size: st.Size, Mode: permissions(st)}, file)
			_ = file.Close()
		}
		if err != nil {
			return refusal(path, err)
		}
	}
	return nil
}
