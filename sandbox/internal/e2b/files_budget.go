package e2b

import (
	"context"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/agentarea/pilotlight/activation/protocol"
)

const (
	// smallAnswerBytes is the size up to which a pod's answer needs no room in the budget.
	smallAnswerBytes = 64 << 10
	// largeAnswerTimeout is how long an answer may keep its room, so that a slow pod or client holds up no other.
	largeAnswerTimeout = 20 * time.Second
)

// answerBudget bounds the listings and polled events that a manager holds at once, by their size on the wire.
type answerBudget struct{ bytes *semaphore.Weighted }

func newAnswerBudget() answerBudget {
	return answerBudget{semaphore.NewWeighted(protocol.MaxHeadBytes)}
}

// pod returns the request's pod. A large answer of it waits for room, and keeps that until the request ends.
func (b answerBudget) pod(ctx context.Context) protocol.Client {
	pod := sandboxOf(ctx).Pod
	pod.Transport = budgetedTransport{pod.Transport, b}
	return pod
}

type budgetedTransport struct {
	next   http.RoundTripper
	budget answerBudget
}

func (t budgetedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	size := response.ContentLength
	if size < 0 || size > protocol.MaxHeadBytes {
		size = protocol.MaxHeadBytes
	}
	if size <= smallAnswerBytes {
		return response, nil
	}
	if err := t.budget.bytes.Acquire(request.Context(), size); err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	held, cancel := context.WithTimeout(request.Context(), largeAnswerTimeout)
	context.AfterFunc(held, func() {
		cancel()
		_ = response.Body.Close()
		t.budget.bytes.Release(size)
	})
	return response, nil
}
