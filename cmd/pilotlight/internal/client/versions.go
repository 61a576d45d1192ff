package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"

	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
)

// Outcome is the answer to an update, a replacement, a rollback or a restart.
type Outcome struct {
	// Result is "unchanged", "starting" or "updated".
	Result   string        `json:"result"`
	Version  int           `json:"version"`
	Changes  []spec.Change `json:"changes"`
	Notes    []string      `json:"notes"`
	Instance Instance      `json:"instance"`
}

// Patch is the settings to change. What is left zero stays as it is.
type Patch struct {
	Image string `json:"image,omitempty"`
	Port  int    `json:"port,omitempty"`
	Stdio *bool  `json:"stdio,omitempty"`
	// Command may be empty and not nil, to take an image's arguments away.
	Command []string `json:"command,omitzero"`
	URL     string   `json:"url,omitempty"`
	// Volume may point to a zero one, to detach it.
	Volume      *Volume   `json:"volume,omitempty"`
	Limits      Limits    `json:"resource_limits,omitzero"`
	Mode        spec.Mode `json:"mode,omitempty"`
	IdleTimeout string    `json:"idle_timeout,omitempty"`
	// AllowTools and DenyTools replace a whole list. One that is empty and not nil takes it away.
	AllowTools []string `json:"allow_tools,omitzero"`
	DenyTools  []string `json:"deny_tools,omitzero"`

	Env, Headers Edits `json:"-"`
}

// Edits change variables or headers.
type Edits struct {
	Set, Secrets map[string]string
	Unset        []string
}

func (e Edits) wire() map[string]any {
	all := bindings(e.Set, e.Secrets)
	for _, name := range e.Unset {
		all[name] = nil
	}
	return all
}

// Update changes what the patch names. Like Replace, Rollback and Restart, it does not wait for the start.
func (c *Client) Update(ctx context.Context, id string, p Patch) (Outcome, error) {
	return c.change(ctx, onInstance(http.MethodPatch, id, ""), struct {
		Patch
		Env     map[string]any `json:"env,omitempty"`
		Headers map[string]any `json:"headers,omitempty"`
	}{p, p.Env.wire(), p.Headers.wire()})
}

// Replace gives an existing instance the definition's whole spec, and its mode if it has one.
func (c *Client) Replace(ctx context.Context, id string, d Definition) (Outcome, error) {
	return c.change(ctx, onInstance(http.MethodPatch, id, ""), struct {
		Spec wireSpec  `json:"json_spec"`
		Mode spec.Mode `json:"mode,omitempty"`
	}{d.wire(), d.Mode})
}

// Rollback brings back the version of that number, or with zero the last other one that served.
func (c *Client) Rollback(ctx context.Context, id string, version int) (Outcome, error) {
	return c.change(ctx, onInstance(http.MethodPost, id, "/rollback"), struct {
		Version int `json:"version,omitempty"`
	}{version})
}

// Restart replaces an instance's pod.
func (c *Client) Restart(ctx context.Context, id string) (Outcome, error) {
	return c.change(ctx, onInstance(http.MethodPost, id, "/restart"), struct{}{})
}

func (c *Client) change(ctx context.Context, r request, content any) (outcome Outcome, err error) {
	body, _ := json.Marshal(content) // Text and numbers always encode.
	r.query = url.Values{"wait": {"0"}}
	err = c.do(ctx, r.withBody(body), &outcome)
	return outcome, err
}

// Version is one entry of an instance's history.
type Version struct {
	Version        int                   `json:"version"`
	State          instance.VersionState `json:"state"`
	Origin         instance.Origin       `json:"origin"`
	Restores       int                   `json:"restores,omitempty"`
	CreatedAt      time.Time             `json:"created_at"`
	Image          string                `json:"image,omitempty"`
	PinnedImage    string                `json:"pinned_image,omitempty"`
	PackageVersion string                `json:"package_version,omitempty"`
	Changes        []spec.Change         `json:"changes"`
	Error          string                `json:"error,omitempty"`
}

// History lists an instance's versions, oldest first.
func (c *Client) History(ctx context.Context, id string) ([]Version, error) {
	var answer struct{ Versions []Version }
	err := c.do(ctx, onInstance(http.MethodGet, id, "/history"), &answer)
	return answer.Versions, err
}

// Serving is what takes an instance's calls, with credentials masked or left out.
type Serving struct {
	// EarlierRevision is set if an admin has sent the traffic to that Revision.
	EarlierRevision string            `json:"earlier_revision,omitempty"`
	Image           string            `json:"image,omitempty"`
	Command         []string          `json:"command,omitempty"`
	Remote          string            `json:"remote,omitempty"`
	Variables       []string          `json:"variables,omitempty"`
	Headers         []string          `json:"headers,omitempty"`
	Secrets         map[string]string `json:"secrets,omitempty"`
	Limits          Limits            `json:"limits,omitzero"`
}

// Serving returns what takes an instance's calls. It wakes nothing.
func (c *Client) Serving(ctx context.Context, id string) (serving Serving, err error) {
	err = c.do(ctx, onInstance(http.MethodGet, id, "/spec"), &serving)
	return serving, err
}
