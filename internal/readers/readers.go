// Package readers wraps the bodies of HTTP requests and answers. It knows nothing of what they hold.
package readers

import (
	"errors"
	"io"
	"sync"
)

// WithClose returns a reader whose Close calls release.
func WithClose(r io.Reader, release func() error) io.ReadCloser { return readCloser{r, release} }

type readCloser struct {
	io.Reader
	release func() error
}

func (r readCloser) Close() error { return r.release() }

// Loan is a request's body that can be taken back. net/http may go on reading a body after it has the answer.
type Loan struct {
	mu     sync.Mutex // guards the rest, and is held during a read
	source io.Reader  // nil once it is taken back
	err    error
}

// Lend returns a Loan that reads from source.
func Lend(source io.Reader) *Loan { return &Loan{source: source} }

func (l *Loan) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.source == nil {
		return 0, io.ErrClosedPipe
	}
	n, err := l.source.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		l.err = err
	}
	return n, err
}

// TakeBack ends the reading, and returns the source's failure if it had one.
func (l *Loan) TakeBack() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.source = nil
	return l.err
}
