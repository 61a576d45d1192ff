package rest

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/agentarea/pilotlight/internal/openapi"
	"github.com/agentarea/pilotlight/test/reference"
)

type documentedRoute struct {
	Summary string
	// Security lists the credentials, of which a request needs one.
	Security []map[string]any
}

func TestTheReferenceListsEveryRoute(t *testing.T) {
	var document struct {
		Security []map[string]any
		// Paths stays a node, since a map would lose their order.
		Paths      yaml.Node
		Components struct {
			Schemes map[string]struct{ Name, Description string } `yaml:"securitySchemes"`
		}
	}
	if err := yaml.Unmarshal([]byte(openapi.Document), &document); err != nil {
		t.Fatal(err)
	}

	page := "\n## Credentials\n" + reference.Header("Credential", "Header", "Value")
	for _, name := range slices.Sorted(maps.Keys(document.Components.Schemes)) {
		scheme := document.Components.Schemes[name]
		if scheme.Name == "" {
			scheme.Name = "Authorization: Bearer"
		}
		page += reference.Row(name, "`"+scheme.Name+"`", scheme.Description)
	}

	page += "\n## Routes\n" + reference.Header("Route", "What it does", "Credentials", "Role")
	for pair := range slices.Chunk(document.Paths.Content, 2) {
		var methods map[string]yaml.Node
		if err := pair[1].Decode(&methods); err != nil {
			t.Fatal(err)
		}
		delete(methods, "parameters")
		for _, method := range slices.Sorted(maps.Keys(methods)) {
			node := methods[method]
			documented := documentedRoute{Security: document.Security}
			if err := node.Decode(&documented); err != nil {
				t.Fatal(err)
			}
			page += documented.row(strings.ToUpper(method) + " " + pair[0].Value)
		}
	}
	reference.Check(t, "../../docs/reference/routes.md", page)
}

func (d documentedRoute) row(name string) string {
	var credentials []string
	for _, choice := range d.Security {
		credentials = slices.AppendSeq(credentials, maps.Keys(choice))
	}
	if len(credentials) == 0 {
		credentials = []string{"none"}
	}
	summary := reference.Escape(d.Summary)
	return reference.Row("`"+name+"`", summary, strings.Join(credentials, " or "), string(routes[name].role))
}
