package batch_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/agentarea/pilotlight/internal/batch"
)

func TestWhileAQueryHangsTheNextIsBoundedAndWaitsItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answer, sizes := make(chan struct{}), make(chan int, 2)
		finder := batch.NewFinder(func(_ context.Context, keys []int) (map[int]string, error) {
			sizes <- len(keys)
			<-answer
			return map[int]string{0: "zero"}, nil
		})
		// Callers that have given up leave their keys in the batch.
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		ask := func(key int, want error) {
			if _, _, err := finder.Find(gone, key); !errors.Is(err, want) {
				t.Fatalf("key %d gives %v, want %v", key, err, want)
			}
		}
		ask(0, context.Canceled)
		<-sizes
		for key := range batch.MaxWaiting {
			ask(key, context.Canceled)
		}
		ask(batch.MaxWaiting, batch.ErrBusy)
		synctest.Wait()
		if len(sizes) > 0 {
			t.Fatal("a second query began beside the first")
		}

		close(answer)
		if size := <-sizes; size != batch.MaxWaiting {
			t.Errorf("the second query has %d keys, want %d", size, batch.MaxWaiting)
		}
		if value, found, err := finder.Find(t.Context(), 0); value != "zero" || !found || err != nil {
			t.Errorf("afterwards a key gives %q, %v and %v", value, found, err)
		}
	})
}
