package paths

import (
	"encoding/binary"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/activation/protocol"
)

func testDisk(t testing.TB) Disk { return Disk{Home: t.TempDir(), StagingPrefix: ".incoming-"} }

func TestTheKernelsOverflowEndsAWatch(t *testing.T) {
	t.Parallel()
	n := notifier{folders: map[int]string{1: "."}}
	if err := n.handle(record{watch: -1, mask: unix.IN_Q_OVERFLOW}); !errors.Is(err, errOverflow) {
		t.Errorf("got %v", err)
	}
}

func TestAnAbandonedWatcherMakesRoom(t *testing.T) {
	t.Parallel()
	disk, watches, now := testDisk(t), NewWatches(), time.Now()
	watches.now = func() time.Time { return now }
	watches.open = protocol.MaxWatches - 2
	create := func(want protocol.Code) string {
		t.Helper()
		id, err := watches.Create(disk, protocol.WatchRequest{})
		if protocol.CodeOf(err) != want {
			t.Fatalf("got %v, want the code %q", err, want)
		}
		t.Cleanup(func() { _ = watches.Remove(id) })
		return id
	}
	polled, abandoned := create(""), create("")
	now = now.Add(protocol.WatcherIdleTimeout + time.Second)
	if _, err := watches.Poll(polled); err != nil {
		t.Fatal(err)
	}
	create("")
	create(protocol.Busy)
	if _, err := watches.Poll(abandoned); protocol.CodeOf(err) != protocol.NotFound {
		t.Errorf("polling the abandoned watcher: %v", err)
	}
}

// FuzzLocate compares the way to a path with the one that the standard library finds.
func FuzzLocate(f *testing.F) {
	disk := testDisk(f)
	err := errors.Join(
		os.MkdirAll(disk.Home+"/a/b", 0o755), os.Symlink("a/b", disk.Home+"/l"), os.Symlink("o", disk.Home+"/o"),
	)
	if err != nil {
		f.Fatal(err)
	}
	for _, seed := range []string{"", "a/b", "l/..", "l/../../l//.", "o", "none/../a", "a\x00", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		found, err := disk.locate(protocol.Path("./" + name))
		if err != nil {
			return
		}
		if !path.IsAbs(found.resolved) || path.Clean(found.resolved) != found.resolved {
			t.Fatalf("%q leads to %q", name, found.resolved)
		}
		if want, err := filepath.EvalSymlinks(disk.Home + "/" + name); err == nil && want != found.resolved {
			t.Fatalf("%q leads to %q, want %q", name, found.resolved, want)
		}
	})
}

func FuzzParseRecords(f *testing.F) {
	var seed []byte
	for _, field := range []uint32{1, unix.IN_CREATE, 0, 4} {
		seed = binary.NativeEndian.AppendUint32(seed, field)
	}
	f.Add(seed)
	f.Add(append(seed, "ab\x00\x00"...))
	f.Fuzz(func(t *testing.T, data []byte) {
		records, err := parseRecords(data)
		size := 0
		for _, r := range records {
			size += unix.SizeofInotifyEvent + len(r.name)
			if strings.Contains(r.name, "\x00") {
				t.Fatalf("the name %q has its padding", r.name)
			}
		}
		if size > len(data) || err == nil && len(data) > 0 && size == 0 {
			t.Fatalf("%d bytes gave %v", len(data), records)
		}
	})
}
