package server_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
)

func (b box) pollWatcher(id string) []string {
	var events []string
	for _, event := range ok(b.PollWatcher(b.t.Context(), id)) {
		events = append(events, fmt.Sprintf("%s %s", event.Op, event.Name))
	}
	return events
}

func (b box) expectEvents(id, want string) {
	b.t.Helper()
	if got := strings.Join(b.pollWatcher(id), ", "); got != want {
		b.t.Errorf("got the events %q, want %q", got, want)
	}
}

func TestAPollHasEveryChangeBeforeIt(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.run(`mkdir -p top/below`)
	id := ok(b.CreateWatcher(t.Context(), protocol.WatchRequest{Path: "top"}))
	expectCode(t, "a new file", b.writePath("top/file", "one"), "")
	b.expectEvents(id, "create file, chmod file, write file")
	expectCode(t, "an old file", b.writePath("top/file", "two"), "")
	b.expectEvents(id, "write file")
	b.run(`cd top; touch below/unseen; chmod 600 file; mv file $'\xff'; rm $'\xff'`)
	b.expectEvents(id, "chmod file, rename file, create \xff, remove \xff")
	b.expectEvents(id, "")

	b.run(`rm -r top`)
	b.expectEvents(id, "remove below")
	_, err := b.PollWatcher(t.Context(), id)
	expectCode(t, "a folder that is gone", err, protocol.NotFound)
	expectCode(t, "removing the watcher", b.RemoveWatcher(t.Context(), id), "")
	expectCode(t, "removing it again", b.RemoveWatcher(t.Context(), id), protocol.NotFound)
}

func TestARecursiveWatchFollowsFolders(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.run(`mkdir -p top/old/deep outside/deep; echo text >outside/deep/file`)
	id := ok(b.CreateWatcher(t.Context(), protocol.WatchRequest{Path: "top", Recursive: true}))
	b.run(`mv top/old top/new`)
	b.expectEvents(id, "rename old, create new")
	b.run(`: >top/new/deep/file; mv top/new gone; rm gone/deep/file`)
	b.expectEvents(id, "create new/deep/file, rename new")
	b.run(`mv outside top/in`)
	b.expectEvents(id, "create in, create in/deep, create in/deep/file, write in/deep/file")

	// The file may be there before its folders are watched.
	expectCode(t, "writing", b.writePath("top/a/b/c/file", "text"), "")
	if got := b.pollWatcher(id); !slices.Contains(got, "create a/b") || !slices.Contains(got, "write a/b/c/file") {
		t.Errorf("got the events %q", got)
	}
}

func TestAWatcherThatFallsBehindFails(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	id := ok(b.CreateWatcher(t.Context(), protocol.WatchRequest{}))
	b.run(fmt.Sprintf(`exec 3>a 4>b; for ((i = 0; i < %d; i++)); do echo >&3; echo >&4; done`, protocol.MaxWatchEvents))
	if got := b.pollWatcher(id); len(got) == 0 || len(got) > protocol.MaxWatchEvents {
		t.Errorf("got %d events before the gap", len(got))
	}
	_, err := b.PollWatcher(t.Context(), id)
	expectCode(t, "the poll at the gap", err, protocol.TooLarge)
}

func TestAWatchStreamsAndGivesUpItsPlace(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.run(`mkdir top; touch file`)
	for path, want := range map[protocol.Path]protocol.Code{"file": protocol.Invalid, "none": protocol.NotFound} {
		_, err := b.Watch(t.Context(), protocol.WatchRequest{Path: path})
		expectCode(t, string(path), err, want)
	}
	request := protocol.WatchRequest{Path: "top"}
	watch, abandoned := ok(b.Watch(t.Context(), request)), ok(b.Watch(t.Context(), request))
	defer watch.Close()
	for range protocol.MaxWatches - 2 {
		ok(b.CreateWatcher(t.Context(), request))
	}
	_, err := b.CreateWatcher(t.Context(), request)
	expectCode(t, "one watch too many", err, protocol.Busy)
	_ = abandoned.Close()
	for deadline := time.Now().Add(time.Minute); err != nil && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
		_, err = b.CreateWatcher(t.Context(), request)
	}
	expectCode(t, "a watch after another's caller hung up", err, "")

	b.run(`mkdir top/made; mv top moved`)
	if got := ok(watch.Next()); got != (protocol.WatchEvent{Name: "made", Op: protocol.OpCreate}) {
		t.Errorf("got %v", got)
	}
	_, err = watch.Next()
	expectCode(t, "a folder that was moved", err, protocol.NotFound)
}
