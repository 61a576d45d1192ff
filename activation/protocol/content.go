package protocol

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"sync"

	"github.com/agentarea/pilotlight/internal/readers"
)

// Exactly reads the next size bytes of r, and fails with io.ErrUnexpectedEOF if there are fewer.
func Exactly(r io.Reader, size int64) io.Reader { return &exactReader{io.LimitedReader{R: r, N: size}} }

type exactReader struct{ rest io.LimitedReader }

func (r *exactReader) Read(p []byte) (int, error) {
	n, err := r.rest.Read(p)
	if errors.Is(err, io.EOF) && r.rest.N > 0 {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// Verified is Exactly, and fails at the end unless the bytes have the digest.
func Verified(r io.Reader, size int64, digest string) io.Reader {
	return &verifiedReader{Exactly(r, size), sha256.New(), digest}
}

type verifiedReader struct {
	content io.Reader
	hash    hash.Hash
	digest  string
}

func (r *verifiedReader) Read(p []byte) (int, error) {
	n, err := r.content.Read(p)
	r.hash.Write(p[:n])
	if errors.Is(err, io.EOF) && hex.EncodeToString(r.hash.Sum(nil)) != r.digest {
		err = Errorf(Invalid, "the content does not match its sha256")
	}
	return n, err
}

// part is content that follows a head.
type part struct {
	name string
	size int64
	open func() (io.ReadCloser, error)
}

// partsReader joins parts, opening each when its turn comes.
type partsReader struct {
	mu      sync.Mutex // a transport may still be reading when its call has returned
	parts   []part
	current io.ReadCloser
	err     error
}

func (r *partsReader) size() (total int64) {
	for _, p := range r.parts {
		total += p.size
	}
	return total
}

func (r *partsReader) Read(p []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for n == 0 && len(p) > 0 && r.err == nil {
		if len(r.parts) == 0 {
			return 0, io.EOF
		}
		if n, err = r.readPart(p); err != nil {
			r.err = fmt.Errorf("sending %q to the sandbox: %w", r.parts[0].name, err)
		}
	}
	return n, r.err
}

func (r *partsReader) readPart(p []byte) (int, error) {
	if r.current == nil {
		source, err := r.parts[0].open()
		if err != nil {
			return 0, err
		}
		r.current = readers.WithClose(Exactly(source, r.parts[0].size), source.Close)
	}
	n, err := r.current.Read(p)
	if errors.Is(err, io.EOF) {
		_ = r.current.Close() // it was read to its end
		r.current, r.parts, err = nil, r.parts[1:], nil
	}
	return n, err
}

// stop ends the reading, and returns the failure of a part if there was one.
func (r *partsReader) stop() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current != nil {
		_ = r.current.Close()
	}
	failure := r.err
	r.current, r.err = nil, io.ErrClosedPipe
	return failure
}
