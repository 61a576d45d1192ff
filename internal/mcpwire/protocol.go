package mcpwire

import (
	"net/http"
	"slices"
	"strings"
)

// Revisions of the protocol. Their names sort by age.
const (
	// LastBatchVersion is the last revision with JSON-RPC batches.
	LastBatchVersion = "2025-03-26"
	// LatestSessionVersion is the last revision with initialize and sessions.
	LatestSessionVersion = "2025-11-25"
	// StatelessVersion is the first without them.
	StatelessVersion = "2026-07-28"
)

// The members of a stateless request's _meta that stand in for the handshake.
const (
	MetaVersion      = "io.modelcontextprotocol/protocolVersion"
	MetaClientInfo   = "io.modelcontextprotocol/clientInfo"
	MetaCapabilities = "io.modelcontextprotocol/clientCapabilities"
)

// Methods that a forwarding program has to tell from the rest.
const (
	MethodInitialize    = "initialize"
	MethodDiscover      = "server/discover"
	MethodListen        = "subscriptions/listen"
	MethodPing          = "ping"
	MethodSetLevel      = "logging/setLevel"
	MethodSubscribe     = "resources/subscribe"
	MethodUnsubscribe   = "resources/unsubscribe"
	MethodListRoots     = "roots/list"
	MethodListTools     = "tools/list"
	MethodCallTool      = "tools/call"
	MethodListResources = "resources/list"
	MethodListPrompts   = "prompts/list"
	MethodListTemplates = "resources/templates/list"
	MethodGetPrompt     = "prompts/get"
	MethodReadResource  = "resources/read"
	MethodComplete      = "completion/complete"

	MethodInitialized  = "notifications/initialized"
	MethodCancelled    = "notifications/cancelled"
	MethodProgress     = "notifications/progress"
	MethodLog          = "notifications/message"
	MethodRootsChanged = "notifications/roots/list_changed"
)

// Features are the server capabilities whose lists can change.
func Features() []string { return []string{"tools", "prompts", "resources"} }

// ListChanged names the notification by which a server announces a change in a feature's list.
func ListChanged(feature string) string { return "notifications/" + feature + "/list_changed" }

// ChangedFeature returns the feature whose list a server's message says has changed, or "".
func (m Message) ChangedFeature() string {
	for _, feature := range Features() {
		if m.Kind == Notification && m.Method == ListChanged(feature) {
			return feature
		}
	}
	return ""
}

// AnnouncedFeatures returns the features for which a server's capabilities promise list_changed.
func AnnouncedFeatures(capabilities Object) []string {
	return slices.DeleteFunc(Features(), func(feature string) bool {
		return string(capabilities.Get(feature, "listChanged")) != "true"
	})
}

// IsReadOnly reports whether a server says of one of its tools that it changes nothing.
func IsReadOnly(tool Object) bool { return string(tool.Get("annotations", "readOnlyHint")) == "true" }

// HasSessions reports whether version is one of the revisions that begin with initialize.
func HasSessions(version string) bool {
	return slices.Contains([]string{"2024-11-05", "2025-03-26", "2025-06-18", LatestSessionVersion}, version)
}

// Accepts reports whether a request's Accept header allows a media type.
func Accepts(header http.Header, mediaType string) bool {
	accept := strings.ToLower(strings.Join(header.Values("Accept"), ","))
	group, _, _ := strings.Cut(mediaType, "/")
	for entry := range strings.SplitSeq(accept, ",") {
		entry, _, _ = strings.Cut(entry, ";")
		if entry = strings.TrimSpace(entry); entry == mediaType || entry == "*/*" || entry == group+"/*" {
			return true
		}
	}
	return accept == ""
}

// MediaType returns a header's Content-Type without its parameters.
func MediaType(header http.Header) string {
	mediaType, _, _ := strings.Cut(header.Get("Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(mediaType))
}
