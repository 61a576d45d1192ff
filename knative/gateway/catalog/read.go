package catalog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentarea/pilotlight/internal/budget"
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/upstream"
)

const (
	closeTimeout = 2 * time.Second
	listTimeout  = 30 * time.Second
	// undeclaredTimeout is for a list that the server's capabilities do not mention. Some servers
	// have such a list, most refuse it at once, and some never answer a method that they do not know.
	undeclaredTimeout = 500 * time.Millisecond
	// discoverTimeout is for a server that has just made a handshake, and may never answer server/discover.
	discoverTimeout = 5 * time.Second
	// itemOverhead is what each tool or prompt takes in a Summary, beside its text.
	itemOverhead = 32
)

// Why a list is left to the server.
var (
	errTooLarge       = fmt.Errorf("the server's answers exceed %d MiB", MaxEntryBytes>>20)
	errTooManyPages   = fmt.Errorf("the list has more than %d pages", MaxPages)
	errEndless        = errors.New("the list never ends: a page and its nextCursor came twice")
	errRepeatedCursor = errors.New("the server gave one cursor for different pages")
	errIncomplete     = errors.New("the server's result is not complete")
)

// reader reads entries from one server. Its hold is charged for them, and must be released.
type reader struct {
	server upstream.Server
	hold   *budget.Hold
	// greeted, if set, is called when the server has answered the handshake, and so is awake.
	greeted func()
	// hasSessions says that the server has answered initialize in an earlier reading.
	hasSessions bool
	// withResources has resources/list read too.
	withResources bool
}

func newReader(server upstream.Server) reader {
	return reader{server: server, hold: server.Memory.Hold()}
}

// reading is one conversation in which an entry is read.
type reading struct {
	reader
	conn *upstream.Conn
	// params are those of every request.
	params mcpwire.Object
	// bytes is the size of the entry so far.
	bytes atomic.Int64
}

// read asks the server what it tells a caller. It does so in a conversation of its
// own, so nothing that a client's calls have done to a session can get into the entry.
func (r reader) read(ctx context.Context, caller Caller) (*Entry, error) {
	c := &reading{reader: r}
	entry := &Entry{Lists: map[string][]Page{}, pagesRead: map[string][]Page{}}
	if caller.stateless {
		c.conn, c.params = &upstream.Conn{Version: caller.version}, mcpwire.Object{}.With(caller.hello, "_meta")
		discovering, cancel := context.WithCancel(ctx)
		defer cancel()
		if r.hasSessions {
			defer time.AfterFunc(discoverTimeout, cancel).Stop()
		}
		var err error
		if entry.Greeting, err = c.ask(discovering, mcpwire.MethodDiscover, c.params); err != nil {
			return nil, fmt.Errorf("%s: %w", mcpwire.MethodDiscover, err)
		}
	} else {
		conn, result, err := r.server.Open(ctx, caller.hello)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", mcpwire.MethodInitialize, err)
		}
		defer func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
			defer cancel()
			r.server.Close(ctx, conn)
		}()
		c.conn, entry.Greeting = conn, Answer{Status: http.StatusOK, Result: result.JSON()}
	}
	if err := c.charge(entry.Greeting.size()); err != nil {
		return nil, err
	}
	if r.greeted != nil {
		r.greeted()
	}
	if !caller.stateless || entry.Speaks(caller.version) {
		c.readLists(ctx, entry)
	}
	return entry, ctx.Err()
}

// readLists reads the lists side by side, so that one's trouble neither delays nor spoils another.
func (c *reading) readLists(ctx context.Context, entry *Entry) {
	declared := func(l mcpwire.List) bool { return entry.Capabilities().Get(l.Feature) != nil }
	pages, errs := make([][]Page, len(lists)), make([]error, len(lists))
	// The declared ones go first, in case an unknown method makes the server hang.
	for _, first := range []bool{true, false} {
		var running sync.WaitGroup
		if first && c.withResources && declared(mcpwire.ResourceList) {
			running.Go(func() { entry.resources = c.readResources(ctx) })
		}
		for n, l := range lists {
			expected := declared(l) || !slices.ContainsFunc(lists, declared) && l.Method == mcpwire.MethodListTools
			if expected == first {
				running.Go(func() { pages[n], errs[n] = c.readList(ctx, l, expected) })
			}
		}
		running.Wait()
	}
	var leftOut []string
	for n, l := range lists {
		entry.pagesRead[l.Method] = pages[n]
		if errs[n] == nil {
			entry.Lists[l.Method] = pages[n]
		} else if declared(l) {
			leftOut = append(leftOut, l.Method+": "+errs[n].Error())
		}
	}
	entry.leftOut = strings.Join(leftOut, "; ")
}

// readList returns the pages that it has read, and why they must not be repeated in the server's place.
func (c *reading) readList(ctx context.Context, l mcpwire.List, expected bool) (pages []Page, err error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	silent := time.AfterFunc(undeclaredTimeout, cancel)
	if expected {
		silent.Stop()
	}
	for params := c.params; len(pages) < MaxPages; {
		answer, failure := c.ask(ctx, l.Method, params)
		if !expected && len(pages) == 0 && !silent.Stop() {
			refusal := mcpwire.NewError(nil, mcpwire.CodeMethodNotFound, "the server has no "+l.Feature)
			return []Page{{Answer: Answer{Status: http.StatusOK, Error: refusal.Get("error")}}}, nil
		}
		if failure == nil {
			failure = c.check(l, answer, pages)
		}
		if failure != nil {
			return pages, failure
		}
		page := Page{params.Text("cursor"), answer}
		// A cursor is opaque, so this list may still end. But no request could name its pages.
		if slices.ContainsFunc(pages, func(earlier Page) bool { return earlier.Cursor == page.Cursor }) {
			err = errRepeatedCursor
		}
		pages = append(pages, page)
		if len(answer.next()) <= len(`""`) {
			return pages, err
		}
		params = params.With(answer.next(), "cursor")
	}
	return pages, errTooManyPages
}

// check charges for an answer that is fit to follow the earlier pages.
func (c *reading) check(l mcpwire.List, answer Answer, earlier []Page) error {
	result := mcpwire.AsObject(answer.Result)
	var failure struct{ Code int }
	_ = json.Unmarshal(answer.Error, &failure) // Anything else has no code.
	switch kind := result.Text("resultType"); {
	case answer.Result == nil && failure.Code != mcpwire.CodeMethodNotFound: // Only this error is a lasting fact.
		return fmt.Errorf("the server answered HTTP %d, with the JSON-RPC error %d", answer.Status, failure.Code)
	case kind != "" && kind != "complete":
		return errIncomplete
	case slices.ContainsFunc(earlier, func(p Page) bool { return bytes.Equal(p.Result, answer.Result) }):
		return errEndless
	}
	return c.charge(answer.size() + itemOverhead*mcpwire.Count(result.Get(l.Items)))
}

func (a Answer) size() int { return len(a.Result) + len(a.Error) }

func (c *reading) charge(size int) error {
	if c.bytes.Add(int64(size)) > MaxEntryBytes {
		c.bytes.Add(-int64(size))
		return errTooLarge
	}
	return c.hold.Add(2 * size) // Saving an entry makes a copy of it.
}

// ask returns a copy of the answer, so that it keeps nothing else of the response in memory.
func (c *reading) ask(ctx context.Context, method string, params mcpwire.Object) (Answer, error) {
	status := http.StatusOK
	m, err := c.server.Call(ctx, c.conn, method, params.JSON(), func(m mcpwire.Message) { c.hear(ctx, m) })
	if refusal, ok := errors.AsType[*upstream.Refusal](err); ok && refusal.WrongTransport() {
		status, err = refusal.Code, nil
		if json.Valid(refusal.Body) {
			m.Object = mcpwire.AsObject(refusal.Body)
		}
	}
	switch {
	case m.Size > MaxEntryBytes:
		return Answer{}, errTooLarge
	case m.Failed() || status != http.StatusOK:
		return Answer{Status: status, Error: bytes.Clone(m.Get("error"))}, err
	}
	return Answer{Status: status, Result: bytes.Clone(m.Get("result"))}, err
}

// hear answers a server's requests as a client would that has no roots, no model and no user.
func (c *reading) hear(ctx context.Context, m mcpwire.Message) {
	if m.Kind != mcpwire.Request {
		return
	}
	answer := mcpwire.NewError(m.ID, mcpwire.CodeMethodNotFound, "this client only reads the catalog")
	if m.Method == mcpwire.MethodListRoots {
		answer = mcpwire.NewResult(m.ID, json.RawMessage(`{"roots":[]}`))
	}
	_ = c.server.Tell(ctx, c.conn, answer) // If it is lost, the request that prompted it fails.
}
