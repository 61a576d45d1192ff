package tree

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// search brings an index up to date with the disk, without reading content.
type search struct {
	ctx     context.Context
	tree    *Tree
	known   *index
	started time.Time
	// dependencies says that it looks for those, and not for the source.
	dependencies bool

	names, text       int
	foundDependencies bool
	// rechecks are files that look as they did, but may have been written again within one tick of the clock.
	rechecks []recheck
}

type recheck struct {
	before record
	now    *record
}

// children visits a folder's names. inside says that the folder is a dependency folder, or lies in one.
func (s *search) children(parent folder, prefix protocol.Path, inside bool) error {
	if err := s.ctx.Err(); err != nil {
		return err
	}
	return parent.each(func(name string) error {
		if strings.HasPrefix(name, s.tree.stagingPrefix) {
			return nil
		}
		if err := s.visit(parent, name, prefix+protocol.Path(name), inside); err != nil && !gone(err) {
			return err
		}
		return nil
	})
}

func (s *search) visit(parent folder, name string, path protocol.Path, inside bool) error {
	source := !inside || s.tree.source.has(path)
	if !source && !s.dependencies {
		return nil
	}
	if tooLong(path) {
		return &limitError{protocol.LimitPath, path}
	}
	st, err := parent.stat(name)
	if err != nil {
		return err
	}
	// Reproducible archives have the time 0, which here would mean that it is not known.
	entry := protocol.Entry{Path: path, Mode: permissions(st), ModTime: cmp.Or(st.Mtim.Nano(), 1)}
	switch {
	case is(st, unix.S_IFDIR):
		entry.Kind = protocol.Dir
		return s.folder(parent, name, entry, inside)
	case source && s.dependencies:
		return nil
	case is(st, unix.S_IFREG):
		entry.Kind, entry.Size = protocol.File, st.Size
		return s.file(entry, stampOf(st))
	case is(st, unix.S_IFLNK):
		target, err := parent.readlink(name)
		if errors.Is(err, unix.EINVAL) {
			return nil // no longer a link
		} else if err != nil {
			return err
		}
		entry.Kind, entry.Mode, entry.Target = protocol.Symlink, 0, protocol.Path(target)
		_, err = s.note(entry)
		return err
	}
	return nil
}

func (s *search) folder(parent folder, name string, entry protocol.Entry, inside bool) error {
	child, err := parent.enter(name, toRead)
	if err != nil {
		return err
	}
	defer child.close()
	entry.Dependency = !inside && isDependencyFolder(parent, child, entry.Path)
	inside = inside || entry.Dependency
	s.foundDependencies = s.foundDependencies || inside
	if s.dependencies && !inside {
		return s.children(child, entry.Path+"/", false)
	}
	if inside && !s.dependencies {
		entry.ModTime = 0 // or what tools do in it would be a change of the source
	}
	r, err := s.note(entry)
	if err != nil {
		return err
	}
	if inside && !s.dependencies && !r.filled {
		return nil
	}
	r.filled = true
	return s.children(child, entry.Path+"/", inside)
}

// see counts an entry against the limits, and returns its record.
func (s *search) see(entry protocol.Entry) (*record, error) {
	s.names++
	s.text += len(entry.Path) + len(entry.Target)
	if s.names > protocol.MaxNames || s.text > protocol.MaxNamesBytes {
		return nil, &limitError{protocol.LimitEntries, entry.Path}
	}
	r := s.known.recordOf(entry.Path)
	r.seen = s.known.clock
	return r, nil
}

// note records a folder or a symlink.
func (s *search) note(entry protocol.Entry) (*record, error) {
	r, err := s.see(entry)
	if err == nil && r.Entry != entry {
		r.item, r.changed = item{Entry: entry}, s.known.clock
	}
	return r, err
}

func (s *search) file(entry protocol.Entry, now stamp) error {
	r, err := s.see(entry)
	if err != nil {
		return err
	}
	if r.Kind == protocol.File && r.stamp == now {
		if r.settled {
			return nil
		}
		s.rechecks = append(s.rechecks, recheck{before: *r, now: r})
	}
	r.item, r.changed = item{Entry: entry, stamp: now, settled: now.settledAt(s.started)}, s.known.clock
	return nil
}

// isDependencyFolder takes the folder at path, and the one that holds it.
func isDependencyFolder(parent, child folder, path protocol.Path) bool {
	exists := func(relative string) bool {
		_, err := parent.stat(relative)
		return err == nil
	}
	tagged := func() bool {
		tag, _, err := child.openFile(protocol.CacheTag)
		if err != nil {
			return false
		}
		defer tag.Close()
		start := make([]byte, len(protocol.CacheSignature))
		_, err = io.ReadFull(tag, start)
		return err == nil && string(start) == protocol.CacheSignature
	}
	return protocol.IsDependencyFolder(path, exists, tagged)
}
