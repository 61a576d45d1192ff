package httpserve

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// A body of any size may take any time, so long as it keeps coming. Only the time that a handler
// spends waiting for it counts, so a client is not blamed for a slow handler.
const (
	// firstAllowance is how long a handler may wait for a body, before the body has earned more.
	firstAllowance = 30 * time.Second
	// timePerByte is what each byte earns: a second for 1 KiB.
	timePerByte = time.Second / 1024
	// maxAllowance is the longest pause, however much came before it.
	maxAllowance = time.Minute
	// discardTimeout is how long the rest of an unread body is taken in after the answer. A client that
	// sends all before it reads would otherwise get a reset connection in place of the answer.
	discardTimeout = 2 * time.Second
)

// ErrSlowBody is the error of reading a body that did not keep coming. It is an os.ErrDeadlineExceeded too.
var ErrSlowBody error = slowBodyError{}

type slowBodyError struct{}

func (slowBodyError) Error() string {
	return "body: it came too slowly; send at least 1 KiB a second, and never pause for a minute"
}

func (slowBodyError) Unwrap() error { return os.ErrDeadlineExceeded }

type bodyKey struct{}

// BodyTimedOut reports whether a request's body came too slowly, for which the answer is 408. That
// also ends the request's context, so the handler's own error may well name another cause.
func BodyTimedOut(r *http.Request) bool {
	body, ok := r.Context().Value(bodyKey{}).(*pacedBody)
	return ok && body.timedOut.Load()
}

// AllowPauses lets the body of the request with this context come at any pace, as a stream of input does.
// It is for a handler that has checked the caller, and that bounds how many such requests are open.
func AllowPauses(ctx context.Context) {
	if body, ok := ctx.Value(bodyKey{}).(*pacedBody); ok {
		body.unpaced.Store(true)
	}
}

// GuardBodies keeps a request's body from holding a server. A body that comes too slowly fails with
// ErrSlowBody, and an answer never waits for a body that the handler has not read. Run uses it already.
func GuardBodies(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength == 0 {
			next.ServeHTTP(w, r)
			return
		}
		body := &pacedBody{source: r.Body, connection: http.NewResponseController(w), allowance: firstAllowance}
		answer := &answerWriter{ResponseWriter: w, body: body}
		// net/http looks at the type of the original request's body, so the handler gets a copy.
		r = r.WithContext(context.WithValue(r.Context(), bodyKey{}, body))
		r.Body = body
		defer body.abandon()
		next.ServeHTTP(answer, r)
		answer.begin()
	})
}

// InterruptBody ends a read of a request's body that is waiting. It leaves a body that has been read alone: a deadline
// would then cancel the connection's context, and with it every later request on that connection.
func InterruptBody(r *http.Request) {
	if body, guarded := r.Context().Value(bodyKey{}).(*pacedBody); guarded && !body.complete.Load() {
		body.interrupt()
	}
}

// pacedBody is a request's body that must keep coming. It uses a timer,
// not the connection's deadline, so that a handler can set a deadline of its own.
type pacedBody struct {
	source     io.Reader
	connection *http.ResponseController

	complete, timedOut, unpaced atomic.Bool

	// mu is held during a read, which a proxy makes on another goroutine. It guards what follows.
	mu        sync.Mutex
	allowance time.Duration
	timer     *time.Timer
	// err ends all further reads.
	err error
}

func (b *pacedBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil {
		return 0, b.err
	}
	if b.unpaced.Load() {
		b.allowance = math.MaxInt64 / 2
	}
	if b.timer == nil {
		b.timer = time.AfterFunc(b.allowance, b.interrupt)
	} else {
		b.timer.Reset(b.allowance)
	}
	began := time.Now()
	n, err := b.source.Read(p)
	if !b.timer.Stop() {
		b.timedOut.Store(true)
		err = ErrSlowBody
	}
	b.allowance = min(b.allowance-time.Since(began)+time.Duration(n)*timePerByte, maxAllowance)
	b.complete.Store(errors.Is(err, io.EOF))
	b.err = err
	return n, err
}

// Close does nothing, since closing the source would wait for the rest of the body. net/http closes it later.
func (b *pacedBody) Close() error { return nil }

// interrupt ends a read that is waiting.
func (b *pacedBody) interrupt() {
	_ = b.connection.SetReadDeadline(time.Now()) // It fails only on a closed connection.
}

// abandon bounds what net/http does with the rest of the body, once the handler has returned.
func (b *pacedBody) abandon() {
	if b.complete.Load() {
		return
	}
	b.interrupt()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.err = http.ErrBodyReadAfterClose
	_ = b.connection.SetReadDeadline(time.Now().Add(discardTimeout)) // It fails only on a closed connection.
}

// answerWriter gives up the connection if the answer begins before the body has ended.
// To keep it, net/http would first wait for the rest of the body.
type answerWriter struct {
	http.ResponseWriter
	body  *pacedBody
	begun bool
}

func (w *answerWriter) begin() {
	if !w.begun && !w.body.complete.Load() {
		w.Header().Set("Connection", "close")
	}
	w.begun = true
}

func (w *answerWriter) WriteHeader(status int) {
	if status >= http.StatusOK {
		w.begin()
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *answerWriter) Write(p []byte) (int, error) {
	w.begin()
	return w.ResponseWriter.Write(p)
}

// FlushError is what an http.ResponseController calls.
func (w *answerWriter) FlushError() error {
	w.begin()
	return w.body.connection.Flush()
}

func (w *answerWriter) Flush() { _ = w.FlushError() } // The next write reports a broken connection.

func (w *answerWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
