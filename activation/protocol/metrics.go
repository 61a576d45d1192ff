package protocol

import (
	"context"
	"time"
)

// MetricsRoute is described by Client.Metrics.
var MetricsRoute = Route{"/v1/metrics", ScopeExecute}

// A pod takes a Sample every SampleInterval once it has its task, and keeps the last MaxSamples.
const (
	SampleInterval = 5 * time.Second
	MaxSamples     = 720
)

// Sample is what a pod's container used at one time.
type Sample struct {
	At time.Time `json:"at"`
	// MilliCPU is the mean since the sample before, in thousandths of a core.
	MilliCPU int64 `json:"milli_cpu"`
	// MemoryBytes leaves out the page cache, which is CacheBytes.
	MemoryBytes int64 `json:"memory_bytes"`
	CacheBytes  int64 `json:"cache_bytes"`
	// DiskBytes is what the files of WorkspaceDir take. A large tree is measured less often than it is sampled.
	DiskBytes int64 `json:"disk_bytes"`
}

// Metrics returns the samples that the pod has kept, oldest first, and one of this moment.
func (c Client) Metrics(ctx context.Context) ([]Sample, error) {
	samples, err := call[[]Sample](ctx, c, MetricsRoute, struct{}{})
	return samples[max(len(samples)-MaxSamples-1, 0):], err
}
