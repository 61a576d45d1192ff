// Package meter measures what a container uses: processor and memory from its cgroup, of either version,
// and the disk from one tree. When to take a sample is left to the caller.
package meter

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
)

const (
	// walkRestFactor keeps the measuring of a large tree to a hundredth of the time.
	walkRestFactor = 100
	// maxWalkRest is the longest that the disk's figure stays as it is.
	maxWalkRest = 5 * time.Minute
)

// counter is a number in a cgroup's file: the one after name, or with no name the whole file.
type counter struct {
	file *os.File
	name string
}

func (c counter) read() int64 {
	var text [8 << 10]byte
	n, _ := c.file.ReadAt(text[:], 0) // always short
	for line := range strings.Lines(string(text[:n])) {
		if value, ok := strings.CutPrefix(line, c.name); ok {
			number, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
			return number
		}
	}
	return 0
}

// counterName is a counter before its file is open.
type counterName struct{ file, name string }

// layouts say where each version of cgroups has the processor time, the memory in use, and the page cache within that.
var layouts = []struct {
	cpu, memory, cache counterName
	cpuUnit            time.Duration
}{
	{ // version 2
		cpu:     counterName{"cpu.stat", "usage_usec "},
		memory:  counterName{"memory.current", ""},
		cache:   counterName{"memory.stat", "file "},
		cpuUnit: time.Microsecond,
	},
	{ // version 1
		cpu:     counterName{"cpuacct/cpuacct.usage", ""},
		memory:  counterName{"memory/memory.usage_in_bytes", ""},
		cache:   counterName{"memory/memory.stat", "total_cache "},
		cpuUnit: time.Nanosecond,
	},
}

// Meter keeps the last protocol.MaxSamples samples.
type Meter struct {
	// cpu.file is nil without a cgroup.
	cpu, memory, cache counter
	cpuUnit            time.Duration

	mu      sync.Mutex // guards the rest
	samples []protocol.Sample
	// The next sample's processor time counts from cpuTime, which was read at cpuAt.
	cpuTime   int64
	cpuAt     time.Time
	diskBytes int64
	nextWalk  time.Time
}

// OpenOwn is Open for this process's cgroup.
func OpenOwn() *Meter {
	const mount = "/sys/fs/cgroup"
	// Without a cgroup namespace, version 2 shows the whole machine there.
	membership, _ := os.ReadFile("/proc/self/cgroup")
	if path, onlyV2 := strings.CutPrefix(string(membership), "0::"); onlyV2 {
		if m := Open(mount + strings.TrimSpace(path)); m.cpu.file != nil {
			return m
		}
	}
	return Open(mount)
}

// Open keeps the files of the cgroup at dir open, so the Meter works after a chroot.
func Open(dir string) *Meter {
	for _, layout := range layouts {
		names := []counterName{layout.cpu, layout.memory, layout.cache}
		var counters []counter
		for _, c := range names {
			if file, err := os.Open(filepath.Join(dir, c.file)); err == nil {
				counters = append(counters, counter{file, c.name})
			}
		}
		if len(counters) == len(names) {
			m := &Meter{cpu: counters[0], memory: counters[1], cache: counters[2], cpuUnit: layout.cpuUnit}
			m.Skip()
			return m
		}
		for _, c := range counters {
			_ = c.file.Close()
		}
	}
	return &Meter{}
}

// Skip leaves the processor time so far out of the next sample.
func (m *Meter) Skip() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.cpu.file != nil {
		m.cpuTime, m.cpuAt = m.cpu.read(), time.Now()
	}
}

// Record keeps a sample.
func (m *Meter) Record(tree string) {
	if m.cpu.file == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	sample, cpuTime := m.take(tree)
	m.cpuTime, m.cpuAt = cpuTime, sample.At
	m.samples = append(m.samples[max(len(m.samples)-protocol.MaxSamples+1, 0):], sample)
}

// Samples returns those that were kept, and one of this moment.
func (m *Meter) Samples(tree string) ([]protocol.Sample, error) {
	if m.cpu.file == nil {
		return nil, protocol.Errorf(protocol.NotFound, "the sandbox's runtime shows it no cgroup, so it has no metrics")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	now, _ := m.take(tree)
	return append(slices.Clone(m.samples), now), nil
}

func (m *Meter) take(tree string) (_ protocol.Sample, cpuTime int64) {
	if began := time.Now(); began.After(m.nextWalk) {
		m.diskBytes = diskBytes(tree)
		m.nextWalk = began.Add(min(walkRestFactor*time.Since(began), maxWalkRest))
	}
	cpuTime, cache, now := m.cpu.read(), m.cache.read(), time.Now()
	used := time.Duration(cpuTime-m.cpuTime) * m.cpuUnit
	return protocol.Sample{
		At: now, MilliCPU: int64(1000 * used / max(now.Sub(m.cpuAt), 1)),
		MemoryBytes: max(m.memory.read()-cache, 0), CacheBytes: cache, DiskBytes: m.diskBytes,
	}, cpuTime
}

// diskBytes leaves out what it cannot read, and what lies beyond protocol.MaxNames names.
func diskBytes(tree string) (total int64) {
	names := 0
	// With the slash, a tree that is itself a link is entered.
	_ = filepath.WalkDir(tree+"/", func(_ string, entry fs.DirEntry, err error) error {
		names++
		if names > protocol.MaxNames {
			return fs.SkipAll
		}
		if err == nil {
			if info, err := entry.Info(); err == nil {
				total += info.Sys().(*syscall.Stat_t).Blocks * 512
			}
		}
		return nil
	})
	return total
}
