// Package tree reads and changes a sandbox's workspace while the task's processes
// do too. It goes from folder to folder by descriptor and lets the kernel follow no
// link, so nothing that the task does leads it outside.
package tree

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/activation/symlink"
)

// Tree is one workspace.
type Tree struct {
	dir           string
	stagingPrefix string
	now           func() time.Time

	mu sync.Mutex // held while folders are open, so that no one sees a widened mode

	scanning sync.Mutex // guards the rest
	// source and dependencies are what Changes compares the disk with.
	source, dependencies *index
	// last is what Scan compares it with.
	last snapshot
}

// Open takes the workspace's directory.
func Open(dir string) (*Tree, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	return &Tree{
		dir: dir, stagingPrefix: ".incoming-" + rand.Text(), now: time.Now,
		source: newIndex(), dependencies: newIndex(),
	}, nil
}

// StagingPrefix starts the names of files that are still arriving. No scan or listing sees one, at any depth.
func (t *Tree) StagingPrefix() string { return t.stagingPrefix }

// descent says what to do about the folders on the way to a name.
type descent int

const (
	reading   descent = iota
	changing          // make them writable
	creating          // also make those that are missing
	replacing         // also remove what stands in their place
)

// at calls do with the folder that holds path, and path's last name. For "" those are the top and ".".
func (t *Tree) at(path protocol.Path, how descent, do func(parent folder, name string) error) error {
	rights := uint32(toChange)
	if how == reading {
		rights = toRead
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	current, err := folder{fd: unix.AT_FDCWD}.enter(t.dir, rights)
	if err != nil {
		return err
	}
	defer func() { current.close() }()
	if path == "" {
		return do(current, ".")
	}
	names := strings.Split(string(path), "/")
	for _, name := range names[:len(names)-1] {
		next, err := current.enter(name, rights)
		if how >= creating && errors.Is(err, unix.ENOENT) || how == replacing && errors.Is(err, unix.ENOTDIR) {
			if err = current.makeFolder(name, 0o755); err == nil {
				next, err = current.enter(name, rights)
			}
		}
		if err != nil {
			return err
		}
		current.close()
		current = next
	}
	return do(current, names[len(names)-1])
}

var errOutside = errors.New("a symlink leads outside the workspace")

// resolve follows the links in path, as a command would, while they stay in the workspace.
func (t *Tree) resolve(path protocol.Path) (protocol.Path, error) {
	inside := func(absolute string) (protocol.Path, bool) {
		rest, ok := strings.CutPrefix(absolute+"/", t.dir+"/")
		return protocol.Path(strings.TrimSuffix(rest, "/")), ok
	}
	absolute, err := symlink.Resolve(t.dir+"/"+string(path), func(absolute string) (target string, err error) {
		link, ok := inside(absolute)
		if !ok || link == "" {
			return "", nil
		}
		err = t.at(link, reading, func(parent folder, name string) (err error) {
			target, err = parent.readlink(name)
			return err
		})
		if gone(err) || errors.Is(err, unix.EINVAL) {
			return "", nil
		}
		return target, err
	})
	if err != nil {
		return "", err
	}
	resolved, ok := inside(absolute)
	if !ok {
		return "", errOutside
	}
	if resolved != "" {
		err = resolved.Check()
	}
	return resolved, err
}

func (t *Tree) open(path protocol.Path) (file *os.File, st unix.Stat_t, err error) {
	err = t.at(path, reading, func(parent folder, name string) (err error) {
		file, st, err = parent.openFile(name)
		return err
	})
	return file, st, err
}

func permissions(st unix.Stat_t) fs.FileMode { return fs.FileMode(st.Mode) & fs.ModePerm }

// Get opens a regular file, following links.
func (t *Tree) Get(path protocol.Path) (protocol.FileHead, *os.File, error) {
	if err := path.Check(); err != nil {
		return protocol.FileHead{}, nil, err
	}
	resolved, err := t.resolve(path)
	if err != nil {
		return protocol.FileHead{}, nil, refusal(path, err)
	}
	file, st, err := t.open(resolved)
	if errors.Is(err, unix.ENOTDIR) {
		err = unix.ENOENT
	}
	return protocol.FileHead{Size: st.Size, Mode: permissions(st)}, file, refusal(path, err)
}

// Read opens a regular file at a checked path, following no link. The file is nil if it is Missing.
//
// Deprecated: Use ReadAll, which costs less for each file.
func (t *Tree) Read(path protocol.Path) (protocol.FileHead, *os.File, error) {
	file, st, err := t.open(path)
	if gone(err) {
		return protocol.FileHead{Missing: true}, nil, nil
	}
	return protocol.FileHead{Size: st.Size, Mode: permissions(st)}, file, refusal(path, err)
}

// refusal gives an error its code, and the path that it is about.
func refusal(path protocol.Path, err error) error {
	code := protocol.Failed
	switch {
	case err == nil:
		return nil
	case protocol.CodeOf(err) != "":
		code = protocol.CodeOf(err)
	case errors.Is(err, unix.ENOENT):
		code = protocol.NotFound
	case gone(err) || errors.Is(err, unix.EISDIR) || errors.Is(err, errOutside):
		code = protocol.Invalid
	case errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT):
		code = protocol.TooLarge
	}
	return protocol.Errorf(code, "path %q: %v", path, err)
}
