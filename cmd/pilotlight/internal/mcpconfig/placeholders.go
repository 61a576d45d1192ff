package mcpconfig

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

var (
	placeholder = regexp.MustCompile(`\$\{([^{}]+)\}`)
	// variable takes only capitals, so that a script's own ${name} stays as it is.
	variable  = regexp.MustCompile(`^(?:env:(\w+)|([A-Z_][A-Z0-9_]*))(:-.*)?$`)
	input     = regexp.MustCompile(`^input:[\w. -]+$`)
	editorOwn = regexp.MustCompile(`^(workspaceFolder|workspaceRoot|userHome|config:|command:)[\w.:-]*$`)
)

// expand fills in ${NAME}, ${NAME:-default}, ${env:NAME} and VS Code's ${input:some-name}, which is read from
// SOME_NAME.
// A ${NAME} that the server gets as a variable of its own is left for its shell.
func (r *reader) expand(text string, own map[string]string) (string, error) {
	var problem error
	expanded := placeholder.ReplaceAllStringFunc(text, func(whole string) string {
		var name, fallback string
		inner := whole[2 : len(whole)-1]
		switch match := variable.FindStringSubmatch(inner); {
		case match != nil:
			if _, isOwn := own[match[2]]; isOwn {
				return whole
			}
			name, fallback = match[1]+match[2], match[3]
		case input.MatchString(inner):
			name = strings.ToUpper(strings.NewReplacer("input:", "", "-", "_", ".", "_", " ", "_").Replace(inner))
		case editorOwn.MatchString(inner):
			problem = cmp.Or(problem,
				fmt.Errorf("uses %s, which only your editor knows; write a value that holds in a pod", whole))
			return whole
		default:
			return whole
		}
		value, set := r.fromEnvironment(name)
		if !set && fallback == "" {
			problem = cmp.Or(problem, fmt.Errorf("needs the variable %s; export it and import again", name))
		}
		return cmp.Or(value, strings.TrimPrefix(fallback, ":-"))
	})
	return expanded, problem
}

// fromEnvironment leaves a note, since the value leaves this machine.
func (r *reader) fromEnvironment(name string) (string, bool) {
	value, set := r.lookupEnv(name)
	if set {
		r.note("it gets the value of %s from your environment", name)
	}
	return value, set
}
