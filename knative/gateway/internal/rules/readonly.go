package rules

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/catalog"
	"github.com/agentarea/pilotlight/knative/gateway/internal/call"
	"github.com/agentarea/pilotlight/knative/gateway/upstream"
)

const (
	// sightingTTL is how long a tool counts as read-only without another look at the list.
	sightingTTL = 5 * time.Second
	// listTimeout allows for a wake.
	listTimeout = 3 * time.Minute
	// maxRestBytes bounds a page of the list without its tools.
	maxRestBytes = 1 << 20

	maxSightingBytes, maxWorkspaceSightingBytes = 8 << 20, 2 << 20
	sightingOverhead                            = 512
)

// sighting is the key under which a tool is remembered as read-only.
// It has the caller and the session, since a server may give each a different list.
type sighting struct {
	instance, revision string
	generation         int64
	caller             access.Allowance
	session, tool      string
}

func sightingOf(c *call.Call, tool string) sighting {
	return sighting{
		instance: c.Entry.ID, revision: c.Entry.Status.Revision, generation: c.Entry.Generation,
		caller: c.Caller.Allowance(), session: c.Header.Get(mcpwire.SessionHeader), tool: tool,
	}
}

// findReadOnly returns which of the tools that a call names have readOnlyHint, as far as its rules depend on that.
func (g *Guard) findReadOnly(ctx context.Context, c *call.Call, v view) (map[string]bool, error) {
	readOnly, wanted := map[string]bool{}, map[string]bool{}
	var asker mcpwire.Message
	for _, request := range c.Requests {
		if request.Method != mcpwire.MethodCallTool {
			continue
		}
		name := request.Text("params", "name")
		if v.caller.MayCall(v.instance, access.Tool{Name: name}) ||
			!v.caller.MayCall(v.instance, access.Tool{Name: name, ReadOnly: true}) {
			continue
		}
		if seenAt, ok := g.readOnly.Get(sightingOf(c, name)); ok && time.Since(seenAt) < sightingTTL {
			readOnly[name] = true
		} else {
			wanted[name], asker = true, request.Message
		}
	}
	if len(wanted) == 0 {
		return readOnly, nil
	}
	found, err := g.readHints(ctx, c, asker, wanted)
	if err != nil {
		return nil, err
	}
	for name, hinted := range found {
		readOnly[name] = hinted
		if hinted {
			key := sightingOf(c, name)
			g.readOnly.Add(c.Entry.WorkspaceID, key, time.Now(), sightingOverhead+len(key.session)+len(name))
		}
	}
	return readOnly, nil
}

// readHints lists tools as the caller would, so the catalog answers where it can, until it has seen the wanted ones.
func (g *Guard) readHints(ctx context.Context, c *call.Call, asker mcpwire.Message, wanted map[string]bool,
) (map[string]bool, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	found := map[string]bool{}
	note := func(tool mcpwire.Object) {
		if name := tool.Text("name"); wanted[name] {
			earlier, twice := found[name]
			found[name] = mcpwire.IsReadOnly(tool) && (earlier || !twice)
		}
	}
	var params mcpwire.Object
	for _, name := range []string{mcpwire.MetaVersion, mcpwire.MetaCapabilities, mcpwire.MetaClientInfo} {
		if value := asker.Get("params", "_meta", name); value != nil {
			params = params.With(value, "_meta", name)
		}
	}
	for range catalog.MaxPages {
		page, err := g.readPage(ctx, listCall(c, params), note)
		if err != nil {
			return nil, err
		}
		if page.Text("result", "nextCursor") == "" || len(found) == len(wanted) {
			break
		}
		params = params.With(page.Get("result", "nextCursor"), "cursor")
	}
	return found, nil
}

// listCall returns a tools/list with the caller, the session and the headers of another call.
func listCall(c *call.Call, params mcpwire.Object) *call.Call {
	header := c.Header.Clone()
	maps.DeleteFunc(header, func(name string, _ []string) bool {
		aboutTheTool := name == mcpwire.NameHeader || strings.HasPrefix(name, "Mcp-Param-")
		return aboutTheTool || strings.HasSuffix(name, "Idempotency-Key")
	})
	header.Set("Accept", "application/json, text/event-stream")
	if header.Get(mcpwire.MethodHeader) != "" {
		header.Set(mcpwire.MethodHeader, mcpwire.MethodListTools)
	}
	list := &call.Call{Caller: c.Caller, Entry: c.Entry, Method: http.MethodPost, Query: c.Query, Header: header}
	// The client's requests share the session, so the id must be unlike any of theirs.
	id := mcpwire.Quote("pilotlight-" + rand.Text())
	list.Parse(mcpwire.NewRequest(id, mcpwire.MethodListTools, params.JSON()).JSON())
	return list
}

// readPage passes a page's tools to note one by one, and returns the response without them.
func (g *Guard) readPage(ctx context.Context, list *call.Call, note func(mcpwire.Object)) (mcpwire.Message, error) {
	defer list.Release()
	answer, err := g.dispatch(ctx, list)
	if err != nil {
		return mcpwire.Message{}, err
	}
	dropTool := func(tool mcpwire.Object) bool {
		note(tool)
		return false
	}
	keep := func(all mcpwire.Object) mcpwire.Object { return all }
	if err := g.filter(list, answer, edits{keepTool: dropTool, capabilities: keep}); err != nil {
		return mcpwire.Message{}, err
	}
	body := &answerReader{unread: answer.First.Bytes, next: answer.Next}
	if answer.Status >= http.StatusBadRequest {
		// The client must learn of it, as it may have to log in or to start a new session.
		text, _ := io.ReadAll(io.LimitReader(body, maxRestBytes)) // The status says enough without it.
		return mcpwire.Message{}, &upstream.Refusal{Code: answer.Status, Header: answer.Header, Body: text}
	}
	next := mcpwire.WholeAsEvent(body, maxRestBytes)
	if answer.IsStream() {
		next = mcpwire.NewEventReader(body, maxRestBytes).Next
	}
	for {
		event, err := next()
		if err != nil {
			return mcpwire.Message{}, cannotList("gave no answer to")
		}
		for _, m := range upstream.Messages(event) {
			if m.Failed() {
				return m, cannotList("failed")
			}
			if m.Kind == mcpwire.Response && m.Key() == list.Requests[0].Key() {
				return m, nil
			}
		}
	}
}

func cannotList(what string) error {
	const format = "the server %s tools/list, so it is not known whether the tool is read-only; " +
		"the call was not forwarded"
	return call.Refuse(http.StatusBadGateway, fmt.Sprintf(format, what))
}

// answerReader reads the bytes of an answer's parts.
type answerReader struct {
	unread []byte
	next   func() (call.Part, error)
}

func (r *answerReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if r.next == nil {
			return 0, io.EOF
		}
		part, err := r.next()
		if err != nil {
			return 0, err
		}
		r.unread = part.Bytes
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
