package client

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"
)

// StoredVolume is a volume that exists, whether or not its instance still does.
type StoredVolume struct {
	WorkspaceID  string    `json:"workspace_id"`
	InstanceID   string    `json:"instance_id"`
	InstanceName string    `json:"instance_name"`
	SizeBytes    int64     `json:"size_bytes"`
	Phase        string    `json:"phase"`
	StorageClass string    `json:"storage_class"`
	Namespace    string    `json:"namespace"`
	Claim        string    `json:"claim"`
	CreatedAt    time.Time `json:"created_at"`
	LeftBehind   bool      `json:"left_behind"`
}

// Volumes returns a workspace's volumes, or with no workspace all.
func (c *Client) Volumes(ctx context.Context, workspaceID string) ([]StoredVolume, error) {
	r := request{method: http.MethodGet, path: "/volumes", secret: gatewaySecret}
	r.query = nonEmpty(map[string]string{"workspace_id": workspaceID})
	var answer struct{ Volumes []StoredVolume }
	err := c.do(ctx, r, &answer)
	return answer.Volumes, err
}

// DeleteVolume erases the volume that an instance has left behind, if there is one.
func (c *Client) DeleteVolume(ctx context.Context, workspaceID, instanceID string) error {
	err := c.do(ctx, request{
		method: http.MethodDelete, path: "/volumes/" + url.PathEscape(instanceID),
		query: url.Values{"workspace_id": {workspaceID}}, secret: gatewaySecret,
	}, nil)
	if refusal, ok := errors.AsType[*Error](err); ok && refusal.slug == "volume_not_found" {
		return nil
	}
	return err
}
