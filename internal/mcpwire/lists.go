package mcpwire

// List describes one of the lists that a server offers.
type List struct {
	Method string
	// Items is the member of the result that holds the items, and Key is the member that names one.
	Items, Key string
	// Feature is the capability under which a server declares the list.
	Feature string
}

// The lists of the protocol.
var (
	ToolList     = List{MethodListTools, "tools", "name", "tools"}
	PromptList   = List{MethodListPrompts, "prompts", "name", "prompts"}
	ResourceList = List{MethodListResources, "resources", "uri", "resources"}
	TemplateList = List{MethodListTemplates, "resourceTemplates", "uriTemplate", "resources"}
)

// ListOf returns the list that a method asks for, if it asks for one.
func ListOf(method string) (_ List, ok bool) {
	for _, list := range []List{ToolList, PromptList, ResourceList, TemplateList} {
		if list.Method == method {
			return list, true
		}
	}
	return List{}, false
}
