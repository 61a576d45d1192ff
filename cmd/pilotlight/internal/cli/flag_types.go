package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/internal/access"
)

// patterns is a flag that may be repeated, and whose values may be lists with commas or spaces.
type patterns []string

func (p *patterns) String() string { return strings.Join(*p, ",") }

func (*patterns) Type() string { return "patterns" }

// Set refuses what would quietly allow too much: an empty list, which means all, and the syntax of JSON, a regular
// expression or a shell, which would match nothing and so deny nothing.
func (p *patterns) Set(value string) error {
	if strings.ContainsAny(value, "\"'`[]{}|?^$\\;") {
		return errors.New("write names with commas between them; only * is special, and stands for any text")
	}
	before := len(*p)
	for item := range strings.SplitSeq(value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			*p = append(*p, item)
		}
	}
	if len(*p) == before {
		return errors.New("it is empty; give a name or a pattern, or leave the flag out")
	}
	return nil
}

// words returns each pattern once. Spaces separate patterns, except within the name of one of the instances.
func (p *patterns) words(instances []client.Instance) (all []string) {
	for _, item := range *p {
		words := strings.Fields(item)
		name, _, _ := strings.Cut(item, access.Separator)
		isNamed := func(i client.Instance) bool { return access.Match(name, i.Name) }
		if len(strings.Fields(name)) > 1 && slices.ContainsFunc(instances, isNamed) {
			words = []string{item}
		}
		for _, word := range words {
			if !slices.Contains(all, word) {
				all = append(all, word)
			}
		}
	}
	return all
}

// singleValue is a flag that refuses a second value, where the usual one would drop the first.
type singleValue struct{ value *string }

func (v singleValue) String() string { return *v.value }

func (singleValue) Type() string { return "string" }

func (v singleValue) Set(value string) error {
	if *v.value != "" {
		return errors.New("it may be given only once")
	}
	*v.value = value
	return nil
}

// nonEmptyValue is a flag that refuses a second value, and an empty one, as from a shell's variable that is not set.
type nonEmptyValue singleValue

func (v nonEmptyValue) String() string { return *v.value }

func (nonEmptyValue) Type() string { return "string" }

func (v nonEmptyValue) Set(value string) error {
	if value = strings.TrimSpace(value); value == "" {
		return errors.New("it is empty")
	}
	return singleValue(v).Set(value)
}
