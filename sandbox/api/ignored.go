package api

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// maxWarnings bounds the ignored fields that are named for one object.
const maxWarnings = 20

// members are the names in a JSON object. A name whose value is null maps to nil.
type members map[string]*anyValue

// anyValue takes any JSON, and keeps none of it.
type anyValue struct{}

func (*anyValue) UnmarshalJSON([]byte) error { return nil }

// ignored returns a warning for each member that has a value, and no field in the struct that the object is read into.
func (m members) ignored(prefix string, into any) (warnings []string) {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(m)) {
		if m[name] != nil && !hasField(into, name) {
			names = append(names, name)
		}
	}
	for _, name := range names[:min(len(names), maxWarnings)] {
		warnings = append(warnings, fmt.Sprintf("%.64q is ignored: %s", prefix+name, whyIgnored(name)))
	}
	if len(names) > maxWarnings {
		warnings = append(warnings, fmt.Sprintf("%d more fields are ignored", len(names)-maxWarnings))
	}
	return warnings
}

// refuseNoInternet refuses no_internet in an object that has no such field. If it were ignored with a warning,
// the command would run with the internet.
func (m members) refuseNoInternet(prefix string) error {
	for name, value := range m {
		if value != nil && strings.EqualFold(name, "no_internet") {
			return invalid(prefix+name, "is accepted only at the top of the body of POST /sandbox/executions")
		}
	}
	return nil
}

// hasField matches names as encoding/json does, in any case.
func hasField(into any, name string) bool {
	return slices.ContainsFunc(reflect.VisibleFields(reflect.TypeOf(into)), func(field reflect.StructField) bool {
		return field.IsExported() && strings.EqualFold(field.Tag.Get("json"), name)
	})
}

func whyIgnored(name string) string {
	switch {
	case slices.Contains([]string{"image", "resources", "provider", "package_install"}, name):
		return "the deployment decides that for all sandboxes"
	case name == "template":
		return "it belongs at the top of the body of POST /sandbox/executions"
	case hasField(commandBody{}, name):
		return "it belongs in the command of POST /sandbox/executions"
	}
	return "there is no such field"
}
