package harness

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	commonv1 "go.opentelemetry.io/proto/otlp/common/v1"
	tracev1 "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/agentarea/pilotlight/hack/node"
)

// callerSpan is the id of the test's own span, in every trace.
const callerSpan = "00f067aa0ba902b7"

// Span is one that the collector has received.
type Span struct {
	Trace, ID, Name string
	Duration        time.Duration
	// Attributes include those of the program that sent it.
	Attributes map[string]string
	// Parent is nil for a span that is directly under the test's.
	Parent *Span

	parentID string
}

// Path names the spans from the test's down to this one, each after its program.
func (s *Span) Path() string {
	name := strings.TrimPrefix(s.Attributes["service.name"], "pilotlight-") + ":" + s.Name
	if s.Parent == nil {
		return name
	}
	return s.Parent.Path() + " > " + name
}

// Collector is the OTLP listener that the chart's ci/local-values.yaml names. One test at a time can have it.
type Collector struct {
	mu       sync.Mutex
	spans    []Span
	received []byte
}

// Collect listens until the test ends.
func (s *Stack) Collect(t testing.TB) *Collector {
	t.Helper()
	listener, err := s.Listen("tcp", net.JoinHostPort(node.Address, "4318"))
	Must(t, err)
	c := &Collector{}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/traces", c.receive)
	server := &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // It ends at Close.
	t.Cleanup(func() { _ = server.Close() })
	return c
}

func (c *Collector) receive(w http.ResponseWriter, r *http.Request) {
	var data tracev1.TracesData
	body, err := io.ReadAll(r.Body)
	if err != nil || proto.Unmarshal(body, &data) != nil {
		http.Error(w, "not OTLP", http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.received = append(c.received, body...)
	for _, program := range data.ResourceSpans {
		for _, scope := range program.ScopeSpans {
			for _, span := range scope.Spans {
				c.spans = append(c.spans, Span{
					Trace: hex.EncodeToString(span.TraceId), ID: hex.EncodeToString(span.SpanId), parentID: hex.EncodeToString(span.ParentSpanId),
					Name: span.Name, Attributes: texts(slices.Concat(program.Resource.GetAttributes(), span.Attributes)),
					Duration: time.Duration(span.EndTimeUnixNano - span.StartTimeUnixNano), //nolint:gosec // Spans are short.
				})
			}
		}
	}
}

func texts(attributes []*commonv1.KeyValue) map[string]string {
	byKey := map[string]string{}
	for _, attribute := range attributes {
		byKey[attribute.Key] = attribute.Value.GetStringValue()
	}
	return byKey
}

// NewTrace returns a trace's id, and the traceparent header that has it sampled.
func NewTrace() (id, traceparent string) {
	id = hex.EncodeToString([]byte(rand.Text()[:16]))
	return id, "00-" + id + "-" + callerSpan + "-01"
}

// Received returns every byte that has arrived.
func (c *Collector) Received() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return string(c.received)
}

// Joined returns those of a trace's spans from which parents lead all the way to the test's own.
func (c *Collector) Joined(trace string) []*Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.under(trace, callerSpan, nil)
}

func (c *Collector) under(trace, id string, parent *Span) (spans []*Span) {
	for _, span := range c.spans {
		if span.Trace == trace && span.parentID == id {
			span.Parent = parent
			spans = slices.Concat(spans, []*Span{&span}, c.under(trace, span.ID, &span))
		}
	}
	return spans
}

// Await waits for a span with that Path.
func (c *Collector) Await(t testing.TB, trace, path string) (found *Span) {
	t.Helper()
	Eventually(t, "the span "+path, func() error {
		var paths []string
		for _, found = range c.Joined(trace) {
			if found.Path() == path {
				return nil
			}
			paths = append(paths, found.Path())
		}
		return fmt.Errorf("there are only:\n%s", strings.Join(paths, "\n"))
	})
	return found
}
