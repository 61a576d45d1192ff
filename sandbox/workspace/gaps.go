package workspace

import (
	"fmt"
	"strings"
)

// Gaps are the dependency folders that a restore could not bring back as they were, because the task's last pod
// went without being saved.
type Gaps struct {
	// Missing ones were never saved.
	Missing []string
	// Outdated ones are as an earlier pod left them, or have only their source.
	Outdated []string
}

// String is one sentence, or empty if there are no gaps.
func (g Gaps) String() string {
	var parts []string
	if len(g.Missing) > 0 {
		parts = append(parts, "are missing: "+firstFew(g.Missing))
	}
	if len(g.Outdated) > 0 {
		parts = append(parts, "may be out of date: "+firstFew(g.Outdated))
	}
	if parts == nil {
		return ""
	}
	return "these dependency folders " + strings.Join(parts, "; these ")
}

// namedPaths is how many paths a message names.
const namedPaths = 10

func firstFew(paths []string) string {
	text := strings.Trim(fmt.Sprintf("%.200q", paths[:min(len(paths), namedPaths)]), "[]")
	if len(paths) > namedPaths {
		text += fmt.Sprintf(" and %d more", len(paths)-namedPaths)
	}
	return text
}
