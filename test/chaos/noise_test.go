//go:build e2e

package chaos

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/agentarea/pilotlight/hack/image"
	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/test/chaos/history"
	"github.com/agentarea/pilotlight/test/harness"
)

const (
	largeWorkspace = "chaos-large"
	floodWorkspace = "chaos-flood"

	answerBytes = 25 << 20
	// readerPause is how long a client leaves a large answer unread, so that all are in flight together.
	readerPause = 2 * time.Second

	floodSessions = 16
	// floodCount is how many notifications one call asks for, which takes a second.
	floodCount = 1000

	sampleInterval = 200 * time.Millisecond
)

// errRefused marks an answer that tells the client to slow down.
var errRefused = errors.New("told to try again")

// makeNoise has one workspace stream that many large answers at once, while another floods notifications.
// The standing instances, which are in other workspaces, are called all the while.
func (r *run) makeNoise(answers int, callers []client) {
	large, flood := r.noisyInstance(largeWorkspace), r.noisyInstance(floodWorkspace)
	r.record(func(h *history.History) { h.Noise.Answers = answers })
	r.during(history.Noise, callers, func() {
		ctx, stop := context.WithCancel(r.t.Context())
		var background, readers sync.WaitGroup
		defer background.Wait()
		defer stop()
		gateways, err := r.pods(ctx, program("gateway"))
		harness.Must(r.t, err)
		for _, gateway := range slices.DeleteFunc(gateways, isStopping) {
			background.Go(func() { r.watchMemory(ctx, gateway) })
		}
		for range floodSessions {
			background.Go(func() { r.floodUntil(ctx, flood) })
		}
		for n := range answers {
			readers.Go(func() {
				fetch := func(ctx context.Context) error { return r.fetchLarge(ctx, large, n%2 == 0) }
				_ = r.call(history.LargeAnswer, fetch) // Its error is in the history.
			})
		}
		readers.Wait()
	})
	harness.Must(r.t, errors.Join(r.delete(large), r.delete(flood)))
}

func (r *run) noisyInstance(workspace string) *instance {
	pushed := r.stack.Image(r.t, "github.com/agentarea/pilotlight/test/fixtures/noisyserver",
		image.Image{Name: "e2e/noisyserver", User: image.NonRoot})
	i := r.newInstance(workspace, object{"image": pushed.ByDigest, "mode": "always-on"})
	harness.Must(r.t, r.create(i))
	harness.Eventually(r.t, "a noisy instance to answer", func() error {
		_, err := r.openSession(r.t.Context(), i)
		return err
	})
	return i
}

// watchMemory records a gateway's peak, once ctx has ended. The process is the one from before, or there is an error.
func (r *run) watchMemory(ctx context.Context, pod corev1.Pod) {
	seen := history.Memory{Pod: pod.Name, Limit: pod.Spec.Containers[0].Resources.Limits.Memory().Value()}
	process, err := harness.FirstProcess(&pod)
	for err == nil && clock.Sleep(ctx, sampleInterval) {
		var waiting int64
		waiting, err = process.InSockets()
		seen.InSockets = max(seen.InSockets, waiting)
	}
	if err == nil {
		seen.Resident, err = process.PeakResident()
	}
	if err != nil {
		seen.Error = err.Error()
	}
	r.record(func(h *history.History) { h.Noise.Gateways = append(h.Noise.Gateways, seen) })
}

// rawSession speaks MCP without the SDK, which would hold each answer whole.
type rawSession struct {
	client *http.Client
	url    string
	header http.Header
}

func (r *run) openSession(ctx context.Context, i *instance) (rawSession, error) {
	s := rawSession{r.http, r.stack.URL + "/mcp/" + i.id + "/mcp", r.stack.MCPHeader()}
	for _, message := range []string{harness.Initialize, `{"jsonrpc":"2.0","method":"notifications/initialized"}`} {
		response, err := s.send(ctx, http.MethodPost, message)
		if err != nil {
			return s, err
		}
		_, err = io.Copy(io.Discard, response.Body)
		if err = errors.Join(err, response.Body.Close()); err != nil {
			return s, err
		}
		if id := response.Header.Get("Mcp-Session-Id"); id != "" {
			s.header.Set("Mcp-Session-Id", id)
		}
	}
	return s, nil
}

// send returns the response of a success. It waits and tries again for as long as it is told to slow down.
func (s rawSession) send(ctx context.Context, method, message string) (*http.Response, error) {
	for {
		response, err := s.sendOnce(ctx, method, message)
		if !errors.Is(err, errRefused) || !clock.Sleep(ctx, time.Second) {
			return response, err
		}
	}
}

func (s rawSession) sendOnce(ctx context.Context, method, message string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.url, strings.NewReader(message))
	if err != nil {
		return nil, err
	}
	request.Header = s.header.Clone()
	response, err := s.client.Do(request)
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return response, err
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 300)) // The status says enough without it.
	err = fmt.Errorf("status %d: %s", response.StatusCode, text)
	if response.StatusCode == http.StatusTooManyRequests {
		err = fmt.Errorf("%w: %w", errRefused, err)
	}
	return nil, err
}

func (s rawSession) callTool(ctx context.Context, id int, tool, arguments string) (*http.Response, error) {
	const call = `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s}}`
	return s.send(ctx, http.MethodPost, fmt.Sprintf(call, id, tool, arguments))
}

// fetchLarge reads one large answer, in a session of its own, and checks that all of it came.
func (r *run) fetchLarge(ctx context.Context, i *instance, asEvent bool) error {
	session, err := r.openSession(ctx, i)
	if err != nil {
		return err
	}
	response, err := session.callTool(ctx, 2, "large", fmt.Sprintf(`{"size":%d,"events":%t}`, answerBytes, asEvent))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	clock.Sleep(ctx, readerPause)
	var letters letterCounter
	if _, err := io.Copy(&letters, response.Body); err != nil {
		return err
	}
	// The word "text" stands twice before the answer's text.
	if letters != answerBytes+2 {
		return fmt.Errorf("%w: it has %d of %d letters", errWrong, letters-2, answerBytes)
	}
	return nil
}

// letterCounter counts the letter x.
type letterCounter int

func (c *letterCounter) Write(p []byte) (int, error) {
	*c += letterCounter(bytes.Count(p, []byte("x")))
	return len(p), nil
}

// floodUntil is a client with an open stream, which asks for one flood after another.
func (r *run) floodUntil(ctx context.Context, i *instance) {
	session, err := r.openSession(ctx, i)
	var stream *http.Response
	if err == nil {
		stream, err = session.send(ctx, http.MethodGet, "")
	}
	if err != nil {
		_ = r.call(history.Flood, func(context.Context) error { return err }) // Now it is in the history.
		return
	}
	var listener sync.WaitGroup
	defer listener.Wait()
	listener.Go(func() {
		defer stream.Body.Close()
		_, _ = r.hear(stream.Body) // It is cut off when the phase ends.
	})
	for id := 2; ctx.Err() == nil; id++ {
		err := r.call(history.Flood, func(ctx context.Context) error {
			response, err := session.callTool(ctx, id, "flood", fmt.Sprintf(`{"count":%d}`, floodCount))
			if err != nil {
				return err
			}
			defer response.Body.Close()
			answered, err := r.hear(response.Body)
			if err == nil && !answered {
				err = errors.New("the stream ended without a result")
			}
			return err
		})
		if err != nil {
			clock.Sleep(ctx, time.Second)
		}
	}
}

// hear records how many notifications a stream brings, and reports whether it had a result too.
func (r *run) hear(stream io.Reader) (answered bool, err error) {
	heard, lines := 0, bufio.NewScanner(stream)
	for lines.Scan() {
		if bytes.Contains(lines.Bytes(), []byte(`"notifications/`)) {
			heard++
		}
		answered = answered || bytes.Contains(lines.Bytes(), []byte(`"result"`))
	}
	r.record(func(h *history.History) { h.Noise.Heard += heard })
	return answered, lines.Err()
}
