package paths

import (
	"context"
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// Watch collects the changes in a folder until they are taken.
type Watch struct {
	name    protocol.Path
	inotify *os.File
	// changed has a value when there may be something to take.
	changed chan struct{}

	mu       sync.Mutex // guards the rest
	notifier notifier
	buffer   []byte
	failure  error // ends the watch, after the events that came before it
}

func (d Disk) watch(request protocol.WatchRequest) (*Watch, error) {
	folder, err := d.locateFolder(request.Path)
	if err != nil {
		return nil, err
	}
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if errors.Is(err, unix.EMFILE) {
		return nil, errNoInotify
	}
	if err != nil {
		return nil, err
	}
	w := &Watch{
		name:    request.Path,
		inotify: os.NewFile(uintptr(fd), "inotify"),
		changed: make(chan struct{}, 1),
		buffer:  make([]byte, 16<<10),
		notifier: notifier{
			disk: d, fd: fd, root: folder.resolved, recursive: request.Recursive,
			folders: map[int]string{}, staged: map[uint32]string{},
		},
	}
	raw, err := w.inotify.SyscallConn()
	if err == nil {
		err = w.notifier.add(".", false)
	}
	if err != nil {
		_ = w.inotify.Close()
		return nil, err
	}
	// This collects whenever inotify has something, so new folders are watched also between two polls.
	go func() {
		_ = raw.Read(func(uintptr) bool { return w.collect() != nil })
		w.close()
	}()
	return w, nil
}

// collect reads all that inotify has, and returns the watch's failure.
func (w *Watch) collect() error {
	for {
		more, err := w.collectSome()
		if !more || err != nil {
			return err
		}
	}
}

func (w *Watch) collectSome() (more bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure != nil {
		return false, w.failure
	}
	n, err := unix.Read(w.notifier.fd, w.buffer)
	if errors.Is(err, unix.EAGAIN) {
		return false, nil
	}
	if err == nil {
		err = w.handleAll(w.buffer[:n])
	}
	w.failure = pathError(w.name, err)
	select {
	case w.changed <- struct{}{}:
	default:
	}
	return true, w.failure
}

func (w *Watch) handleAll(data []byte) error {
	records, err := parseRecords(data)
	if err != nil {
		return err
	}
	for _, r := range records {
		if err := w.notifier.handle(r); err != nil {
			return err
		}
	}
	return nil
}

// maxCatchUpReads is enough to empty a full inotify queue. Without it, a busy folder could keep take from returning.
const maxCatchUpReads = 1024

// take returns every change so far. It returns the watch's failure once no event is left.
func (w *Watch) take() ([]protocol.WatchEvent, error) {
	for range maxCatchUpReads {
		if more, _ := w.collectSome(); !more {
			break
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	events := w.notifier.events
	w.notifier.events, w.notifier.bytes = nil, 0
	if len(events) == 0 {
		return nil, w.failure
	}
	return events, nil
}

// Next waits for changes.
func (w *Watch) Next(ctx context.Context) ([]protocol.WatchEvent, error) {
	for {
		if events, err := w.take(); len(events) > 0 || err != nil {
			return events, err
		}
		select {
		case <-w.changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// close sets a failure first, so that nothing reads the descriptor afterwards.
func (w *Watch) close() {
	w.mu.Lock()
	if w.failure == nil {
		w.failure = protocol.Errorf(protocol.NotFound, "the watch has ended")
	}
	w.mu.Unlock()
	_ = w.inotify.Close()
}
