package backend

import (
	"io"
	"net/http"

	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/internal/telemetry"
)

// Traceable reports whether a request may have a span. One that only listens would hold it for hours.
func Traceable(r *http.Request) bool {
	return r.Method == http.MethodPost && r.Header.Get(mcpwire.MethodHeader) != mcpwire.MethodListen
}

// traced gives a sampled call's requests a span each, which lasts until the answer is closed.
// With propagate, the server can continue the trace.
func traced(next http.RoundTripper, propagate bool) http.RoundTripper {
	return roundTripper(func(out *http.Request) (*http.Response, error) {
		if !telemetry.SpanOf(out.Context()).Recording() || !Traceable(out) {
			return next.RoundTrip(out)
		}
		_, span := telemetry.Call(out.Context(), "upstream")
		if propagate {
			span.Inject(out.Header)
		}
		response, err := next.RoundTrip(out)
		if err != nil {
			span.FailIf(true)
			span.End()
			return nil, err
		}
		span.Answered(response.StatusCode)
		response.Body = tracedBody{response.Body, span}
		return response, nil
	})
}

type tracedBody struct {
	io.ReadCloser
	span telemetry.Span
}

func (b tracedBody) Close() error {
	defer b.span.End()
	return b.ReadCloser.Close()
}
