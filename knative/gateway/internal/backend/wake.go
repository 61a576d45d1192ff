package backend

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/agentarea/pilotlight/internal/telemetry"
	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/instance"
)

// wakes times each wake once, however many requests wait for it.
type wakes struct {
	durations telemetry.Durations
	// begun holds, by id, the entries that still say Sleeping although a request has left to wake their instance.
	begun sync.Map
}

func newWakes(t telemetry.Telemetry) *wakes {
	return &wakes{durations: t.Durations("pilotlight_wake_duration_seconds",
		"How long the request that woke an instance waited for its pod.",
		telemetry.NewLabel("outcome", call.OK, call.Failed, call.Cancelled))}
}

// wake times the first request that leaves for a sleeping instance. Any other request has a nil wake.
type wake struct {
	wakes *wakes
	entry *directory.Entry
	began time.Time
	span  telemetry.Span
	once  sync.Once
}

// begin puts a request that wakes its instance under the wake's span.
func (w *wakes) begin(out *request) *wake {
	entry := out.entry
	if entry.Current().Phase != instance.Sleeping {
		return nil
	}
	if _, already := w.begun.LoadOrStore(entry.ID, entry); already {
		return nil
	}
	context.AfterFunc(entry.Outdated, func() { w.begun.CompareAndDelete(entry.ID, entry) })
	ctx, span := telemetry.Step(out.Context(), "wake")
	out.Request = out.WithContext(ctx)
	return &wake{wakes: w, entry: entry, began: time.Now(), span: span}
}

// sawStatus ends the wake once a pod is ready, so that a slow first answer does not pass for a slow start.
func (w *wake) sawStatus(status instance.Status) {
	if w != nil && status.Phase == instance.Running {
		w.end(call.OK)
	}
}

// sawAnswer takes the outcome of the request, whose context is ctx.
func (w *wake) sawAnswer(ctx context.Context, response *http.Response, err error) {
	switch {
	case w == nil:
	case err == nil && response.StatusCode < http.StatusBadGateway:
		w.end(call.OK)
	case err != nil && errors.Is(context.Cause(ctx), context.Canceled):
		w.end(call.Cancelled)
	default:
		w.end(call.Failed)
	}
}

func (w *wake) end(outcome string) {
	w.once.Do(func() {
		if outcome != call.OK {
			w.wakes.begun.CompareAndDelete(w.entry.ID, w.entry)
		}
		w.wakes.durations.Observe(time.Since(w.began), outcome)
		w.span.FailIf(outcome == call.Failed)
		w.span.End()
	})
}
