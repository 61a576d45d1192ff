package proxy_test

import (
	"fmt"
	"os"
	"regexp"
	"runtime/pprof"
	"strings"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/test/pgtest"
)

// gatewayFrame matches a function of the gateway, and none of its tests or of the SDK's servers, which never stop.
var gatewayFrame = regexp.MustCompile(`\tgithub.com/agentarea/pilotlight/(knative/gateway|internal)[a-z/]*\.`)

// TestMain also fails if a goroutine of the gateway outlives every replica.
func TestMain(m *testing.M) {
	os.Exit(pgtest.Around(func() int {
		code := m.Run()
		deadline := time.Now().Add(waitTimeout)
		for ; code == 0 && gatewayGoroutines() != ""; time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				fmt.Fprintln(os.Stderr, "leaked goroutines:\n"+gatewayGoroutines())
				return 1
			}
		}
		return code
	}))
}

func gatewayGoroutines() string {
	var all, ours strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&all, 1) // A builder takes everything.
	for stack := range strings.SplitSeq(all.String(), "\n\n") {
		if gatewayFrame.MatchString(stack) {
			ours.WriteString(stack + "\n\n")
		}
	}
	return ours.String()
}

func TestTheLeakCheckSeesARunningGateway(t *testing.T) {
	t.Parallel()
	newGateway(t)
	contains(t, "the gateway's goroutines", gatewayGoroutines(), "inflight.(*Tracker).Publish")
}
