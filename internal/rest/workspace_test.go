package rest

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access"
)

func TestTheWorkspaceInAQueryIsNeverGuessed(t *testing.T) {
	const refused = "refused"
	for query, want := range map[string]struct{ optional, required string }{
		"":                              {"", refused},
		"workspace_id=a%2Fb+c":          {"a/b c", "a/b c"},
		"workspace_id=":                 {refused, refused},
		"workspace=a":                   {refused, refused},
		"workspace_id=a&workspace_id=b": {refused, refused},
		"workspace_id=a;b":              {refused, refused},
		"workspace_id=a&dry_run=true":   {refused, refused},
	} {
		c := &gin.Context{Request: httptest.NewRequest(http.MethodGet, "/volumes?"+query, nil)}
		NoteOperator(c, "")
		outcome := func(id string, err error) string {
			if err != nil {
				return refused
			}
			return id
		}
		if got := outcome(WorkspaceInQuery(c, access.Admin)); got != want.optional {
			t.Errorf("%q, where it is optional: got %q, want %q", query, got, want.optional)
		}
		if got := outcome(OneWorkspaceInQuery(c, access.Admin)); got != want.required {
			t.Errorf("%q, where it is required: got %q, want %q", query, got, want.required)
		}
	}
}
