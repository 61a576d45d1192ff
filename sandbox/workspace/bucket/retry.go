package bucket

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/internal/readers"
)

// minio-go retries every call but a write, which this file retries. minio-go's own retry needs a body that can seek,
// rewinds it while the last attempt may still be reading, and may never pause for the second that R2 demands between
// two writes of a key.
const (
	attempts   = 8
	minBackoff = 100 * time.Millisecond
	maxBackoff = time.Second
)

// sendWithRetries calls send with the content's body, and again from its start after each transient failure.
// If reading the body fails, that is the error. The body is not read after it has returned.
func sendWithRetries(ctx context.Context, content Content, send func(body io.Reader) error) error {
	body, pause := io.NopCloser(content.Body), minBackoff
	for attempt := 1; ; attempt++ {
		lent := readers.Lend(body)
		err := send(lent)
		readErr := lent.TakeBack()
		_ = body.Close()
		if err != nil && readErr != nil {
			return readErr
		}
		retry := isTransient(err) && attempt < attempts && content.canRepeat()
		if !retry || !clock.Sleep(ctx, pause+rand.N(pause/2)) {
			return err
		}
		if body, err = content.repeat(); err != nil {
			return err
		}
		pause = min(2*pause, maxBackoff)
	}
}

func (c Content) canRepeat() bool {
	_, seeks := c.Body.(io.Seeker)
	return seeks || c.Reopen != nil
}

func (c Content) repeat() (io.ReadCloser, error) {
	if c.Reopen != nil {
		return c.Reopen()
	}
	_, err := c.Body.(io.Seeker).Seek(0, io.SeekStart)
	return io.NopCloser(c.Body), err
}

// isTransient reports whether the same call may succeed in a moment.
func isTransient(err error) bool {
	if _, network := errors.AsType[*url.Error](err); network {
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		return !untrusted
	}
	answer := minio.ToErrorResponse(err)
	switch answer.Code {
	case "RequestTimeout", "ExpiredToken", "ConditionalRequestConflict":
		return true
	}
	status := answer.StatusCode
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests ||
		status >= http.StatusInternalServerError && status != http.StatusNotImplemented
}
