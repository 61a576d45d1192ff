package catalog

import (
	"bytes"
	"encoding/json"

	"github.com/agentarea/pilotlight/internal/mcpwire"
)

// Summary is an entry without its pages and envelopes.
type Summary struct {
	ProtocolVersion   string            `json:"protocol_version,omitempty"`
	ServerInfo        json.RawMessage   `json:"server_info,omitempty"`
	Capabilities      json.RawMessage   `json:"capabilities,omitempty"`
	Instructions      string            `json:"instructions,omitempty"`
	Tools             []json.RawMessage `json:"tools"`
	Prompts           []json.RawMessage `json:"prompts"`
	ResourceTemplates []json.RawMessage `json:"resource_templates"`
}

// summary is for an entry that has just been read.
func (e *Entry) summary() Summary {
	greeting := mcpwire.AsObject(e.Greeting.Result)
	s := Summary{
		ProtocolVersion: greeting.Text("protocolVersion"), ServerInfo: greeting.Get("serverInfo"),
		Capabilities: greeting.Get("capabilities"), Instructions: greeting.Text("instructions"),
	}
	if e.Speaks(mcpwire.StatelessVersion) {
		s.ProtocolVersion = mcpwire.StatelessVersion
		s.ServerInfo = greeting.Get("_meta", "io.modelcontextprotocol/serverInfo")
	}
	for n, all := range s.items() {
		*all = []json.RawMessage{}
		for _, page := range e.pagesRead[lists[n].Method] {
			*all = append(*all, page.items(lists[n])...)
		}
	}
	return s
}

func (p Page) items(l mcpwire.List) (items []json.RawMessage) {
	_ = json.Unmarshal(mcpwire.AsObject(p.Result).Get(l.Items), &items) // Anything else lists nothing.
	return items
}

// items are in the order of lists.
func (s *Summary) items() []*[]json.RawMessage {
	return []*[]json.RawMessage{&s.Tools, &s.Prompts, &s.ResourceTemplates}
}

// changedFeatures returns those whose lists differ between two summaries.
func changedFeatures(a, b Summary) (features []string) {
	for n, items := range a.items() {
		if !same(items, b.items()[n]) {
			features = append(features, lists[n].Feature)
		}
	}
	return features
}

// same compares as JSON, which ignores the white space that storing takes out.
func same(a, b any) bool { return bytes.Equal(encode(a), encode(b)) }

func encode(value any) []byte {
	content, _ := json.Marshal(value) // Its raw parts were all parsed as JSON.
	return content
}
