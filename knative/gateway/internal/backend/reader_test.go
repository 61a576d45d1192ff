package backend

import (
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/agentarea/pilotlight/internal/budget"
)

// choppy returns its text in reads of random sizes.
type choppy struct {
	text   *strings.Reader
	random *rand.Rand
}

func (c choppy) Read(p []byte) (int, error) {
	return c.text.Read(p[:min(len(p), 1+c.random.IntN(1<<c.random.IntN(17)))])
}

func TestEveryEventComesOutWholeWithinTheBudgetHoweverItIsCut(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		var want []string
		for range 6 {
			size := []int{0, 50, firstBufferBytes, freeBytes, 3 * freeBytes, maxHeldBytes}[random.IntN(6)]
			want = append(want, "id: 1\ndata: "+strings.Repeat("x", max(size-16+random.IntN(5), 0))+"\n\n")
		}
		text := strings.ReplaceAll(strings.Join(want, ""), "\n", []string{"\n", "\r\n", "\r"}[seed%3])
		memory := budget.New(2*maxHeldBytes, []int{0, 2 * freeBytes, maxHeldBytes}[random.IntN(3)])
		r := &reader{from: choppy{strings.NewReader(text), random}, hold: memory.For("w").Hold(), events: true}

		for n, event := range want {
			var got []byte
			for ended := false; !ended; {
				part, whole, err := r.next()
				if err != nil || cap(r.buffer) > freeBytes+memory.Used() || part.Unfinished != (whole == nil) {
					t.Fatalf("seed %d, event %d: %v, with a buffer of %d and %d counted", seed, n, err, cap(r.buffer), memory.Used())
				}
				got, ended = append(got, part.Bytes...), whole != nil
			}
			if string(got) != event {
				t.Fatalf("seed %d, event %d: got %d bytes, want %d", seed, n, len(got), len(event))
			}
		}
		if _, _, err := r.next(); !errors.Is(err, io.EOF) {
			t.Fatalf("seed %d: the stream ends with %v", seed, err)
		}
	}
}
