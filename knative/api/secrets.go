package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/jsonbody"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/knative/lifecycle"
	"github.com/agentarea/pilotlight/knative/secrets"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
)

// secretView is a secret on the wire. No route returns a value.
type secretView struct {
	Name        string    `json:"name"`
	WorkspaceID string    `json:"workspace_id"`
	CreatedAt   time.Time `json:"created_at"`
	UpdatedAt   time.Time `json:"updated_at"`
	// UsedBy has the names of the instances that refer to it.
	UsedBy   []string `json:"used_by"`
	Warnings []string `json:"warnings,omitempty"`
}

type secretRoutes struct {
	instances *lifecycle.Service
	stored    *secrets.Store
}

// RegisterSecrets adds the routes of the secrets that Pilotlight keeps itself. They always need a credential.
func RegisterSecrets(
	router gin.IRouter, log *slog.Logger, token string, instances *lifecycle.Service, stored *secrets.Store,
) {
	a, s := &API{log: log}, secretRoutes{instances: instances, stored: stored}
	routes := router.Group("", rest.RequireGatewaySecret(token))
	routes.GET("/secrets", a.handle("secret_list_failed", s.list))
	// With a wildcard, a name that has a slash is told so, instead of finding no route.
	routes.PUT("/secrets/*name", a.handle("secret_update_failed", s.set))
	routes.DELETE("/secrets/*name", a.handle("secret_deletion_failed", s.delete))
}

func (s secretRoutes) list(c *gin.Context) (any, error) {
	workspaceID, err := rest.WorkspaceInQuery(c, access.Admin)
	if err != nil {
		return nil, err
	}
	views, err := s.views(c.Request.Context(), workspaceID)
	return gin.H{"secrets": views, "total": len(views)}, err
}

func (s secretRoutes) set(c *gin.Context) (any, error) {
	ctx, name := c.Request.Context(), strings.TrimPrefix(c.Param("name"), "/")
	workspaceID, err := secretsWorkspace(c)
	if err != nil {
		return nil, err
	}
	value, err := secretValue(c)
	if err != nil {
		return nil, err
	}
	// An older manager would not find the secret, and would fail the instances that name it.
	if err := s.instances.CheckUpgraded(ctx); err != nil {
		return nil, err
	}
	stored, err := s.stored.Set(ctx, workspaceID, name, value)
	switch {
	case errors.Is(err, secrets.ErrNoKey):
		return nil, conflict("secrets_key_missing", err.Error()+"; give the manager and the gateway one of 32 bytes")
	case errors.Is(err, secrets.ErrTooMany):
		return nil, conflict("too_many_secrets", err.Error())
	case err != nil:
		return nil, err
	}
	users, err := s.usersOf(ctx, stored)
	view := newSecretView(stored, users)
	if s.instances.Secrets.PlatformHas(ctx, stored.WorkspaceID, name) {
		view.Warnings = []string{"the Python API has a secret of this name too; instances get this one instead"}
	}
	return view, err
}

// delete succeeds for a secret that is already gone, so that it can be repeated.
func (s secretRoutes) delete(c *gin.Context) (any, error) {
	ctx, name := c.Request.Context(), strings.TrimPrefix(c.Param("name"), "/")
	workspaceID, err := secretsWorkspace(c, "force")
	if err != nil {
		return nil, err
	}
	force, err := strconv.ParseBool(c.DefaultQuery("force", "false"))
	if err != nil {
		return nil, rest.Invalid("force", "must be true or false")
	}
	views, err := s.views(ctx, workspaceID)
	at := slices.IndexFunc(views, func(v secretView) bool { return v.Name == name })
	if err != nil || at < 0 {
		return gin.H{"deleted": false}, err
	}
	if users := views[at].UsedBy; len(users) > 0 && !force {
		const shown = 5
		return nil, conflict("secret_in_use", fmt.Sprintf(
			"%d of the workspace's instances would fail without it (%s); update or delete them first, or force it",
			len(users), strings.Join(users[:min(len(users), shown)], ", ")))
	}
	return gin.H{"deleted": true}, s.stored.Delete(ctx, workspaceID, name)
}

// views returns a workspace's secrets, or with an empty id every workspace's.
func (s secretRoutes) views(ctx context.Context, workspaceID string) ([]secretView, error) {
	all, err := s.stored.List(ctx, workspaceID)
	if err != nil {
		return nil, err
	}
	users, err := s.usersOf(ctx, all...)
	views := make([]secretView, len(all))
	for n, stored := range all {
		views[n] = newSecretView(stored, users)
	}
	return views, err
}

type secretKey struct{ workspaceID, name string }

// usersOf returns the names of the instances that refer to each secret. It reads only those secrets' workspaces.
func (s secretRoutes) usersOf(ctx context.Context, stored ...secrets.Stored) (map[secretKey][]string, error) {
	users, workspaces := map[secretKey][]string{}, map[string]bool{}
	for _, secret := range stored {
		users[secretKey{secret.WorkspaceID, secret.Name}] = nil
		workspaces[secret.WorkspaceID] = true
	}
	for workspaceID := range workspaces {
		for i, err := range s.instances.Store.Each(ctx, store.Selection{Workspaces: []string{workspaceID}}) {
			if err != nil {
				return nil, err
			}
			for _, name := range slices.Compact(slices.Sorted(maps.Values(i.Spec.Secrets()))) {
				key := secretKey{workspaceID, name}
				if names, asked := users[key]; asked {
					users[key] = append(names, i.Name)
				}
			}
		}
	}
	return users, nil
}

func newSecretView(stored secrets.Stored, users map[secretKey][]string) secretView {
	usedBy := append([]string{}, users[secretKey{stored.WorkspaceID, stored.Name}]...)
	slices.Sort(usedBy)
	return secretView{
		Name: stored.Name, WorkspaceID: stored.WorkspaceID, UsedBy: usedBy,
		CreatedAt: stored.CreatedAt.UTC(), UpdatedAt: stored.UpdatedAt.UTC(),
	}
}

// secretsWorkspace returns the workspace whose secret a request changes. The query may have those other parameters.
func secretsWorkspace(c *gin.Context, others ...string) (string, error) {
	id, err := rest.OneWorkspaceInQuery(c, access.Admin, others...)
	if err != nil {
		return "", err
	}
	if err := access.ValidateWorkspaceID(id); err != nil {
		return "", rest.Invalid("workspace_id", "%v", err)
	}
	return id, nil
}

// secretValue reads {"value": "..."}. Its errors quote nothing of the body.
func secretValue(c *gin.Context) (string, error) {
	body, err := rest.Body(c, spec.MaxBodyBytes)
	if err != nil {
		return "", err
	}
	if body, err = jsonbody.Clean(body); err != nil {
		return "", rest.Invalid("body", "%v", err)
	}
	var fields map[string]any
	err = json.Unmarshal(body, &fields)
	value, isText := fields["value"].(string)
	if err != nil || !isText || len(fields) > 1 {
		return "", rest.Invalid("body", `must be {"value": "..."}, with the value in quotes and no other field`)
	}
	return value, nil
}

func conflict(slug, message string) error {
	return &rest.Error{Slug: slug, Code: http.StatusConflict, Message: message}
}
