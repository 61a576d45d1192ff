package proxy_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
)

func withVolume(i *instance.Instance) { i.Spec.Volume = spec.Volume{Path: "/data", SizeBytes: 1 << 30} }

// hold does what the manager does before it takes the volume from a pod.
func (p *pod) hold() {
	p.reportAs(func(s *instance.Status) { s.Phase, s.HeldSince = instance.Starting, time.Now() })
	p.awaitKnown("the hold", func(e *directory.Entry) bool { return e.Status.Phase == instance.Starting })
}

// awaitSent waits until the manager would see requests on the pod, or none.
func (p *pod) awaitSent(what string, want bool) {
	p.w.t.Helper()
	eventually(p.w.t, what, func() bool {
		sent, err := p.w.instances.HasCalls(context.Background(), "", instance.SentCalls(p.ID), 0)
		return err == nil && sent == want
	})
}

func TestAHoldLetsTheCallsOnThePodEndAndKeepsNewOnesWaiting(t *testing.T) {
	t.Parallel()
	for _, legacy := range []bool{false, true} {
		w, f := newGateway(t), newFixture()
		p := w.deploy(map[bool]func() http.Handler{false: f.stateful, true: f.legacy}[legacy], withVolume, alwaysOn)
		asked, answer := make(chan struct{}), make(chan struct{})
		// This client keeps a stream open, and answers the server only once calls are held.
		c := p.connect("2025-06-18", http.Header{replicaHeader: {"0"}}, &mcp.ClientOptions{
			ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				close(asked)
				<-answer
				return &mcp.ElicitResult{Action: "accept"}, nil
			},
		})
		results := make(chan string)
		call := func(tool string) {
			text, err := c.try(t.Context(), tool, "held")
			if err != nil {
				text = err.Error()
			}
			results <- text
		}
		go call("ask")
		receive(t, "the server's question", asked)
		p.awaitSent("the call to count as sent", true)

		p.hold()
		go call("echo")
		close(answer)
		equal(t, "the call that was on the pod", receive(t, "its result", results), "accept")
		p.awaitSent("neither the held call nor the stream to count as sent", false)

		p.update(p.start)
		equal(t, "the held call", receive(t, "its result", results), "held")
	}
}
