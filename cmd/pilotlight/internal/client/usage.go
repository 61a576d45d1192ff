package client

import (
	"context"
	"net/http"
	"time"
)

// UsageQuery selects usage. An empty field leaves the choice to the API.
type UsageQuery struct{ Since, Until, WorkspaceID, InstanceID, GroupBy string }

// Usage is what workspaces have used in a period.
type Usage struct {
	Since      time.Time        `json:"since"`
	Until      time.Time        `json:"until"`
	Workspaces []WorkspaceUsage `json:"workspaces"`
}

// WorkspaceUsage has the sums over a workspace's instances, and its sandbox time.
type WorkspaceUsage struct {
	WorkspaceID string `json:"workspace_id"`
	Amounts
	Sandboxes      int64           `json:"sandboxes"`
	SandboxSeconds int64           `json:"sandbox_seconds"`
	Instances      []InstanceUsage `json:"instances"`
	// Keys is there if the query groups by key.
	Keys []CallerUsage `json:"keys,omitzero"`
}

// CallerUsage is the calls that were made with one key, or with a credential of another kind.
type CallerUsage struct {
	Kind       string    `json:"kind"`
	ID         string    `json:"id"`
	Name       string    `json:"name"`
	Calls      int64     `json:"calls"`
	Errors     int64     `json:"errors"`
	LastCallAt time.Time `json:"last_call_at,omitzero"`
}

// InstanceUsage is what one instance has used.
type InstanceUsage struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Deleted bool   `json:"deleted"`
	Amounts
}

// Amounts are one instance's, or one workspace's.
type Amounts struct {
	Calls         int64     `json:"calls"`
	Errors        int64     `json:"errors"`
	LastCallAt    time.Time `json:"last_call_at,omitzero"`
	Wakes         int64     `json:"wakes"`
	AwakeSeconds  int64     `json:"awake_seconds"`
	AsleepSeconds int64     `json:"asleep_seconds"`
}

// Usage returns what the query selects. It wakes nothing.
func (c *Client) Usage(ctx context.Context, q UsageQuery) (usage Usage, err error) {
	query := nonEmpty(map[string]string{
		"since": q.Since, "until": q.Until, "workspace_id": q.WorkspaceID, "instance_id": q.InstanceID,
		"group_by": q.GroupBy,
	})
	err = c.do(ctx, request{method: http.MethodGet, path: "/usage", query: query, secret: gatewaySecret}, &usage)
	return usage, err
}
