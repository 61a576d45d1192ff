package secrets

import (
	"context"
	"errors"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/knative/instance"
	fixture "github.com/agentarea/pilotlight/test/fixtures/infisical"
)

func TestValuesOutliveAnOutageButNotTheirDeletion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			value   string
			failure error
		)
		r := NewResolver(config.Secrets{RefreshInterval: time.Minute}, nil)
		r.read = func(context.Context, reference) (string, error) { return value, failure }
		i := &instance.Instance{ID: "a", Generation: 1}
		expect := func(when, want string) {
			t.Helper()
			if got, err := r.Resolve(t.Context(), i, map[string]string{"KEY": "name"}, 0); got["KEY"] != want || (err == nil) != (want != "") {
				t.Errorf("%s: got %v and %v, want %q", when, got, err, want)
			}
		}
		value = "one"
		expect("at first", "one")
		value = "two"
		expect("within the interval", "one")
		time.Sleep(time.Minute)
		expect("after it", "two")

		failure = errors.New("connection refused")
		time.Sleep(time.Minute)
		expect("in an outage", "two")
		failure = unusable(absent)
		time.Sleep(time.Minute)
		expect("once deleted", "")
		failure = errors.New("connection refused")
		expect("in an outage after that", "")
	})
}

func TestInfisicalGivesAnInstanceOnlyItsOwnWorkspacesSecrets(t *testing.T) {
	vault := fixture.New("project", "prod", "client", "hunter2")
	server := httptest.NewServer(vault)
	defer server.Close()
	vault.Set("/", "mcp_instance_a_KEY", "own")
	vault.Set("/", "mcp_instance_b_KEY", "another instance's")
	vault.Set("/", "root", "the platform's")
	vault.Set("/workspaces/w", "a name/with?odd#text", "shared")
	vault.Set("/workspaces/w", "provider", "reserved")
	vault.Set("/workspaces/other", "foreign", "another workspace's")

	settings := config.Infisical{URL: server.URL, ProjectID: "project", Environment: "prod", ClientID: "client", ClientSecret: "hunter2"}
	reserved := func(_ context.Context, ref reference) (bool, error) { return ref.name == "provider", nil }
	r := &Resolver{read: newInfisical(settings, reserved).read}
	for name, want := range map[string]string{
		"mcp_instance_a_KEY": "own", "a name/with?odd#text": "shared", "mcp_instance_b_KEY": "", "root": "", "provider": "", "foreign": "",
	} {
		vault.ExpireTokens()
		got, err := r.Read(t.Context(), "a", "w", map[string]string{"KEY": name})
		if got["KEY"] != want || errors.Is(err, ErrUnusable) != (want == "") || (err != nil && !strings.Contains(err.Error(), name)) {
			t.Errorf("%s gives %v and %v, want %q", name, got, err, want)
		}
	}

	settings.ClientID = "wrong"
	r = &Resolver{read: newInfisical(settings, reserved).read}
	_, err := r.Read(t.Context(), "a", "w", map[string]string{"KEY": "mcp_instance_a_KEY"})
	if err == nil || errors.Is(err, ErrUnusable) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a refused login must be no missing secret, and show no credential: %v", err)
	}
}

func TestAWorkspaceIDCannotNameAnotherFolder(t *testing.T) {
	for id, want := range map[string]bool{"w-1_A": true, "": false, "..": false, "w/../other": false, "a b": false} {
		if isSegment(id) != want {
			t.Errorf("isSegment(%q) = %v", id, !want)
		}
	}
}

func TestRememberedValuesAreBoundedInBytesAndInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := NewResolver(config.Secrets{RefreshInterval: time.Minute}, nil)
		value, reads := strings.Repeat("x", maxValueBytes), 0
		r.read = func(context.Context, reference) (string, error) {
			reads++
			return value, nil
		}
		resolve := func(generation int64) {
			i := &instance.Instance{ID: "a", Generation: generation}
			if _, err := r.Resolve(t.Context(), i, map[string]string{"KEY": "name"}, 0); err != nil {
				t.Fatal(err)
			}
		}
		const room = maxWorkspaceKnownBytes / maxValueBytes
		for n := range int64(2 * room) {
			resolve(0)
			resolve(n)
		}
		if kept := len(r.known.Values()); kept > room || reads != 2*room {
			t.Errorf("%d values are kept, after %d reads", kept, reads)
		}
		time.Sleep(2 * unusedTTL)
		resolve(0)
		if kept := len(r.known.Values()); kept != 1 {
			t.Errorf("%d values are kept, though only one is in use", kept)
		}
	})
}
