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

func TestTheDirectPathIsRecommendedOnlyToAnOlderInstallationThatHasNotChosen(t *testing.T) {
	for _, c := range []struct {
		began       int
		chosen      string
		recommended bool
	}{{1, "", true}, {1, "route", false}, {1, "revision", false}, {2, "", false}} {
		w := newWorld()
		w.api, w.settings["KNATIVE_CALL_PATH"] = managerThatBeganWith(t, c.began), c.chosen
		if got := w.complaints(t); strings.Contains(got, "warning call path: ") != c.recommended {
			t.Errorf("%+v: the complaints are %q", c, got)
		}
	}
}

func TestEndingPublishingIsRecommendedOnlyToAnOlderInstallationThatHasNotChosen(t *testing.T) {
	for _, c := range []struct {
		began       int
		chosen      string
		recommended bool
	}{{1, "", true}, {1, "true", false}, {1, "false", false}, {2, "", false}} {
		w := newWorld()
		w.api, w.settings["SANDBOX_WORKSPACE_PUBLISH"] = managerThatBeganWith(t, c.began), c.chosen
		if got := w.complaints(t); strings.Contains(got, "warning publishing: ") != c.recommended {
			t.Errorf("%+v: the complaints are %q", c, got)
		}
	}
}

func TestABudgetIsRecommendedOnlyToAnOlderInstallationThatHasNotChosen(t *testing.T) {
	for _, c := range []struct {
		began       int
		chosen      string
		recommended bool
	}{{1, "", true}, {1, "0", false}, {1, "100", false}, {2, "", false}} {
		w := newWorld()
		w.api, w.settings["MAX_KNATIVE_SERVICES"] = managerThatBeganWith(t, c.began), c.chosen
		if got := w.complaints(t); strings.Contains(got, "warning hibernation: ") != c.recommended {
			t.Errorf("%+v: the complaints are %q", c, got)
		}
	}
}
