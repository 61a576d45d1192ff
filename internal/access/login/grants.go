package login

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/agentarea/pilotlight/internal/access"
)

const (
	maxGrants         = 1000
	maxCallsPerMinute = 1_000_000
)

// Grant gives a role in a workspace to each token whose claim has a value. Its JSON form is the chart's.
type Grant struct {
	// Claim is "groups" unless it is set. Value is a pattern for any of its texts.
	Claim string `json:"claim"`
	Value string `json:"value"`
	// Workspace is the workspace's id. In its place, WorkspaceClaim names a claim that has one id or several.
	Workspace      string `json:"workspace"`
	WorkspaceClaim string `json:"workspaceClaim"`
	// Role is User unless it is set.
	Role access.Role `json:"role"`

	// These are access.Rules.
	Instances []string `json:"instances"`
	Tools     []string `json:"tools"`
	DenyTools []string `json:"denyTools"`
	ReadOnly  bool     `json:"readOnly"`
	Methods   []string `json:"methods"`

	CallsPerMinute int `json:"callsPerMinute"`
}

// ParseGrants reads a list in JSON or YAML. Its error names the entry and the field at fault.
func ParseGrants(text string) ([]Grant, error) {
	var grants []Grant
	if err := yaml.UnmarshalStrict([]byte(text), &grants); err != nil {
		return nil, fmt.Errorf("is not a list of grants: %w", err)
	}
	if len(grants) > maxGrants {
		return nil, fmt.Errorf("has %d grants; the limit is %d", len(grants), maxGrants)
	}
	for n, g := range grants {
		if err := g.validate(); err != nil {
			return nil, fmt.Errorf("grants[%d].%w", n, err)
		}
	}
	return grants, nil
}

func (g Grant) validate() error {
	narrowed := g.rules().RestrictTools() || len(g.Instances) > 0 || len(g.Methods) > 0 || g.CallsPerMinute > 0
	badWorkspace := access.ValidateWorkspaceID(g.Workspace)
	switch {
	case (g.Workspace == "") == (g.WorkspaceClaim == ""):
		return errors.New("workspace: give either it or workspaceClaim")
	case g.Workspace != "" && badWorkspace != nil:
		return fmt.Errorf("workspace: %w", badWorkspace)
	case g.Value == "" && (g.Claim != "" || g.WorkspaceClaim == ""):
		return errors.New(`value: is required; for everybody, give the claim sub and the value "*"`)
	case g.Role != "" && !g.Role.Valid():
		return fmt.Errorf("role: %.40q is not one of viewer, user, admin", g.Role)
	case g.Role == access.Admin && narrowed:
		return errors.New("role: an admin takes no rules and no rate, since it could make itself a key without them")
	case g.CallsPerMinute < 0 || g.CallsPerMinute > maxCallsPerMinute:
		return fmt.Errorf("callsPerMinute: must be from 0, for no limit, to %d", maxCallsPerMinute)
	}
	return cmp.Or(
		access.ValidatePatterns("instances", g.Instances), access.ValidatePatterns("tools", g.Tools),
		access.ValidatePatterns("denyTools", g.DenyTools), access.ValidatePatterns("methods", g.Methods))
}

func (g Grant) rules() access.Rules {
	return access.Rules{
		Instances: g.Instances, Tools: g.Tools, DenyTools: g.DenyTools, ReadOnly: g.ReadOnly, Methods: g.Methods,
	}
}

// workspacesFor returns those in which the grant applies to a token.
func (g Grant) workspacesFor(token claims) []string {
	matches := func(value string) bool { return access.Match(g.Value, value) }
	switch {
	case g.Claim == "email" && token["email_verified"] != true && token["email_verified"] != "true":
		return nil // Many providers let a user type any address.
	case g.Value != "" && !slices.ContainsFunc(token.texts(cmp.Or(g.Claim, "groups")), matches):
		return nil
	case g.WorkspaceClaim == "":
		return []string{g.Workspace}
	}
	malformed := func(id string) bool { return access.ValidateWorkspaceID(id) != nil }
	return slices.DeleteFunc(token.texts(g.WorkspaceClaim), malformed)
}

// grantsOf returns what a token is granted, and the lowest rate among those grants.
func grantsOf(all []Grant, token claims) (granted []access.Grant, callsPerMinute int) {
	for _, g := range all {
		for _, id := range g.workspacesFor(token) {
			granted = append(granted, access.Grant{Workspace: id, Role: cmp.Or(g.Role, access.User), Rules: g.rules()})
			if g.CallsPerMinute > 0 && (callsPerMinute == 0 || g.CallsPerMinute < callsPerMinute) {
				callsPerMinute = g.CallsPerMinute
			}
		}
	}
	return granted, callsPerMinute
}
