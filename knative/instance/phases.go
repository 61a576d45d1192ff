package instance

import (
	"fmt"
	"slices"
	"strings"
)

// Phases returns them all.
func Phases() []Phase {
	return []Phase{Starting, Running, Sleeping, Hibernated, Waking, Failed, Stopping, Stopped, Remote}
}

// ParsePhases reads one phase, or several between commas.
func ParsePhases(text string) (phases []Phase, err error) {
	for word := range strings.SplitSeq(text, ",") {
		phase := Phase(strings.TrimSpace(word))
		if !slices.Contains(Phases(), phase) {
			return nil, fmt.Errorf("%.40q is not one of %v", word, Phases())
		}
		phases = append(phases, phase)
	}
	return phases, nil
}
