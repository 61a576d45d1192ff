package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"iter"
	"slices"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/jsonbody"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
)

// Handlers reach instances only through this file, which keeps a member to those of its own workspaces.

// visibleInstances yields those of the chosen that the caller sees, oldest first.
func (a *API) visibleInstances(c *gin.Context, chosen store.Selection) iter.Seq2[*instance.Instance, error] {
	caller := rest.Caller(c)
	if caller.IsMember() && chosen.Workspaces == nil {
		chosen.Workspaces = append([]string{}, caller.Workspaces(access.Viewer)...)
	}
	return func(yield func(*instance.Instance, error) bool) {
		for i, err := range a.store.Each(c.Request.Context(), chosen) {
			hidden := err == nil && caller.IsMember() && !caller.IsFor(access.Viewer, i.ForRules())
			if !hidden && !yield(i, err) {
				return
			}
		}
	}
}

// instanceFromPath returns the instance that the path names, if the caller has the route's role for it.
func (a *API) instanceFromPath(c *gin.Context) (*instance.Instance, error) {
	id, ok := spec.NormalizeID(c.Param("id"))
	if !ok {
		return nil, store.ErrNotFound
	}
	i, err := a.store.Get(c.Request.Context(), id)
	if err != nil {
		return nil, err
	}
	rest.NoteWorkspace(c, i.WorkspaceID)
	if err := a.authorize(c, i); err != nil {
		return nil, err
	}
	return i, nil
}

// idFromPath is instanceFromPath for a change. The operator may also name an instance that has no record.
func (a *API) idFromPath(c *gin.Context) (string, error) {
	_, err := a.instanceFromPath(c)
	id, wellFormed := spec.NormalizeID(c.Param("id"))
	if errors.Is(err, store.ErrNotFound) && wellFormed && !rest.Caller(c).IsMember() {
		return id, nil
	}
	return id, err
}

func (a *API) authorize(c *gin.Context, i *instance.Instance) error {
	caller, role := rest.Caller(c), rest.Role(c)
	switch {
	case caller.Kind == access.Operator:
		return nil
	case !caller.IsFor(access.Viewer, i.ForRules()):
		rest.NoteRefusal(c)
		return store.ErrNotFound
	case !caller.IsFor(role, i.ForRules()):
		return rest.NeedsRole(role)
	case role != access.Admin:
		return nil
	}
	platforms, err := a.lifecycle.BelongsToPlatform(c.Request.Context(), i)
	if platforms {
		return rest.Forbidden("the platform's own API manages this instance; change it there")
	}
	return err
}

// createBody reads the body of a create request. For a member it sets instance_id, service_name and workspace_id
// itself, since those select secrets, volumes and containers that could be another workspace's.
func (a *API) createBody(c *gin.Context) ([]byte, error) {
	body, err := rest.Body(c, spec.MaxBodyBytes)
	if err != nil || !rest.Caller(c).IsMember() {
		return body, err
	}
	draft, err := spec.ParseDraft(body)
	if err != nil {
		return nil, err
	}
	// These two are about to be overwritten, so a malformed value must be refused now.
	malformed := slices.DeleteFunc(draft.Problems, func(p spec.Problem) bool {
		return p.Field != "workspace_id" && p.Field != "instance_id"
	})
	if len(malformed) > 0 {
		return nil, malformed
	}
	if draft.WorkspaceID, err = rest.Workspace(c, access.Admin, draft.WorkspaceID); err != nil {
		return nil, err
	}
	id, existing, err := a.lifecycle.ChooseID(c.Request.Context(), draft.Create)
	if err != nil {
		return nil, err
	}
	rest.NoteTarget(c, id)
	// The Python API finds a container by its service name, among all workspaces'.
	serviceName := id
	if existing != nil {
		if err := a.authorize(c, existing); err != nil {
			return nil, err
		}
		serviceName = existing.ServiceName
	}
	return withFields(body, map[string]string{
		"instance_id": id, "service_name": serviceName, "workspace_id": draft.WorkspaceID,
	})
}

// withFields sets members of a JSON object. Parsing derives secrets' names from the id, so this must come first.
func withFields(body []byte, fields map[string]string) ([]byte, error) {
	text, unreadable := jsonbody.Clean(body)
	var members map[string]json.RawMessage
	if err := cmp.Or(unreadable, json.Unmarshal(text, &members)); err != nil {
		return nil, rest.Invalid("body", "%v", err)
	}
	for name, value := range fields {
		members[name], _ = json.Marshal(value) // Text always encodes.
	}
	var written bytes.Buffer
	encoder := json.NewEncoder(&written)
	encoder.SetEscapeHTML(false) // Escapes could take the body past its limit.
	err := encoder.Encode(members)
	return written.Bytes(), err
}

// manages reports whether the caller may be shown what can hold an instance's credentials.
func manages(c *gin.Context, i *instance.Instance) bool {
	return rest.Caller(c).IsFor(access.Admin, i.ForRules())
}

// hasToolRules reports whether the caller's own rules may hide one of an instance's tools.
func hasToolRules(c *gin.Context, i *instance.Instance) bool {
	unruled := i.ForRules()
	unruled.Tools, unruled.DenyTools = nil, nil
	return !manages(c, i) && rest.Caller(c).HidesTools(unruled)
}
