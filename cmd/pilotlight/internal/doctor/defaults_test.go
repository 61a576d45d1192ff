package doctor

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
)

// managerThatBeganWith answers as a healthy manager with no instances does.
func managerThatBeganWith(t *testing.T, level int) *client.Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/installation" {
			fmt.Fprintf(w, `{"began": %d}`, level)
		} else {
			fmt.Fprint(w, "{}")
		}
	}))
	t.Cleanup(server.Close)
	return client.New(server.URL, server.Client().Transport, func(context.Context, string) (string, error) {
		return "secret", nil
	})
}

func TestANewDefaultIsRecommendedOnlyToAnOlderInstallationThatHasNotChosen(t *testing.T) {
	for _, setting := range []struct{ check, variable, old, new string }{
		{"call path", "KNATIVE_CALL_PATH", "route", "revision"},
		{"publishing", "SANDBOX_WORKSPACE_PUBLISH", "true", "false"},
		{"hibernation", "MAX_KNATIVE_SERVICES", "0", "100"},
	} {
		for _, c := range []struct {
			began       int
			chosen      string
			recommended bool
		}{{1, "", true}, {1, setting.old, false}, {1, setting.new, false}, {2, "", false}} {
			w := newWorld()
			w.api, w.settings[setting.variable] = managerThatBeganWith(t, c.began), c.chosen
			if got := w.complaints(t); strings.Contains(got, "warning "+setting.check+": ") != c.recommended {
				t.Errorf("%s, %+v: the complaints are %q", setting.check, c, got)
			}
		}
	}
}
