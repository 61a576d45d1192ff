// Package ensure has the two checks that tests in every folder need. Each ends the test when it fails.
package ensure

import (
	"testing"
	"time"
)

const pollInterval = 10 * time.Millisecond

// NoError ends the test on an error.
func NoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Within returns a check that waits up to timeout for a condition to hold. what names it in the failure.
func Within(timeout time.Duration) func(t testing.TB, what string, holds func() bool) {
	return func(t testing.TB, what string, holds func() bool) {
		t.Helper()
		deadline := time.Now().Add(timeout)
		for !holds() {
			if time.Now().After(deadline) {
				t.Fatalf("waited %v for %s", timeout, what)
			}
			time.Sleep(pollInterval)
		}
	}
}
