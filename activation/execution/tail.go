package execution

import (
	"fmt"
	"io"
	"os"
)

// omissionBytes is the room for the line that stands for the middle of a stream.
const omissionBytes = 64

// tail keeps the last bytes of a stream, in a file that serves as a ring buffer.
type tail struct {
	capacity int64
	spoolDir string

	ring    *os.File // nil until the first write
	written int64
	err     error
}

func (t *tail) write(p []byte) {
	if t.ring == nil && t.err == nil {
		t.ring, t.err = unnamedFile(t.spoolDir)
	}
	for len(p) > 0 && t.err == nil {
		at := t.written % t.capacity
		var n int
		n, t.err = t.ring.WriteAt(p[:min(int64(len(p)), t.capacity-at)], at)
		t.written += int64(n)
		p = p[n:]
	}
}

// flush writes at most capacity bytes to w, and frees the file. It reports whether they are all that was written.
func (t *tail) flush(w io.Writer) (whole bool) {
	if t.ring != nil {
		defer t.ring.Close()
	}
	if t.err != nil || t.written == 0 {
		return t.err == nil
	}
	kept := min(t.written, t.capacity)
	// A tiny capacity is all used for output, with no line about what is left out.
	if t.written > t.capacity && t.capacity >= 2*omissionBytes {
		kept -= omissionBytes
		fmt.Fprintf(w, "\n[%d bytes of output are left out here]\n", t.written-kept)
	}
	start := (t.written - kept) % t.capacity
	beforeWrap := min(kept, t.capacity-start)
	older, newer := io.NewSectionReader(t.ring, start, beforeWrap), io.NewSectionReader(t.ring, 0, kept-beforeWrap)
	_, err := io.Copy(w, io.MultiReader(older, newer))
	return err == nil && kept == t.written
}

// unnamedFile makes a file that a command cannot take away by clearing the folder.
func unnamedFile(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, ".output-")
	if err == nil {
		_ = os.Remove(file.Name())
	}
	return file, err
}
