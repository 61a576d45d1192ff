package keys

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/access/keys"
	"github.com/agentarea/pilotlight/internal/humantime"
	"github.com/agentarea/pilotlight/internal/jsonbody"
	"github.com/agentarea/pilotlight/internal/rest"
)

const (
	// maxBodyBytes also bounds a key's rules, of which every replica keeps a copy.
	maxBodyBytes      = 32 << 10
	maxCallsPerMinute = 1_000_000
	maxYears          = 100
)

// nameSyntax allows no name as long as a key's value, so a value that is given as a name by mistake is refused.
var nameSyntax = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,62}$`)

// request is the body of POST /keys. What is left out, or null, stays nil.
type request struct {
	workspaceID, name string
	role              *access.Role
	rules             access.Rules
	callsPerMinute    *int
	expires           *string
}

// field is where one of a body's values goes, and what it must be.
type field struct {
	target any
	kind   string
}

func (r *request) fields() map[string]field {
	const text, patterns = "text in quotes", `a list of patterns, such as ["get_*"]`
	return map[string]field{
		"workspace_id":     {&r.workspaceID, text},
		"name":             {&r.name, text},
		"role":             {&r.role, text},
		"instances":        {&r.rules.Instances, patterns},
		"tools":            {&r.rules.Tools, patterns},
		"deny_tools":       {&r.rules.DenyTools, patterns},
		"methods":          {&r.rules.Methods, patterns},
		"read_only":        {&r.rules.ReadOnly, "true or false, with no quotes"},
		"calls_per_minute": {&r.callsPerMinute, "a whole number, with no quotes or decimal point"},
		"expires":          {&r.expires, `text in quotes, such as "30d"`},
	}
}

// parseKey returns the key that a body asks for. Its workspace may be empty. Its errors are of type *rest.Error.
func parseKey(body []byte, now time.Time) (keys.Key, error) {
	r, err := decode(body)
	if err != nil {
		return keys.Key{}, err
	}
	key := keys.Key{WorkspaceID: r.workspaceID, Name: r.name, Role: access.User, Rules: r.rules}
	if r.role != nil {
		key.Role = *r.role
	}
	if err := checkName(key.Name); err != nil {
		return key, err
	}
	if err := access.ValidateWorkspaceID(key.WorkspaceID); err != nil && key.WorkspaceID != "" {
		return key, rest.Invalid("workspace_id", "%v", err)
	}
	if err := checkGrant(key.Role, key.Rules); err != nil {
		return key, err
	}
	if r.callsPerMinute != nil {
		key.CallsPerMinute = *r.callsPerMinute
		if key.CallsPerMinute < 1 || key.CallsPerMinute > maxCallsPerMinute {
			return key, rest.Invalid("calls_per_minute",
				"must be from 1 to %d; leave it out for no limit", maxCallsPerMinute)
		}
	}
	key.ExpiresAt, err = parseExpiry(r.expires, now)
	return key, err
}

// decode refuses a field that is unknown or repeated, since either could drop a restriction.
func decode(body []byte) (r request, err error) {
	if body, err = jsonbody.Clean(body); err != nil {
		return r, rest.Invalid("body", "%v", err)
	}
	fields, seen := r.fields(), map[string]bool{}
	decoder := json.NewDecoder(bytes.NewReader(body))
	_, _ = decoder.Token() // The body is a well-formed object, so reading its tokens cannot fail.
	for decoder.More() {
		token, _ := decoder.Token()
		name, _ := token.(string)
		f, known := fields[name]
		switch {
		case !known:
			all := strings.Join(slices.Sorted(maps.Keys(fields)), ", ")
			return r, rest.Invalid("body", "%.40q is unknown; a key has %s", name, all)
		case seen[name]:
			return r, rest.Invalid(name, "is given more than once")
		case decoder.Decode(f.target) != nil:
			return r, rest.Invalid(name, "must be %s", f.kind)
		}
		seen[name] = true
	}
	return r, nil
}

func checkName(name string) error {
	switch {
	case nameSyntax.MatchString(name):
		return nil
	case name == "":
		return rest.Invalid("name", "is required")
	case strings.HasPrefix(name, keys.Prefix):
		return rest.Invalid("name", "looks like a key's value; give the key's name")
	}
	return rest.Invalid("name",
		"must be 1 to 63 ASCII letters, digits or any of . - _ @, starting with a letter or digit")
}

// checkGrant refuses rules that would allow more than they seem to.
func checkGrant(role access.Role, rules access.Rules) error {
	const emptyList = "is empty; give at least one pattern, or leave it out to allow all"
	switch {
	case !role.Valid():
		return rest.Invalid("role", "must be viewer, user or admin")
	case rules.Instances != nil && len(rules.Instances) == 0:
		return rest.Invalid("instances", emptyList)
	case rules.Tools != nil && len(rules.Tools) == 0:
		return rest.Invalid("tools", emptyList)
	case role == access.Admin && (rules.RestrictTools() || len(rules.Instances) > 0 || len(rules.Methods) > 0):
		return rest.Invalid("role", "admin takes no instances, tools, deny_tools, read_only or methods, "+
			"since an admin could lift them; use the role user")
	case rules.Methods != nil && len(rules.Methods) == 0 && !rules.RestrictTools():
		return rest.Invalid("methods", `is empty; leave it out to allow all, or add "tools": ["*"] to allow only tools`)
	}
	if err := rules.Validate(); err != nil {
		return &rest.Error{Slug: "invalid_request", Code: http.StatusBadRequest, Message: err.Error()}
	}
	return nil
}

func parseExpiry(text *string, now time.Time) (*time.Time, error) {
	if text == nil || strings.EqualFold(strings.TrimSpace(*text), "never") {
		return nil, nil
	}
	at, ok := humantime.ParseAhead(*text, now)
	switch {
	case !ok:
		return nil, rest.Invalid("expires", "must be how long from now, such as 12h or 30d, "+
			"a time such as 2030-05-01 or 2030-05-01T09:30:00+02:00, or never")
	case !at.After(now):
		return nil, rest.Invalid("expires", "must be in the future; a date means its first moment, in UTC")
	case at.After(now.AddDate(maxYears, 0, 0)):
		return nil, rest.Invalid("expires", "must be within %d years, or never", maxYears)
	}
	return &at, nil
}
