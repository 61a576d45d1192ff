package api

import (
	"fmt"
	"log/slog"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes/fake"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/lifecycle"
	"github.com/agentarea/pilotlight/knative/secrets"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
	"github.com/agentarea/pilotlight/test/pgtest"
)

func TestSecretsAreSetListedAndDeletedAndNeverShown(t *testing.T) {
	ctx, settings := t.Context(), config.Secrets{WorkspaceKey: strings.Repeat("k", 32)}
	pool, err := postgres.Connect(ctx, pgtest.New(t).URL)
	must(t, err)
	t.Cleanup(pool.Close)
	records, err := store.Open(ctx, pool)
	must(t, err)
	stored, err := secrets.OpenStore(ctx, settings, pool)
	must(t, err)
	_, err = records.Create(ctx, &instance.Instance{
		ID: "a", Slug: "a", Name: "notes", WorkspaceID: "a/b c", Mode: spec.Serverless,
		Spec: spec.Spec{Type: spec.Docker, Image: "a", SecretEnv: map[string]string{"ONE": "token", "TWO": "token"}},
	}, 1)
	must(t, err)
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	router := rest.NewRouter(log)
	instances := &lifecycle.Service{
		Store: records, Kube: fake.NewClientset(), Secrets: secrets.NewResolver(settings, pool),
	}
	RegisterSecrets(router, log, "admin", instances, stored)

	const own, value = "?workspace_id=a%2Fb+c", `{"value": "hunter2"}`
	for _, step := range []struct {
		request, body string
		code          int
		part          string
	}{
		{"PUT /secrets/token" + own, value, 200, `"used_by":["notes"]`},
		{"PUT /secrets/token?workspace_id=other", "\ufeff" + value, 200, `"used_by":[]`},
		{"GET /secrets", "", 200, `"total":2`},
		{"GET /secrets" + own, "", 200, `"total":1`},
		{"GET /secrets/token" + own, "", 405, "does not take GET"},

		{"PUT /secrets/token", value, 400, "workspace_id: is required"},
		{"PUT /secrets/TOKEN=hunter2" + own, value, 400, "name: must be"},
		{"PUT /secrets/a/b" + own, value, 400, "name: must be"},
		{"PUT /secrets/token" + own, `{"value": ""}`, 400, "value: is empty"},
		{"PUT /secrets/token" + own, `{"value": "hunter2\u0000"}`, 400, "value: holds a NUL"},
		{"PUT /secrets/token" + own, `{"value": "` + strings.Repeat("hunter2", 10_000) + `"}`, 400, "limit is 65536"},
		{"PUT /secrets/token" + own, `{"value": 12345}`, 400, "in quotes"},
		{"PUT /secrets/token" + own, `{"value": "a", "hunter2": "b"}`, 400, "no other field"},
		{"PUT /secrets/token" + own, `hunter2`, 400, "body: malformed JSON"},

		{"DELETE /secrets/token" + own, "", 409, "(notes)"},
		{"DELETE /secrets/token" + own + "&force=perhaps", "", 400, "force: "},
		{"DELETE /secrets/token" + own + "&force=true", "", 200, `"deleted":true`},
		{"DELETE /secrets/token" + own, "", 200, `"deleted":false`},
		{"DELETE /secrets/%00" + own, "", 200, `"deleted":false`},
		{"GET /secrets", "", 200, `"workspace_id":"other"`},
	} {
		method, path, _ := strings.Cut(step.request, " ")
		send := func(credential string) (int, string) {
			request, response := httptest.NewRequest(method, path, strings.NewReader(step.body)), httptest.NewRecorder()
			request.Header.Set("Authorization", "Bearer "+credential)
			router.ServeHTTP(response, request)
			return response.Code, fmt.Sprint(response.Body)
		}
		if code, _ := send("wrong"); code != 401 && step.code != 405 {
			t.Errorf("%s gets %d with a wrong credential", step.request, code)
		}
		code, body := send("admin")
		if code != step.code || !strings.Contains(body, step.part) || strings.Contains(body, "hunter2") {
			t.Errorf("%s gets %d %s, want %d and %q", step.request, code, body, step.code, step.part)
		}
	}
}
