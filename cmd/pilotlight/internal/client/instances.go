package client

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
)

// Instance is the API's record, without the address that holds its token.
type Instance struct {
	ID          string         `json:"id"`
	Name        string         `json:"name"`
	WorkspaceID string         `json:"workspace_id"`
	Type        spec.Type      `json:"type"`
	Mode        spec.Mode      `json:"mode"`
	IdleTimeout string         `json:"idle_timeout,omitempty"`
	Phase       instance.Phase `json:"phase"`
	Detail      string         `json:"detail,omitempty"`
	Error       string         `json:"error,omitempty"`
	Warnings    []string       `json:"warnings,omitempty"`
	URL         string         `json:"url"`
	Image       string         `json:"image,omitempty"`
	PinnedImage string         `json:"pinned_image,omitempty"`
	Slug        string         `json:"slug"`
	Namespace   string         `json:"namespace,omitempty"`
	Revision    string         `json:"revision,omitempty"`
	CreatedAt   time.Time      `json:"created_at"`
	UpdatedAt   time.Time      `json:"updated_at"`
	Stdio       bool           `json:"stdio,omitempty"`
	Volume      Volume         `json:"volume,omitzero"`
	Version     int            `json:"version"`
	Restarts    int            `json:"restarts"`
	LastCallAt  time.Time      `json:"last_call_at,omitzero"`
	AllowTools  []string       `json:"allow_tools,omitempty"`
	DenyTools   []string       `json:"deny_tools,omitempty"`

	// Update is there while another version is on trial.
	Update *struct {
		Version int    `json:"version"`
		Detail  string `json:"detail,omitempty"`
	} `json:"update,omitempty"`
	// LastExit is there if the server has ended unasked.
	LastExit *struct {
		Cause string    `json:"cause"`
		At    time.Time `json:"at"`
	} `json:"last_exit,omitempty"`
	// Autoscaling has the values in effect, by annotation. Their source is "mode" or "admin".
	Autoscaling map[string]struct {
		Value  string `json:"value"`
		Source string `json:"source"`
	} `json:"autoscaling,omitempty"`
	// Traffic is there while an admin's split or rollback holds.
	Traffic []struct {
		Revision string `json:"revision"`
		Percent  int    `json:"percent"`
	} `json:"traffic,omitempty"`
	// Package is there if an npx or uvx package has been installed into an image.
	Package *struct {
		Version     string    `json:"version"`
		InstalledAt time.Time `json:"installed_at"`
	} `json:"package,omitempty"`
}

// Spec is what an instance should run, in the form of a request.
type Spec struct {
	Type  spec.Type `json:"type"`
	Image string    `json:"image,omitempty"`
	Port  int       `json:"port,omitempty"`
	// Command is the program and its arguments, or the arguments of an image.
	Command     []string          `json:"command,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	URL         string            `json:"url,omitempty"`
	Headers     map[string]string `json:"headers,omitempty"`
	Limits      Limits            `json:"resource_limits,omitzero"`
	IdleTimeout string            `json:"idle_timeout,omitempty"`
	// Stdio runs an image behind the bridge.
	Stdio  bool   `json:"stdio,omitempty"`
	Volume Volume `json:"volume,omitzero"`
	// AllowTools and DenyTools are patterns, which hide tools from every caller.
	// A replacement keeps the list that an instance has if this one is nil, and takes it away if this is empty.
	AllowTools []string `json:"allow_tools,omitzero"`
	DenyTools  []string `json:"deny_tools,omitzero"`
	// Secrets binds variables, or a remote server's headers, to the names of the workspace's secrets.
	Secrets map[string]string `json:"-"`
}

// Volume is a folder whose files are kept. Without a size it has the installation's default.
type Volume struct {
	Path string `json:"path,omitempty"`
	Size string `json:"size,omitempty"`
}

// Limits is the most that an instance may use.
type Limits struct {
	CPU    string `json:"cpu,omitempty"`
	Memory string `json:"memory,omitempty"`
}

// Definition is an instance to create.
type Definition struct {
	Name        string    `json:"name"`
	WorkspaceID string    `json:"workspace_id"`
	Mode        spec.Mode `json:"mode,omitempty"`
	Spec
}

// ID is the one that the operator gives it. It is the same for each name in each workspace.
func (d Definition) ID() string {
	return labels.Name(d.Name, "server", 40) + "-" + labels.Hash(8, d.WorkspaceID, d.Name)
}

// body leaves the id to the API if it is given none.
func (d Definition) body(id string) []byte {
	body, _ := json.Marshal(struct { // Text and numbers always encode.
		wireSpec
		InstanceID  string    `json:"instance_id,omitempty"`
		Name        string    `json:"name"`
		ServiceName string    `json:"service_name,omitempty"`
		WorkspaceID string    `json:"workspace_id"`
		Mode        spec.Mode `json:"mode,omitempty"`
	}{d.wire(), id, d.Name, id, d.WorkspaceID, d.Mode})
	return body
}

// wireSpec is a Spec with its secrets among its variables or headers.
type wireSpec struct {
	Spec
	Env     map[string]any `json:"env,omitempty"`
	Headers map[string]any `json:"headers,omitempty"`
}

func (s Spec) wire() wireSpec {
	if s.Type == spec.URL {
		return wireSpec{Spec: s, Env: bindings(s.Env, nil), Headers: bindings(s.Headers, s.Secrets)}
	}
	return wireSpec{Spec: s, Env: bindings(s.Env, s.Secrets), Headers: bindings(s.Headers, nil)}
}

// bindings returns variables or headers as a request has them: plain values, and references to secrets.
func bindings(plain, secrets map[string]string) map[string]any {
	all := map[string]any{}
	for name, value := range plain {
		all[name] = value
	}
	for name, secret := range secrets {
		all[name] = map[string]string{"secret_name": secret}
	}
	return all
}

// Check finds what the API's parser would refuse. It makes no call.
func (d Definition) Check() error {
	_, err := spec.ParseCreate(d.body(d.ID()))
	return err
}

func onInstance(method, id, route string) request {
	return request{method: method, path: "/instances/" + url.PathEscape(id) + route, secret: gatewaySecret}
}

// Create records a new instance. With a key, the API chooses its id.
func (c *Client) Create(ctx context.Context, d Definition) (created Instance, err error) {
	id := d.ID()
	if c.key != "" {
		id = ""
	}
	r := request{method: http.MethodPost, path: "/instances", secret: gatewaySecret}
	err = c.do(ctx, r.withBody(d.body(id)), &created)
	if err == nil && len(d.AllowTools)+len(d.DenyTools) > 0 && len(created.AllowTools)+len(created.DenyTools) == 0 {
		return created, errors.New("the instance was created, but offers all of its tools: " +
			"the installation is of an earlier release, which has no rules for tools")
	}
	return created, err
}

// Instance reads one.
func (c *Client) Instance(ctx context.Context, id string) (found Instance, err error) {
	err = c.do(ctx, onInstance(http.MethodGet, id, ""), &found)
	return found, err
}

// Await returns the instance once it serves, has failed or is stopped, and any version on trial has had its verdict.
// If ctx ends first, it returns the last that it saw.
func (c *Client) Await(ctx context.Context, i Instance, waiting func(Instance)) (Instance, error) {
	for i.Update != nil || (i.Phase == instance.Starting && i.Error == "") {
		waiting(i)
		if !clock.Sleep(ctx, 250*time.Millisecond) {
			return i, context.Cause(ctx)
		}
		if now, err := c.Instance(ctx, i.ID); err == nil {
			i = now
		} else if !Unavailable(err) {
			return i, err
		}
	}
	return i, nil
}

// SetMode changes the mode, and the idle timeout unless that is empty.
func (c *Client) SetMode(ctx context.Context, id string, mode spec.Mode, idleTimeout string) error {
	body, _ := json.Marshal(struct { // Text always encodes.
		Mode        spec.Mode `json:"mode"`
		IdleTimeout string    `json:"idle_timeout,omitempty"`
	}{mode, idleTimeout})
	return c.do(ctx, onInstance(http.MethodPut, id, "").withBody(body), nil)
}

// Delete removes an instance.
func (c *Client) Delete(ctx context.Context, id string) error {
	return c.do(ctx, onInstance(http.MethodDelete, id, ""), nil)
}

// Stop removes an instance's workload, until its next call or Start.
func (c *Client) Stop(ctx context.Context, id string) error {
	return c.do(ctx, onInstance(http.MethodPost, id, "/stop"), nil)
}

// Hibernate removes an instance's cluster objects, until a call needs its server.
func (c *Client) Hibernate(ctx context.Context, id string) error {
	return c.do(ctx, onInstance(http.MethodPost, id, "/hibernate"), nil)
}

// Start gives a stopped instance its workload back.
func (c *Client) Start(ctx context.Context, id string) (started Instance, err error) {
	err = c.do(ctx, onInstance(http.MethodPost, id, "/start"), &started)
	return started, err
}

// TokenPath returns the gateway's path that lets anyone call this instance, and no other.
func (c *Client) TokenPath(ctx context.Context, id string) (string, error) {
	return c.tokenPath(ctx, onInstance(http.MethodGet, id, ""))
}

// RotateToken ends an instance's TokenPath, and returns the new one.
func (c *Client) RotateToken(ctx context.Context, id string) (string, error) {
	return c.tokenPath(ctx, onInstance(http.MethodPost, id, "/rotate-token"))
}

func (c *Client) tokenPath(ctx context.Context, r request) (string, error) {
	var answer struct {
		InternalURL string `json:"internal_url"`
	}
	if err := c.do(ctx, r, &answer); err != nil {
		return "", err
	}
	if answer.InternalURL == "" {
		return "", errors.New("only an admin of the workspace may read the URL with its token")
	}
	address, err := url.Parse(answer.InternalURL)
	if err != nil {
		return "", err
	}
	return address.EscapedPath(), nil
}

// Catalog is what the gateway has recorded of a server.
type Catalog struct {
	State string `json:"state"`
	Tools []struct {
		Name string `json:"name"`
	} `json:"tools"`
}

// Catalog returns an instance's. It wakes nothing.
func (c *Client) Catalog(ctx context.Context, id string) (catalog Catalog, err error) {
	err = c.do(ctx, onInstance(http.MethodGet, id, "/tools"), &catalog)
	return catalog, err
}
