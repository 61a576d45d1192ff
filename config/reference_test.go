package config

import (
	"slices"
	"strings"
	"testing"

	"github.com/agentarea/pilotlight/test/reference"
)

func TestTheReferenceListsEverySetting(t *testing.T) {
	empty := func(string) string { return "" }
	programs := []struct {
		name     string
		settings []setting
	}{
		{"manager", new(Manager).settings(empty)},
		{"gateway", new(Gateway).settings(empty)},
		{"webhook", new(Webhook).settings()},
	}
	var all []setting
	readers := map[string][]string{}
	for _, program := range programs {
		for _, s := range program.settings {
			if readers[s.names[0]] == nil {
				all = append(all, s)
			}
			if !slices.Contains(readers[s.names[0]], program.name) {
				readers[s.names[0]] = append(readers[s.names[0]], program.name)
			}
		}
	}
	page := reference.Header("Setting", "Default", "Read by", "Meaning")
	for _, s := range all {
		fallback := ""
		if s.required {
			fallback = "required"
		} else if s.fallback != "" {
			fallback = "`" + s.fallback + "`"
		}
		spellings := "`" + strings.Join(s.names, "`, `") + "`"
		page += reference.Row(spellings, fallback, strings.Join(readers[s.names[0]], ", "), s.doc)
	}
	reference.Check(t, "../docs/reference/settings.md", page)
}
