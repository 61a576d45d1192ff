package api

import (
	"encoding/json"
	"log/slog"
	"slices"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/knative/gateway/catalog"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
)

// catalogView is what an instance's server tells an anonymous client.
type catalogView struct {
	// State is "recorded", "pending", "failed" or "disabled".
	State      string    `json:"state"`
	Revision   string    `json:"revision,omitempty"`
	RecordedAt time.Time `json:"recorded_at,omitzero"`
	Error      string    `json:"error,omitempty"`
	catalog.Summary
}

// RegisterCatalog adds the route that shows an instance's catalog. It wakes nothing.
func RegisterCatalog(
	router gin.IRouter, log *slog.Logger, secret string, instances *store.Store, catalogs *catalog.Store,
) {
	a := &API{log: log, store: instances}
	router.GET("/instances/:id/tools", rest.RequireGatewaySecret(secret),
		a.handle("instance_read_failed", func(c *gin.Context) (any, error) { return a.catalog(c, catalogs) }))
}

func (a *API) catalog(c *gin.Context, catalogs *catalog.Store) (any, error) {
	i, err := a.instanceFromPath(c)
	if err != nil {
		return nil, err
	}
	none := []json.RawMessage{}
	view := catalogView{State: "disabled", Summary: catalog.Summary{Tools: none, Prompts: none, ResourceTemplates: none}}
	if i.Spec.Passthrough || i.Spec.Source() == spec.FromRemote {
		return view, nil
	}
	record, err := catalogs.Record(c.Request.Context(), i)
	view.State, view.Revision, view.Error = "pending", i.Current().Revision, record.Error
	switch {
	case record.Summary != nil:
		view.State, view.RecordedAt, view.Summary = "recorded", record.RecordedAt.UTC(), *record.Summary
		view.narrow(rest.Caller(c), i.ForRules())
	case record.Error != "":
		view.State = "failed"
	}
	return view, err
}

// narrow leaves what the gateway would list for the caller.
func (v *catalogView) narrow(caller access.Caller, i access.Instance) {
	v.Tools = slices.DeleteFunc(slices.Clone(v.Tools), func(raw json.RawMessage) bool {
		tool := mcpwire.AsObject(raw)
		return !caller.MayList(i, access.Tool{Name: tool.Text("name"), ReadOnly: mcpwire.IsReadOnly(tool)})
	})
	if !caller.MaySend(access.Viewer, i, mcpwire.MethodListPrompts) {
		v.Prompts = []json.RawMessage{}
	}
	if !caller.MaySend(access.Viewer, i, "resources/templates/list") {
		v.ResourceTemplates = []json.RawMessage{}
	}
}
