package live

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// produce publishes size bytes that do not repeat in step with chunks, and then ends.
func produce(b *broadcast, size, chunkBytes int) (all []byte, done <-chan struct{}) {
	all = make([]byte, size)
	for i := range all {
		all[i] = byte(i % 251)
	}
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		for chunk := range slices.Chunk(all, chunkBytes) {
			b.publish(protocol.Stdout, chunk)
		}
		b.finish(protocol.ProcessEnd{})
	}()
	return all, finished
}

func listenTo(t *testing.T, b *broadcast) *Listener {
	l, err := b.listen(1)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func hear(t *testing.T, l *Listener, pause time.Duration) (heard []byte, err error) {
	for {
		time.Sleep(pause)
		event, _, err := l.Next(t.Context())
		if err != nil || event.End != nil {
			return heard, err
		}
		heard = append(heard, event.Data...)
	}
}

func TestALoneSlowListenerSetsThePaceAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBroadcast()
		slow := listenTo(t, b)
		all, _ := produce(b, 2*protocol.MaxLagBytes, protocol.MaxChunkBytes)
		if heard, err := hear(t, slow, stallTimeout/2); err != nil || !bytes.Equal(heard, all) {
			t.Errorf("heard %d of %d bytes: %v", len(heard), len(all), err)
		}
	})
}

func TestAListenerThatIsBehindCatchesUpAndDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, start := newBroadcast(), time.Now()
		listeners := []*Listener{listenTo(t, b), listenTo(t, b), listenTo(t, b)}
		all, _ := produce(b, 4*windowBytes, 100)
		for i, l := range listeners {
			if heard, err := hear(t, l, 0); err != nil || !bytes.Equal(heard, all) {
				t.Errorf("listener %d heard %d of %d bytes: %v", i, len(heard), len(all), err)
			}
		}
		if waited := time.Since(start); waited != 0 {
			t.Errorf("that took %s", waited)
		}
	})
}

func TestAStalledListenerHoldsAProgramBackOnlyForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, start := newBroadcast(), time.Now()
		stalled := listenTo(t, b)
		_, done := produce(b, 2*protocol.MaxLagBytes, protocol.MaxChunkBytes)
		<-done
		if waited := time.Since(start); waited != stallTimeout {
			t.Errorf("the program waited for %s", waited)
		}
		if _, err := hear(t, stalled, 0); !errors.Is(err, errLagging) {
			t.Errorf("got %v", err)
		}
	})
}

func TestTheNextListenerGetsTheLatestOutputThatNobodyHeard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, size := range []int{protocol.BacklogBytes - protocol.MaxChunkBytes, 4 * protocol.BacklogBytes} {
			b := newBroadcast()
			vanishing := listenTo(t, b)
			all, done := produce(b, size, 1000)
			synctest.Wait()
			vanishing.Close()
			<-done
			heard, err := hear(t, listenTo(t, b), 0)
			least := protocol.BacklogBytes - protocol.MaxChunkBytes
			if err != nil || !bytes.HasSuffix(all, heard) || len(heard) < least || len(heard) > protocol.BacklogBytes {
				t.Errorf("heard %d of %d bytes: %v", len(heard), size, err)
			}
		}
	})
}
