package server

import (
	"net/http"
	"time"

	"github.com/agentarea/pilotlight/activation/internal/meter"
	"github.com/agentarea/pilotlight/activation/protocol"
)

// registerMetrics runs before any chroot, which would hide the cgroup. The sampling ends with the process.
func (s *server) registerMetrics(mux *http.ServeMux) {
	usage := meter.OpenOwn()
	go func() {
		for range time.Tick(protocol.SampleInterval) {
			if ready := s.sandbox.Load(); ready != nil && s.task.Load() != nil {
				usage.Record(ready.userHome)
			} else {
				usage.Skip()
			}
		}
	}()
	handle(s, mux, protocol.MetricsRoute, func(c call, _ struct{}) error { return c.answer(usage.Samples(c.userHome)) })
}
