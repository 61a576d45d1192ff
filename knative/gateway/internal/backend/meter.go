package backend

import (
	"bytes"
	"context"
	"io"
	"net/http"

	"github.com/agentarea/pilotlight/internal/budget"
	"github.com/agentarea/pilotlight/internal/mcpwire"
)

// freeBytes of each message count against no budget, so that a workspace at its limit still gets ordinary answers.
const freeBytes = 32 << 10

// meteredBody is a server's answer for those that hold each message whole: handshakes, the catalog, and
// streams that belong to no call. Reading fails with budget.ErrFull when the workspace has no room for a message.
type meteredBody struct {
	io.ReadCloser
	abort  context.CancelCauseFunc
	hold   *budget.Hold
	events bool
	// size is how much of the present message has been read.
	size int
}

func newMeteredBody(response *http.Response, account budget.Account, abort context.CancelCauseFunc) *meteredBody {
	events := response.StatusCode == http.StatusOK && mcpwire.MediaType(response.Header) == "text/event-stream"
	return &meteredBody{ReadCloser: response.Body, abort: abort, hold: account.Hold(), events: events}
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.events && hasBlankLine(p[:n]) {
		b.size = 0
		b.hold.Release()
	}
	b.size += n
	if b.size > freeBytes {
		if full := b.hold.Add(n); full != nil {
			return 0, full
		}
	}
	return n, err
}

// hasBlankLine misses a blank line that is split between two reads, which only counts two events as one.
func hasBlankLine(chunk []byte) bool {
	has := func(lineEnds string) bool { return bytes.Contains(chunk, []byte(lineEnds)) }
	return has("\n\n") || has("\n\r") || has("\r\r")
}

func (b *meteredBody) Close() error {
	defer b.abort(nil)
	b.hold.Release()
	return b.ReadCloser.Close()
}
