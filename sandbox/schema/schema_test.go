package schema

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestAPackageUsesOnlyItsOwnTables(t *testing.T) {
	table := regexp.MustCompile(`(?:FROM|INTO|UPDATE|JOIN|USING)\s+pilotlight\.(\w+)`)
	for pkg, want := range map[string]string{
		"execution": "executions", "replica": "locks replicas",
		// Leases and live sandboxes refer to each other, and a task's template needs the task's row.
		"lease":         "ended_leases holds leases live_sandboxes stored_tasks task_templates usage_sandboxes",
		"internal/live": "leases live_sandboxes",
	} {
		files, _ := filepath.Glob(filepath.Join("..", pkg, "*.go")) // The pattern is well formed.
		var used []string
		for _, file := range files {
			source, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			for _, match := range table.FindAllSubmatch(source, -1) {
				used = append(used, string(match[1]))
			}
		}
		slices.Sort(used)
		if got := strings.Join(slices.Compact(used), " "); got != want {
			t.Errorf("package %s uses the tables %q, want %q", pkg, got, want)
		}
	}
}
