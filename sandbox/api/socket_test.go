package api

import (
	"net/http"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/sandbox/workspace"
)

func TestASocketPastItsWorkspacesLimitIsRefusedBeforeAnySandboxIsAsked(t *testing.T) {
	a := &API{}
	a.Register(gin.New())
	if err := a.sockets.For("a").Hold().Add(maxSocketsPerWorkspace); err != nil {
		t.Fatalf("within the limit: %v", err)
	}
	err := a.holdForSocket(nil, workspace.Task{WorkspaceID: "a", TaskID: "t"}, true, nil)
	if refusal := classify(err); refusal == nil || refusal.Code != http.StatusTooManyRequests {
		t.Errorf("one past the limit: %v", err)
	}
}
