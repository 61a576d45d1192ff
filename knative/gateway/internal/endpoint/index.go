package endpoint

import (
	"encoding/json"
	"hash/maphash"
	"strings"

	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/knative/gateway/catalog"
)

// A replica's memory for indexes: in all, for one workspace, and about what an item takes beside its text.
const maxIndexBytes, maxWorkspaceIndexBytes, itemOverhead = 64 << 20, 24 << 20, 192

// The indexes of lists. A parameter named l is one of them.
const (
	tools = iota
	prompts
	resources
	templates
)

var lists = [...]mcpwire.List{
	tools:     mcpwire.ToolList,
	prompts:   mcpwire.PromptList,
	resources: mcpwire.ResourceList,
	templates: mcpwire.TemplateList,
}

// item is a tool, a prompt, a resource or a template.
type item struct {
	// name is the server's own name for it, or its URI.
	name string
	// json has the name that a tool or a prompt has at the endpoint.
	json     json.RawMessage
	hash     uint64
	readOnly bool
	// A search looks in these, which are in lower case.
	nameText, aboutText string
}

// index is a server's listing, parsed and renamed once. It is shared: do not change it.
type index struct {
	source *catalog.Listing
	items  [len(lists)][]item
	size   int
	// skipped counts the items that are malformed, or have the name of an earlier one.
	skipped int

	// The rest says which URIs the server claims. patterns are its templates, with * for each expression.
	hasResources  bool
	uris, schemes map[string]bool
	patterns      []string
}

// indexKey has the variant of an instance's listing: the recorder's, a kind of client's, or a session's.
type indexKey struct{ instance, prefix, variant string }

var hashSeed = maphash.MakeSeed()

// indexOf returns nil for no listing.
func (e *Endpoint) indexOf(s *server, variant string, listing *catalog.Listing) *index {
	if listing == nil {
		return nil
	}
	key := indexKey{s.ID, s.prefix, variant}
	x, ok := e.indexes.Get(key)
	if !ok || x.source != listing {
		x = newIndex(s.prefix, listing)
		e.indexes.Add(s.WorkspaceID, key, x, x.size)
	}
	return x
}

func newIndex(prefix string, listing *catalog.Listing) *index {
	x := &index{source: listing, size: sizeOf(listing), uris: map[string]bool{}, schemes: map[string]bool{}}
	for l, all := range itemsOf(listing) {
		seen := map[string]bool{}
		for _, raw := range all {
			object := conform(l, mcpwire.AsObject(raw))
			name := object.Text(lists[l].Key)
			// A client may refuse a whole list for one such item.
			if name == "" || seen[name] || !wellFormed(l, object) {
				x.skipped++
				continue
			}
			seen[name] = true
			x.add(l, prefix, name, object)
		}
	}
	x.hasResources = len(x.schemes) > 0 || mcpwire.AsObject(listing.Capabilities).Get("resources") != nil
	return x
}

func (x *index) add(l int, prefix, name string, object mcpwire.Object) {
	if l == tools || l == prompts {
		object = object.With(mcpwire.Quote(joinName(prefix, name)), "name")
	} else {
		scheme, _, _ := strings.Cut(name, ":")
		x.uris[name], x.schemes[scheme] = true, true
	}
	if l == templates {
		x.patterns = append(x.patterns, expression.ReplaceAllString(name, "*"))
	}
	it := newItem(name, object)
	x.items[l] = append(x.items[l], it)
	x.size += len(it.json) + len(it.nameText) + len(it.aboutText) + itemOverhead
}

func newItem(name string, object mcpwire.Object) item {
	encoded := object.JSON()
	return item{
		name: name, json: encoded, hash: maphash.Bytes(hashSeed, encoded), readOnly: mcpwire.IsReadOnly(object),
		nameText:  strings.ToLower(object.Text("name") + " " + name),
		aboutText: strings.ToLower(object.Text("title") + " " + object.Text("description")),
	}
}

func itemsOf(l *catalog.Listing) [len(lists)][]json.RawMessage {
	return [...][]json.RawMessage{
		tools: l.Tools, prompts: l.Prompts, resources: l.Resources, templates: l.ResourceTemplates,
	}
}

func sizeOf(l *catalog.Listing) int {
	size := itemOverhead + len(l.Instructions) + len(l.Capabilities) + len(l.ServerInfo)
	for _, all := range itemsOf(l) {
		for _, raw := range all {
			size += len(raw)
		}
	}
	return size
}
