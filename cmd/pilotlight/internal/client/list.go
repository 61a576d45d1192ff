package client

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/agentarea/pilotlight/knative/instance"
)

// pageSize is the most that the API gives at a time.
const pageSize = 1000

// Filter chooses instances. Its zero value chooses all.
type Filter struct {
	WorkspaceID string
	Phases      []instance.Phase
	// Name is a slug, or an id or a name in any case.
	Name string
	// Limit is the most that are wanted, unless it is 0.
	Limit int
}

func (f Filter) query() url.Values {
	limit := pageSize
	if f.Limit > 0 {
		limit = min(f.Limit, pageSize)
	}
	phases := make([]string, len(f.Phases))
	for n, phase := range f.Phases {
		phases[n] = string(phase)
	}
	return nonEmpty(map[string]string{
		"limit": strconv.Itoa(limit), "workspace_id": f.WorkspaceID, "name": f.Name, "phase": strings.Join(phases, ","),
	})
}

func (f Filter) chooses(i Instance) bool {
	return (f.WorkspaceID == "" || i.WorkspaceID == f.WorkspaceID) &&
		(len(f.Phases) == 0 || slices.Contains(f.Phases, i.Phase)) &&
		(f.Name == "" || i.Slug == f.Name || strings.EqualFold(i.ID, f.Name) || strings.EqualFold(i.Name, f.Name))
}

// Instances lists those that a filter chooses, oldest first. An older manager answers
// any request with every instance, so they are filtered here too, and none is taken twice.
func (c *Client) Instances(ctx context.Context, f Filter) ([]Instance, error) {
	all, seen := []Instance{}, map[string]bool{}
	r := request{method: http.MethodGet, path: "/instances", query: f.query(), secret: gatewaySecret}
	for {
		var page struct {
			Instances  []Instance
			NextCursor string `json:"next_cursor"`
		}
		if err := c.do(ctx, r, &page); err != nil {
			return nil, err
		}
		for _, i := range page.Instances {
			if !f.chooses(i) || seen[i.ID] {
				continue
			}
			seen[i.ID] = true
			all = append(all, i)
			if len(all) == f.Limit {
				return all, nil
			}
		}
		if page.NextCursor == "" {
			return all, nil
		}
		r.query.Set("cursor", page.NextCursor)
	}
}
