package live

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
)

const (
	// windowBytes is how far a program may write ahead of its fastest listener.
	windowBytes = 128 << 10
	// stallTimeout is how long a listener that takes nothing may hold a program back.
	stallTimeout = 30 * time.Second
)

var errLagging = protocol.Errorf(protocol.TooLarge,
	"this listener fell more than %d MiB behind the process's output, and was cut off; the process runs on",
	protocol.MaxLagBytes>>20)

// broadcast hands one process's output to its listeners. Each gets all of it from where it began, or an error.
// The fastest sets the program's pace, so a lone listener loses nothing by being slow, and delays no other.
type broadcast struct {
	mu        sync.Mutex // guards the fields below, and those of the listeners
	changed   *sync.Cond
	listeners []*Listener
	backlog   queue // the latest output that nobody has heard; empty while there are listeners
	unpaced   bool
	end       *protocol.ProcessEnd
}

// Listener follows the output of a process.
type Listener struct {
	PID int

	from    *broadcast
	unheard queue
	// behindSince is when it last took a chunk, or had none to take.
	behindSince time.Time
	cutOff      bool
}

func newBroadcast() *broadcast {
	b := &broadcast{}
	b.changed = sync.NewCond(&b.mu)
	return b
}

// update makes a change under the lock, and wakes all who wait.
func (b *broadcast) update(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	b.changed.Broadcast()
}

func (b *broadcast) wake() { b.update(func() {}) }

// stopPacing keeps listeners from delaying the end of a process.
func (b *broadcast) stopPacing() { b.update(func() { b.unpaced = true }) }

func (b *broadcast) finish(end protocol.ProcessEnd) { b.update(func() { b.end = &end }) }

func (b *broadcast) listen(pid int) (*Listener, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.listeners) >= protocol.MaxListeners {
		return nil, protocol.Errorf(protocol.Busy, "the process has %d listeners, which is its limit", len(b.listeners))
	}
	l := &Listener{PID: pid, from: b, unheard: b.backlog, behindSince: time.Now()}
	b.backlog, b.listeners = queue{}, append(b.listeners, l)
	b.changed.Broadcast()
	return l, nil
}

// publish waits for room, and copies data.
func (b *broadcast) publish(stream protocol.Stream, data []byte) {
	if len(data) == 0 {
		return
	}
	chunk := protocol.ProcessEvent{Stream: stream, Data: bytes.Clone(data)}
	b.mu.Lock()
	defer b.mu.Unlock()
	for delay := b.delay(); delay > 0; delay = b.delay() {
		timer := time.AfterFunc(delay, b.wake)
		b.changed.Wait()
		timer.Stop()
	}
	defer b.changed.Broadcast()
	if len(b.listeners) == 0 {
		b.backlog.push(chunk)
		b.backlog.keepLast(protocol.BacklogBytes)
		return
	}
	for _, l := range slices.Clone(b.listeners) {
		if l.unheard.size == 0 {
			l.behindSince = time.Now()
		}
		l.unheard.push(chunk)
		if l.unheard.size > protocol.MaxLagBytes {
			l.cutOff = true
			b.remove(l)
		}
	}
}

// delay is how long the program must wait before it may write more. It is 0 as soon as any listener has room.
func (b *broadcast) delay() (longest time.Duration) {
	for _, l := range b.listeners {
		if b.unpaced || l.unheard.size < windowBytes {
			return 0
		}
		longest = max(longest, stallTimeout-time.Since(l.behindSince))
	}
	return longest
}

// remove keeps for the next listener what the last one has not heard.
func (b *broadcast) remove(l *Listener) {
	place := slices.Index(b.listeners, l)
	if place < 0 {
		return
	}
	b.listeners = slices.Delete(b.listeners, place, place+1)
	if len(b.listeners) == 0 {
		b.backlog = l.unheard
		b.backlog.keepLast(protocol.BacklogBytes)
	}
	l.unheard = queue{}
}

// Next waits for output or for the End, which comes last. more says that another event is ready.
func (l *Listener) Next(ctx context.Context) (event protocol.ProcessEvent, more bool, err error) {
	b := l.from
	defer context.AfterFunc(ctx, b.wake)()
	b.mu.Lock()
	defer b.mu.Unlock()
	for {
		switch {
		case ctx.Err() != nil:
			return event, false, ctx.Err()
		case l.cutOff:
			return event, false, errLagging
		case l.unheard.size > 0:
			event, l.behindSince = l.unheard.pop(), time.Now()
			b.changed.Broadcast()
			return event, l.unheard.size > 0 || b.end != nil, nil
		case b.end != nil:
			return protocol.ProcessEvent{End: b.end}, false, nil
		}
		b.changed.Wait()
	}
}

// Close stops listening.
func (l *Listener) Close() { l.from.update(func() { l.from.remove(l) }) }
