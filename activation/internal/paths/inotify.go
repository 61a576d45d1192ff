package paths

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// record is one event as inotify gives it.
type record struct {
	watch        int // the watch descriptor of the folder
	mask, cookie uint32
	name         string // empty if it is about the folder itself
}

func (r record) has(bits uint32) bool { return r.mask&bits != 0 }

// parseRecords takes what one read returned. The kernel never splits a record.
func parseRecords(data []byte) ([]record, error) {
	var records []record
	for len(data) >= unix.SizeofInotifyEvent {
		header, rest := data[:unix.SizeofInotifyEvent], data[unix.SizeofInotifyEvent:]
		length := binary.NativeEndian.Uint32(header[12:])
		if int64(length) > int64(len(rest)) {
			break
		}
		name, _, _ := bytes.Cut(rest[:length], []byte{0})
		records = append(records, record{
			watch:  int(int32(binary.NativeEndian.Uint32(header))),
			mask:   binary.NativeEndian.Uint32(header[4:]),
			cookie: binary.NativeEndian.Uint32(header[8:]),
			name:   string(name),
		})
		data = rest[length:]
	}
	if len(data) > 0 {
		return nil, errors.New("inotify gave a part of an event")
	}
	return records, nil
}

const watchMask = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_DELETE | unix.IN_MOVE |
	unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW | unix.IN_EXCL_UNLINK

var (
	errOverflow = protocol.Errorf(protocol.TooLarge,
		"changes were lost: more than %d, or %d bytes of names, were unread; list the directory and watch it again",
		protocol.MaxWatchEvents, protocol.MaxWatchBytes)
	errTooManyFolders = protocol.Errorf(protocol.TooLarge,
		"a watch covers at most %d directories", protocol.MaxWatchedFolders)
	errNoInotify = protocol.Errorf(protocol.Busy,
		"the node allows no more watches (fs.inotify.max_user_instances and max_user_watches)")
	errFolderGone = protocol.Errorf(protocol.NotFound, "the watched directory was removed or moved")
)

// notifier turns the records of one inotify instance into events. It reads inotify itself, since a poll must
// see every change that came before it, and a library that reads in the background cannot promise that.
type notifier struct {
	disk      Disk
	fd        int
	root      string // resolved
	recursive bool

	folders map[int]string // by watch descriptor, relative to root, which is "."
	// staged has the suffixes of staged files that are between the two halves of their rename, by cookie.
	staged map[uint32]string
	// leaving is a folder that the last record moved away. The next tells whether it stayed below root.
	leaving       string
	leavingCookie uint32

	events []protocol.WatchEvent
	bytes  int // of their names
}

// add watches a folder, and those below it if the watch is recursive. With announce it reports what it finds
// in a folder that was not watched yet, since that may have appeared unseen.
func (n *notifier) add(folder string, announce bool) error {
	resolved := path.Join(n.root, folder)
	if err := checkProc(resolved); err != nil {
		return err
	}
	watch, err := unix.InotifyAddWatch(n.fd, resolved, watchMask)
	if errors.Is(err, unix.ENOSPC) {
		return errNoInotify
	}
	if err != nil {
		return err
	}
	_, known := n.folders[watch]
	n.folders[watch] = folder
	if len(n.folders) > protocol.MaxWatchedFolders {
		return errTooManyFolders
	}
	if !n.recursive {
		return nil
	}
	return n.disk.each(resolved, func(name string, st unix.Stat_t) error {
		name = path.Join(folder, name)
		if announce && !known {
			if err := n.emitFound(name, st); err != nil {
				return err
			}
		}
		if modeOf(st).IsDir() {
			return n.addBelow(name, announce)
		}
		return nil
	})
}

// addBelow is add for a folder below root, which may be gone again, or closed to the user.
func (n *notifier) addBelow(folder string, announce bool) error {
	if err := n.add(folder, announce); !missing(err) && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

func (n *notifier) emitFound(name string, st unix.Stat_t) error {
	if modeOf(st).IsRegular() && st.Size > 0 {
		return n.emit(name, protocol.OpCreate, protocol.OpWrite)
	}
	return n.emit(name, protocol.OpCreate)
}

// emit queues events. As inotify does, it drops one that repeats the last that is still unread.
func (n *notifier) emit(name string, ops ...protocol.WatchOp) error {
	for _, op := range ops {
		event := protocol.WatchEvent{Name: protocol.Path(name), Op: op}
		if len(n.events) > 0 && n.events[len(n.events)-1] == event {
			continue
		}
		if len(n.events) == protocol.MaxWatchEvents || n.bytes+len(name) > protocol.MaxWatchBytes {
			return errOverflow
		}
		n.events = append(n.events, event)
		n.bytes += len(name)
	}
	return nil
}

// handle takes one record. After an error the events are no longer complete.
func (n *notifier) handle(r record) error {
	if r.has(unix.IN_Q_OVERFLOW) {
		return errOverflow
	}
	n.settleMove(r)
	folder, watched := n.folders[r.watch]
	name := path.Join(folder, r.name)
	switch {
	case !watched:
		return nil
	case folder == "." && r.has(unix.IN_DELETE_SELF|unix.IN_MOVE_SELF|unix.IN_UNMOUNT|unix.IN_IGNORED):
		return errFolderGone
	case r.has(unix.IN_IGNORED):
		delete(n.folders, r.watch)
		return nil
	case r.name == "":
		return nil // its parent reports it
	case strings.HasPrefix(r.name, n.disk.StagingPrefix):
		if r.has(unix.IN_MOVED_FROM) && len(n.staged) < protocol.MaxWatchEvents {
			n.staged[r.cookie] = path.Ext(r.name)
		}
		return nil
	}
	if err := n.emit(name, n.opsOf(r)...); err != nil {
		return err
	}
	if !n.recursive || !r.has(unix.IN_ISDIR) || r.has(unix.IN_DELETE) {
		return nil
	}
	if r.has(unix.IN_MOVED_FROM) {
		n.leaving, n.leavingCookie = name, r.cookie
		return nil
	}
	return n.addBelow(name, true) // it is new here, or a change of its mode may have opened it
}

// opsOf reports a staged file that takes its place as what was done to it under its hidden name.
func (n *notifier) opsOf(r record) []protocol.WatchOp {
	switch {
	case r.has(unix.IN_MODIFY):
		return []protocol.WatchOp{protocol.OpWrite}
	case r.has(unix.IN_ATTRIB):
		return []protocol.WatchOp{protocol.OpChmod}
	case r.has(unix.IN_DELETE):
		return []protocol.WatchOp{protocol.OpRemove}
	case r.has(unix.IN_MOVED_FROM):
		return []protocol.WatchOp{protocol.OpRename}
	}
	suffix := n.staged[r.cookie]
	delete(n.staged, r.cookie)
	switch suffix {
	case createsSuffix:
		return []protocol.WatchOp{protocol.OpCreate, protocol.OpChmod, protocol.OpWrite}
	case replacesSuffix:
		return []protocol.WatchOp{protocol.OpWrite}
	}
	return []protocol.WatchOp{protocol.OpCreate}
}

// settleMove gives a folder that was moved its new name if next has that, and else stops watching it.
func (n *notifier) settleMove(next record) {
	if n.leaving == "" {
		return
	}
	parent, stayed := n.folders[next.watch]
	stayed = stayed && next.has(unix.IN_MOVED_TO) && next.cookie == n.leavingCookie
	for watch, folder := range n.folders {
		rest, below := strings.CutPrefix(folder+"/", n.leaving+"/")
		switch {
		case below && stayed:
			n.folders[watch] = path.Join(parent, next.name, rest)
		case below:
			_, _ = unix.InotifyRmWatch(n.fd, uint32(watch))
			delete(n.folders, watch)
		}
	}
	n.leaving = ""
}
