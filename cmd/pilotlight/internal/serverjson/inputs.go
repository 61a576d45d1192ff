package serverjson

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Input is a value that is the user's to give.
type Input struct {
	Name        string   `json:"name"`
	Description string   `json:"description,omitempty"`
	Example     string   `json:"example,omitempty"`
	Choices     []string `json:"choices,omitempty"`
	Secret      bool     `json:"secret,omitempty"`
}

func byName(inputs map[string]Input) []Input {
	return slices.SortedFunc(maps.Values(inputs), func(a, b Input) int { return strings.Compare(a.Name, b.Name) })
}

// placeholder is the schema's {name}, or a ${NAME} that a release script or an editor was meant to fill in.
var placeholder = regexp.MustCompile(`\$?\{(?:env:|input:)?([A-Za-z_][\w.-]*)\}`)

// filler gives the fields of one way their values, and records what it lacks.
type filler struct {
	request Request
	// given has the request's inputs, and settled has the value that each field got. These maps and asked
	// are keyed by folded names, so --api-key, api_key and API_KEY are one input.
	given   map[string][]string
	settled map[string]string
	// asked has the name of each input that the way has.
	asked             map[string]string
	missing, optional map[string]Input
	argumentNames     counter
	// exposed is set while the values go where they can be read back: into arguments or a URL.
	exposed bool
	notes   []string
	err     error
}

func newFiller(request Request) *filler {
	f := &filler{
		request: request, given: map[string][]string{}, settled: map[string]string{}, asked: map[string]string{},
		missing: map[string]Input{}, optional: map[string]Input{}, argumentNames: counter{},
	}
	for _, name := range slices.Sorted(maps.Keys(request.Inputs)) {
		f.given[fold(name)] = append(f.given[fold(name)], request.Inputs[name]...)
	}
	return f
}

func (f *filler) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(f.notes, note) {
		f.notes = append(f.notes, note)
	}
}

func (f *filler) fail(format string, args ...any) { f.err = cmp.Or(f.err, fmt.Errorf(format, args...)) }

// finish refuses an input that nothing has taken.
func (f *filler) finish() error {
	for key := range f.given {
		if _, taken := f.asked[key]; !taken {
			// What was typed may be a secret that lacks its name, so it is not repeated.
			known := cmp.Or(strings.Join(slices.Sorted(maps.Values(f.asked)), ", "), "none")
			f.fail("one of the inputs given is not its own; it takes %s", known)
			break
		}
	}
	return f.err
}

// values returns what a field stands for: nothing if it is left out, and several if it is repeated.
// name is that of its input, unless the author has set its value.
func (f *filler) values(name string, in field) []string {
	var values []string
	if in.value != "" {
		values = f.expand(in.value, in)
	} else if values = f.take(name, in); values == nil && in.fallback != "" {
		values = f.expand(in.fallback, in)
	}
	if len(values) > 0 {
		f.settled[fold(name)] = values[0]
	}
	return values
}

// take returns the user's values for an input. If there are none, it records that.
func (f *filler) take(name string, in field) []string {
	key := fold(name)
	f.asked[key] = name
	values := slices.Clone(f.given[key])
	if len(values) == 0 {
		input := Input{name, in.description, in.placeholder, in.choices, in.secret}
		if in.required && in.fallback == "" {
			f.missing[key] = input
			delete(f.optional, key)
		} else if _, isMissing := f.missing[key]; !isMissing {
			f.optional[key] = input
		}
		return nil
	}
	if len(values) > 1 && !in.repeated {
		f.fail("the input %s takes one value, and was given %d", name, len(values))
	}
	if in.secret && f.exposed {
		f.note("the secret %s goes into its command or url, where those who can read the instance see it", name)
	}
	for i, value := range values {
		values[i] = f.check(name, in, value)
	}
	return values
}

// check returns a value as the server expects it.
func (f *filler) check(name string, in field, value string) string {
	word := strings.TrimSpace(value)
	switch {
	case len(in.choices) > 0:
		at := slices.Index(in.choices, word)
		if at < 0 {
			at = slices.IndexFunc(in.choices, func(choice string) bool { return strings.EqualFold(choice, word) })
		}
		if at >= 0 {
			return in.choices[at]
		}
		f.fail("the input %s must be one of %s", name, strings.Join(in.choices, ", "))
	case in.format == "number":
		if _, err := strconv.ParseFloat(word, 64); err == nil {
			return word
		}
		f.fail("the input %s must be a number", name)
	case in.format == "boolean":
		if truth, err := strconv.ParseBool(word); err == nil {
			return strconv.FormatBool(truth)
		}
		f.fail("the input %s must be true or false", name)
	}
	return value
}

// expand fills in the placeholders of a field's text, in one pass. It returns nothing if one has no value.
func (f *filler) expand(text string, in field) []string {
	if len(placeholder.FindAllStringIndex(text, maxPlaceholders+1)) > maxPlaceholders {
		f.fail("has a value with more than %d placeholders", maxPlaceholders)
		return nil
	}
	complete := true
	text = placeholder.ReplaceAllStringFunc(text, func(whole string) string {
		name := placeholder.FindStringSubmatch(whole)[1]
		variable, declared := in.variables[name]
		// The schema leaves undeclared braces as they are, but no server wants "Bearer {key}" for a secret.
		if !declared && whole[0] != '$' && !in.secret {
			return whole
		}
		variable.required = in.required || !in.optional && (variable.required || !declared)
		variable.secret = variable.secret || in.secret && !declared
		variable.description = cmp.Or(variable.description, in.description)
		variable.repeated = false
		value := cmp.Or(variable.value, variable.fallback)
		if variable.value == "" {
			if given := f.take(name, variable); given != nil {
				value = given[0]
			} else if value == "" {
				complete = false
			}
		}
		f.settled[fold(name)] = value
		return value
	})
	if !complete {
		return nil
	}
	return []string{text}
}

// bindings returns the environment variables or the headers that have a value.
func (f *filler) bindings(fields []field) map[string]string {
	f.exposed = false
	bound := map[string]string{}
	for _, in := range fields {
		if f.isSupplied(in.name) {
			continue
		}
		in.repeated = false
		if values := f.values(in.name, in); values != nil {
			bound[in.name] = values[0]
		}
	}
	return bound
}

func (f *filler) isSupplied(name string) bool {
	return slices.ContainsFunc(f.request.Supplied, func(own string) bool { return strings.EqualFold(own, name) })
}
