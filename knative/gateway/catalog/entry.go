// Package catalog records what a server says about itself, and what it lists, so
// that the gateway can say the same while the server sleeps. An entry belongs to
// one Revision and one kind of caller. When to use one is left to the proxy.
package catalog

import (
	"encoding/json"
	"slices"

	"github.com/agentarea/pilotlight/internal/mcpwire"
)

const (
	// MaxEntryBytes and MaxPages bound what is recorded. A longer list is left to the server.
	MaxEntryBytes = 4 << 20
	MaxPages      = 256
)

// lists are those that a catalog answers. Only a Listing has the resources too.
var lists = []mcpwire.List{mcpwire.ToolList, mcpwire.PromptList, mcpwire.TemplateList}

// Answer is a server's response to one request.
type Answer struct {
	Status int             `json:"status"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  json.RawMessage `json:"error,omitempty"`
}

// To returns the answer as the response to a request. It is nil if the server sent no JSON-RPC.
func (a Answer) To(id json.RawMessage) json.RawMessage {
	switch {
	case a.Result != nil:
		return mcpwire.NewResult(id, a.Result).JSON()
	case a.Error != nil:
		return mcpwire.NewError(id, 0, "").With(a.Error, "error").JSON()
	}
	return nil
}

// Page is the answer to a list request with a cursor.
type Page struct {
	Cursor string `json:"cursor,omitempty"`
	Answer
}

// next returns the cursor of the following page as the server wrote it, or nil.
func (a Answer) next() json.RawMessage {
	if cursor := mcpwire.AsObject(a.Result).Get("nextCursor"); len(cursor) > 0 && cursor[0] == '"' {
		return cursor
	}
	return nil
}

// Entry is what a server answers one kind of caller. It is shared: do not change it.
type Entry struct {
	// Greeting answers initialize, or server/discover. It may be an older server's refusal of the latter.
	Greeting Answer            `json:"greeting"`
	Lists    map[string][]Page `json:"lists,omitempty"`
	// Listing is set in place of the rest if the entry is one that Cache.Save has saved.
	Listing *Listing `json:"listing,omitempty"`

	// Only the replica that read the entry has these: the pages of all lists, and why some are not in Lists.
	pagesRead map[string][]Page
	leftOut   string
	resources resources
}

// Capabilities returns the server's.
func (e *Entry) Capabilities() mcpwire.Object {
	return mcpwire.AsObject(mcpwire.AsObject(e.Greeting.Result).Get("capabilities"))
}

// Speaks reports whether the greeting is a discovery that offers a stateless revision.
func (e *Entry) Speaks(version string) bool {
	// An array, so that the rest of a long list takes no memory.
	var offered [32]string
	_ = json.Unmarshal(mcpwire.AsObject(e.Greeting.Result).Get("supportedVersions"), &offered) // Others offer none.
	return version != "" && slices.Contains(offered[:], version)
}

// Page returns the recorded answer to a list request.
func (e *Entry) Page(request mcpwire.Message) (Answer, bool) {
	pages, cursor := e.Lists[request.Method], request.Text("params", "cursor")
	// Most clients and servers use an empty cursor for none, but a server that gave one may mean a further page.
	if string(request.Get("params", "cursor")) == `""` && len(pages) > 0 && pages[len(pages)-1].next() != nil {
		return Answer{}, false
	}
	for _, page := range pages {
		if page.Cursor == cursor {
			return page.Answer, true
		}
	}
	return Answer{}, false
}
