package meter

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
)

func write(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestEitherVersionOfCgroupsIsRead(t *testing.T) {
	t.Parallel()
	// In each, half an hour of processor time passes.
	for version, files := range map[string]struct{ before, after map[string]string }{
		"v2": {
			map[string]string{
				"cpu.stat": "usage_usec 5\nuser_usec 1\n", "memory.current": "900\n",
				"memory.stat": "anon 1\nfile_mapped 2\nfile 300\n",
			},
			map[string]string{"cpu.stat": "usage_usec 1800000005\nuser_usec 1\n"},
		},
		"v1": {
			map[string]string{
				"cpuacct/cpuacct.usage": "5\n", "memory/memory.usage_in_bytes": "900\n",
				"memory/memory.stat": "cache 1\ntotal_cache 300\n",
			},
			map[string]string{"cpuacct/cpuacct.usage": "1800000000005\n"},
		},
	} {
		cgroup, tree := t.TempDir(), t.TempDir()
		write(t, cgroup, files.before)
		write(t, tree, map[string]string{"deep/file": strings.Repeat("x", 1<<20)})
		m := Open(cgroup)
		m.cpuAt = m.cpuAt.Add(-time.Hour)
		write(t, cgroup, files.after)
		m.Record(tree)
		samples, err := m.Samples(tree)
		if err != nil || len(samples) != 2 {
			t.Fatalf("%s: %v, %v", version, samples, err)
		}
		first, now := samples[0], samples[1]
		if first.MilliCPU < 450 || first.MilliCPU > 500 || now.MilliCPU != 0 ||
			now.MemoryBytes != 600 || now.CacheBytes != 300 || now.DiskBytes < 1<<20 || now.DiskBytes > 2<<20 {
			t.Errorf("%s: %+v", version, samples)
		}
		for range protocol.MaxSamples {
			m.Record(tree)
		}
		if len(m.samples) != protocol.MaxSamples || m.samples[0] == first {
			t.Errorf("%s: %d samples are kept, from %+v", version, len(m.samples), m.samples[0])
		}
	}
}

func TestWithoutACgroupThereAreNoFigures(t *testing.T) {
	t.Parallel()
	m := Open(t.TempDir())
	m.Record(t.TempDir())
	if samples, err := m.Samples(t.TempDir()); protocol.CodeOf(err) != protocol.NotFound {
		t.Errorf("got %v, %v", samples, err)
	}
}
