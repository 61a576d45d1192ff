package e2b

import (
	"context"
	"errors"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/sandbox/internal/live"
)

const metricsTimeout = 10 * time.Second

type metricView struct {
	Timestamp     time.Time `json:"timestamp"`
	TimestampUnix int64     `json:"timestampUnix"`
	CPUCount      int64     `json:"cpuCount"`
	// CPUUsedPct is of the sandbox's limit.
	CPUUsedPct float64 `json:"cpuUsedPct"`
	MemUsed    int64   `json:"memUsed"`
	MemCache   int64   `json:"memCache"`
	MemTotal   int64   `json:"memTotal"`
	DiskUsed   int64   `json:"diskUsed"`
	DiskTotal  int64   `json:"diskTotal"`
}

// measureSandbox answers with the samples that the sandbox's pod has kept. A paused one has none.
func (s *Server) measureSandbox(c *gin.Context, sandbox live.Sandbox) error {
	query, err := rest.Query(c, "start", "end")
	if err != nil {
		return err
	}
	start, badStart := unixSeconds(query, "start", 0)
	end, badEnd := unixSeconds(query, "end", math.MaxInt64)
	if err := errors.Join(badStart, badEnd); err != nil {
		return err
	}
	views := []metricView{}
	if sandbox.State != live.StateRunning {
		c.JSON(http.StatusOK, views)
		return nil
	}
	ctx, cancel := context.WithTimeout(c.Request.Context(), metricsTimeout)
	defer cancel()
	samples, err := s.Live.Leases.Client(sandbox.Machine).Metrics(ctx)
	if protocol.CodeOf(err) == protocol.NotFound {
		return &rest.Error{Code: http.StatusNotImplemented, Slug: "not_offered", Message: err.Error()}
	}
	if err != nil {
		return err
	}
	milliCPU, memory := limitsOf(sandbox)
	if milliCPU == 0 {
		milliCPU = 1000
	}
	for _, sample := range samples {
		if at := sample.At.Unix(); start <= at && at <= end {
			views = append(views, metricView{
				Timestamp: sample.At.UTC(), TimestampUnix: at,
				CPUCount: wholeCPUs(milliCPU), CPUUsedPct: min(100*float64(sample.MilliCPU)/float64(milliCPU), 100),
				MemUsed: sample.MemoryBytes, MemCache: sample.CacheBytes, MemTotal: memory,
				DiskUsed: sample.DiskBytes, DiskTotal: s.Settings.Workspace.DiskBytes,
			})
		}
	}
	c.JSON(http.StatusOK, views)
	return nil
}

func unixSeconds(query map[string]string, name string, fallback int64) (int64, error) {
	text, given := query[name]
	if !given {
		return fallback, nil
	}
	seconds, err := strconv.ParseInt(text, 10, 64)
	if err != nil || seconds < 0 {
		return 0, rest.Invalid(name, "must be a Unix time in seconds")
	}
	return seconds, nil
}
