package execution

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
)

// kept sends a stream through an output in pieces, and returns what can be read of it afterwards.
func kept(t *testing.T, random *rand.Rand, stream []byte, limit int64, spoolDir string) (_ []byte, truncated bool) {
	t.Helper()
	o, writer, err := capture(limit, true, spoolDir)
	if err != nil {
		t.Fatal(err)
	}
	defer o.drop()
	for len(stream) > 0 {
		n, err := writer.Write(stream[:1+random.IntN(len(stream))])
		if err != nil {
			t.Fatal(err)
		}
		stream = stream[n:]
	}
	_ = writer.Close()
	o.seal()
	reader, err := o.reader(t.Context(), 0, true)
	if err != nil {
		t.Fatal(err)
	}
	content, err := io.ReadAll(reader)
	if err != nil {
		t.Fatal(err)
	}
	return content, o.describe().Truncated
}

func TestOutputKeepsBothEndsWithinItsLimit(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	random, spoolDir := rand.New(source), t.TempDir()
	for _, limit := range []int{0, 1, 2, 7, 254, 255, 256, 4097, 64 << 10, 100_001} {
		sizes := []int{0, limit / 2, limit/2 + 1, limit, limit + 1, 2 * limit, 3*limit + random.IntN(5000)}
		for _, size := range sizes {
			stream := make([]byte, size)
			_, _ = source.Read(stream)
			want := stream
			if size > limit {
				first, last, note := limit/2, limit-limit/2, ""
				if limit >= 255 {
					last -= omissionBytes
					note = fmt.Sprintf("\n[%d bytes of output are left out here]\n", size-first-last)
				}
				want = bytes.Join([][]byte{stream[:first], stream[size-last:]}, []byte(note))
			}
			got, truncated := kept(t, random, stream, int64(limit), spoolDir)
			if !bytes.Equal(got, want) || len(got) > limit || truncated != (size > limit) {
				t.Errorf("of %d bytes with a limit of %d: kept %d, want %d; truncated: %v",
					size, limit, len(got), len(want), truncated)
			}
		}
	}
}

func TestOutputWhoseEndCannotBeKeptIsTruncated(t *testing.T) {
	got, truncated := kept(t, rand.New(rand.NewPCG(1, 1)), []byte("123456"), 8, t.TempDir()+"/missing")
	if string(got) != "1234" || !truncated {
		t.Errorf("kept %q; truncated: %v", got, truncated)
	}
}
