//go:build e2e

package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/test/chaos/history"
	"github.com/agentarea/pilotlight/test/harness"
)

// crowdedWorkspace may have two pods, by the local stack's values. It has three instances.
const crowdedWorkspace = "chaos-two-pods"

// sharer is one of those three. Its session lasts until a call fails.
type sharer struct {
	*instance
	session *harness.Session
	// notes are what its volume may hold: the last write that was acknowledged, and those sent since.
	notes []string
	// byHand says that the client has asked for its hibernation since its last call.
	byHand bool
}

// hibernator calls three instances in turn, so that each call takes the pod of another.
// Every other step also asks for a hibernation, and sends a call into it.
func (r *run) hibernator() client {
	const name = "hibernator"
	plain := r.workload.With(object{"mode": "serverless"})
	// The fixture has tools for files only over stdio.
	withVolume := r.stack.StdioImage(r.t).With(object{"mode": "serverless", "volume": object{"path": "/data"}})
	r.t.Cleanup(func() {
		harness.Eventually(r.t, "the volume's deletion", func() error { return r.deleteWorkspace(crowdedWorkspace) })
	})
	var sharers []*sharer
	for _, spec := range []object{withVolume, plain, plain} {
		s := &sharer{instance: r.newInstance(crowdedWorkspace, spec)}
		// The third is refused until one of the others has been idle for a moment.
		harness.Eventually(r.t, "room for an instance", func() error { return r.create(s.instance) })
		harness.Eventually(r.t, "it to answer", func() error { return r.serves(r.t.Context(), s.instance) })
		r.t.Cleanup(s.hangUp)
		sharers = append(sharers, s)
	}
	random, steps := r.random(name), 0
	return client{name, time.Second, func() error {
		s, delay := sharers[steps%len(sharers)], upTo(random, time.Second)
		steps++
		if err := r.callSharer(s); err != nil || steps%2 == 0 {
			return err
		}
		var racing sync.WaitGroup
		defer racing.Wait()
		racing.Go(func() {
			ctx, cancel := context.WithTimeout(r.t.Context(), faultyCallTimeout)
			defer cancel()
			// It is refused while the last call or its start still counts, and if the next call comes first.
			_, _ = r.api(ctx, http.MethodPost, s.path()+"/hibernate", nil)
		})
		s.byHand = true
		clock.Sleep(r.t.Context(), delay)
		err := r.callSharer(s)
		s.byHand = true
		return err
	}}
}

func (s *sharer) hangUp() {
	if s.session != nil {
		s.session.Close()
	}
	s.session = nil
}

func (r *run) callSharer(s *sharer) error {
	err := r.call(history.Restore, func(ctx context.Context) (err error) {
		var view harness.View
		if answer, err := r.api(ctx, http.MethodGet, s.path(), nil); err == nil && json.Unmarshal(answer, &view) == nil &&
			view.Phase == "hibernated" && !s.byHand {
			r.record(func(h *history.History) { h.Evictions++ })
		}
		s.byHand = false
		if s.session == nil {
			if s.session, err = r.dial(ctx, s.instance); err != nil {
				return err
			}
		}
		if err := s.checkName(ctx, s.session); err != nil || s.spec["volume"] == nil {
			return err
		}
		return s.checkVolume(ctx, fmt.Sprint(r.now()))
	})
	if err != nil {
		s.hangUp()
	}
	return err
}

// checkVolume reads the last note back, and leaves the next.
func (s *sharer) checkVolume(ctx context.Context, next string) error {
	const path = "/data/note"
	if s.notes != nil {
		got, err := s.session.Text(ctx, "read", object{"path": path})
		if err != nil {
			return err
		}
		if !slices.Contains(s.notes, got) {
			return fmt.Errorf("%w: the volume has %q, want one of %q", errWrong, got, s.notes)
		}
		s.notes = append(s.notes, next, "") // A write that is cut off may leave the file empty.
	}
	_, err := s.session.Text(ctx, "write", object{"path": path, "text": next})
	if err == nil {
		s.notes = []string{next}
	}
	return err
}
