package access

import (
	"context"
	"errors"
	"testing"
)

func TestARequestOfARevokedCallerHasEndedBeforeItBegins(t *testing.T) {
	valid, revoke := context.WithCancel(t.Context())
	caller := Caller{Kind: Key, Valid: valid}
	earlier, stop := caller.While(t.Context())
	defer stop()
	revoke()
	later, stop := caller.While(t.Context())
	defer stop()
	if !errors.Is(context.Cause(later), ErrRevoked) {
		t.Errorf("the later one's cause is %v", context.Cause(later))
	}
	if <-earlier.Done(); !errors.Is(context.Cause(earlier), ErrRevoked) {
		t.Errorf("the earlier one's cause is %v", context.Cause(earlier))
	}
}
