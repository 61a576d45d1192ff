package main

import (
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/agentarea/pilotlight/cmd/manager/internal/teardown"
	"github.com/agentarea/pilotlight/cmd/manager/internal/usage"
	"github.com/agentarea/pilotlight/internal/openapi"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/knative/api"
	"github.com/agentarea/pilotlight/knative/lifecycle"
	"github.com/agentarea/pilotlight/sandbox"
)

// The manager makes the same check when it starts. The description proves that no group of routes is left out here.
func TestEveryRouteHasARowInTheTableOfRolesAndIsDescribed(t *testing.T) {
	log, instances := slog.New(slog.DiscardHandler), &lifecycle.Service{}
	m := &manager{log: log, router: rest.NewRouter(log)}
	m.guardRoutes()
	m.startCanaries(t.Context(), nil, nil, nil)
	m.registerStores()
	m.registerInstallation()
	teardown.Register(m.router, log, "", m.serveKeys(instances))
	api.New(log, instances, nil, m.settings).Register(m.router)
	api.RegisterSecrets(m.router, log, "", instances, nil)
	api.RegisterCatalog(m.router, log, "", nil, nil)
	new(sandbox.Service).Register(m.router)
	usage.Service{}.Register(m.router, "")
	openapi.Register(m.router)
	if err := rest.CheckRoutes(m.router); err != nil {
		t.Error(err)
	}

	var added, described []string
	for _, route := range m.router.Routes() {
		added = append(added, route.Method+" "+regexp.MustCompile(`[:*](\w+)`).ReplaceAllString(route.Path, "{$1}"))
	}
	document, err := openapi3.NewLoader().LoadFromData([]byte(openapi.Document))
	if err != nil {
		t.Fatal(err)
	}
	for path, item := range document.Paths.Map() {
		if strings.Contains(path, "/mcp") || strings.HasPrefix(path, "/.well-known/") || path == "/livez" {
			continue // The gateway serves it.
		}
		for method := range item.Operations() {
			described = append(described, method+" "+path)
		}
	}
	slices.Sort(added)
	slices.Sort(described)
	if !slices.Equal(added, described) {
		t.Errorf("the manager has\n%q\nand openapi.yaml has\n%q", added, described)
	}
}
