package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
)

// listed follows a list's cursors, and returns its ids with a bar between pages.
func (w *world) listed(path string) string {
	w.t.Helper()
	var pages []string
	for cursor := ""; ; {
		var page struct {
			Instances, Containers []struct{ ID string }
			Total                 int
			Next                  string `json:"next_cursor"`
		}
		must(w.t, json.Unmarshal([]byte(w.send("GET "+path+cursor, "", http.StatusOK)), &page))
		var ids []string
		for _, i := range append(page.Instances, page.Containers...) {
			ids = append(ids, i.ID)
		}
		w.equal("the total", page.Total, len(ids))
		if pages = append(pages, strings.Join(ids, " ")); page.Next == "" {
			return strings.Join(pages, " | ")
		}
		cursor = "&cursor=" + page.Next
	}
}

func TestAListTakesAWorkspaceAPhaseANameAndACursor(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, id := range []string{"b", "c", "d", "e"} {
		i := &instance.Instance{ID: id, Slug: id + "-slug", Name: "Twin", WorkspaceID: "w", Mode: spec.Serverless}
		i.Spec.Type = spec.Docker
		if id == "c" {
			i.WorkspaceID, i.Spec.Type = "other", spec.URL
		}
		_, err := w.Store.Create(t.Context(), i, 10)
		must(t, err)
	}
	_, err := w.pool.Exec(t.Context(), `UPDATE pilotlight.instances SET hibernated_at = now() WHERE id IN ('b', 'e')`)
	must(t, err)
	for path, want := range map[string]string{
		"/instances":                                  "a b c d e",
		"/instances?ignored=as-ever":                  "a b c d e",
		"/instances?limit=2":                          "a b | c d | e",
		"/instances?limit=5":                          "a b c d e",
		"/instances?limit=2&workspace_id=w":           "a b | d e",
		"/instances?limit=1&phase=hibernated":         "b | e",
		"/instances?phase=running,starting":           "a d",
		"/instances?phase=remote&workspace_id=w":      "",
		"/instances?name=tWIN&limit=3":                "b c d | e",
		"/instances?name=D":                           "d",
		"/instances?name=e-slug":                      "e",
		"/containers?limit=3":                         "a b d | e",
		"/instances?workspace_id=nobody&phase=failed": "",
	} {
		w.equal(path, w.listed(path), want)
	}
	w.contains(w.send("GET /monitoring/health-summary", "", http.StatusOK),
		`"total_instances":5`, `"healthy_instances":4`, `"running_instances":4`, `"unhealthy_instances":1`)

	member := w.as(access.Viewer, "w", access.Rules{Instances: []string{"a", "e"}})
	w.equal("a member's list", member.listed("/instances?limit=1"), "a | e")
	w.equal("a member's look-up", member.listed("/instances?name=c"), "")
	member.send("GET /instances?workspace_id=other", "", http.StatusNotFound)

	for query, field := range map[string]string{
		"phase=asleep": "phase", "phase=": "phase", "limit=0": "limit", "limit=1001": "limit", "limit=x": "limit",
		"cursor=x": "cursor", "name=%00": "name", "limit=1&limit=2": "limit", "limit=1&workspace=w": "query",
		"workspace_id=%zz": "query",
	} {
		w.contains(w.send("GET /instances?"+query, "", http.StatusBadRequest), `"`+field+": ")
	}
}

func TestALongListIsSentAsItIsReadAndABrokenOneIsNoJSON(t *testing.T) {
	t.Parallel()
	response := httptest.NewRecorder()
	c, _ := gin.CreateTestContext(response)
	broken := errors.New("the database has gone")
	l := listing[string]{key: "instances", view: func(_ *gin.Context, i *instance.Instance) string { return i.ID }}
	err := l.write(c, listQuery{}, func(yield func(*instance.Instance, error) bool) {
		for n := range listBufferBytes {
			yield(&instance.Instance{ID: fmt.Sprint(n)}, nil)
		}
		yield(nil, broken)
	})
	if !errors.Is(err, broken) || response.Body.Len() == 0 || json.Valid(response.Body.Bytes()) {
		t.Errorf("got %v after %d bytes", err, response.Body.Len())
	}
}

func FuzzCursor(f *testing.F) {
	f.Add(formatCursor(store.Position{CreatedAt: time.Now(), ID: "a"}))
	f.Fuzz(func(t *testing.T, text string) {
		if p, ok := parseCursor(text); ok && (p.ID == "" || strings.ContainsRune(p.ID, 0)) {
			t.Errorf("%q gives %+v, which Postgres would refuse", text, p)
		}
	})
}
