package execution

import (
	"os"
	"strconv"
	"strings"
)

// Memory counts the processes of this container that the kernel killed for lack of memory.
type Memory struct{ events *os.File }

// WatchMemory must be called before a chroot. Without a cgroup to read, the count stays 0.
func WatchMemory() *Memory {
	for _, path := range []string{"/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"} { // v2, v1
		if events, err := os.Open(path); err == nil {
			return &Memory{events}
		}
	}
	return &Memory{}
}

// Kills is the count so far.
func (m *Memory) Kills() int {
	if m.events == nil {
		return 0
	}
	var text [512]byte
	n, _ := m.events.ReadAt(text[:], 0) // always short
	for line := range strings.Lines(string(text[:n])) {
		if value, ok := strings.CutPrefix(line, "oom_kill "); ok {
			count, _ := strconv.Atoi(strings.TrimSpace(value))
			return count
		}
	}
	return 0
}
