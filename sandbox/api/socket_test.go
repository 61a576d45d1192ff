package api

import "testing"

func TestAWorkspacesSocketsAreLimited(t *testing.T) {
	counts := socketCounts{open: map[string]int{}}
	for range maxSocketsPerWorkspace {
		if !counts.add("a", 1) {
			t.Fatal("one within the limit was refused")
		}
	}
	if counts.add("a", 1) || !counts.add("b", 1) {
		t.Error("the limit must hold for the full workspace alone")
	}
	if !counts.add("a", -1) || !counts.add("a", 1) {
		t.Error("a closed socket did not make room")
	}
}
