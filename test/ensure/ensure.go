// Package ensure has the two checks that tests in every folder need. Each ends the test when it fails.
package ensure

import (
	"testing"
	"time"
)

const (
	// waitTimeout is long, since only a failing test waits for all of it.
	waitTimeout  = 2 * time.Minute
	pollInterval = 10 * time.Millisecond
)

// NoError ends the test on an error.
func NoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until a condition holds. what names it in the failure.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(waitTimeout)
	for !holds() {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", waitTimeout, what)
		}
		time.Sleep(pollInterval)
	}
}
