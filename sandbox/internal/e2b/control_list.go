package e2b

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/sandbox/internal/live"
)

const maxSandboxesPerPage = 100

func (s *Server) listSandboxes(c *gin.Context) error {
	query, err := listQuery(c, "metadata", "state", "startedAfter", "template", "order", "limit", "nextToken")
	if err != nil {
		return err
	}
	filter, err := parseSandboxFilter(query)
	if err != nil {
		return err
	}
	return s.answerList(c, filter)
}

// listRunningSandboxes is the list of older SDKs, which has no pages.
func (s *Server) listRunningSandboxes(c *gin.Context) error {
	query, err := listQuery(c, "metadata")
	if err != nil {
		return err
	}
	filter, err := parseSandboxFilter(query)
	if err != nil {
		return err
	}
	filter.State, filter.Limit = live.StateRunning, live.MaxPerWorkspace
	return s.answerList(c, filter)
}

// listQuery is rest.Query, but takes what SDKs send: an empty filter, and a state for each of several parameters.
func listQuery(c *gin.Context, known ...string) (map[string]string, error) {
	if values, err := url.ParseQuery(c.Request.URL.RawQuery); err == nil {
		values.Set("state", strings.Join(values["state"], ","))
		for name, given := range values {
			if len(given) == 1 && given[0] == "" {
				delete(values, name)
			}
		}
		c.Request.URL.RawQuery = values.Encode()
	}
	return rest.Query(c, append(known, "workspace_id")...)
}

func (s *Server) answerList(c *gin.Context, filter live.Filter) (err error) {
	if filter.WorkspaceID, err = callersWorkspace(c); err != nil {
		return err
	}
	page, more, err := s.Live.List(c.Request.Context(), filter)
	if err != nil {
		return err
	}
	views := make([]sandboxView, len(page))
	for i, sandbox := range page {
		views[i] = s.sandboxView(sandbox)
	}
	if more {
		last := page[len(page)-1]
		c.Header("X-Next-Token", fmt.Sprintf("%d-%s", last.StartedAt.UnixMicro(), last.ID))
	}
	c.JSON(http.StatusOK, views)
	return nil
}

var nextTokenSyntax = regexp.MustCompile(`^(\d{1,16})-([a-z0-9]+)$`)

func parseSandboxFilter(query map[string]string) (f live.Filter, err error) {
	f = live.Filter{Template: query["template"], OldestFirst: query["order"] == "asc", Limit: maxSandboxesPerPage}
	if order := query["order"]; order != "" && order != "asc" && order != "desc" {
		return f, rest.Invalid("order", "must be asc or desc")
	}
	if text := query["limit"]; text != "" {
		if f.Limit, err = strconv.Atoi(text); err != nil || f.Limit < 1 || f.Limit > maxSandboxesPerPage {
			return f, rest.Invalid("limit", "must be from 1 to %d", maxSandboxesPerPage)
		}
	}
	if text := query["startedAfter"]; text != "" {
		if f.StartedFrom, err = time.Parse(time.RFC3339, text); err != nil {
			return f, rest.Invalid("startedAfter", "must be a time such as 2026-01-31T12:00:00Z")
		}
	}
	if text := query["nextToken"]; text != "" {
		parts := nextTokenSyntax.FindStringSubmatch(text)
		if parts == nil {
			return f, rest.Invalid("nextToken", "must be the X-Next-Token of the page before")
		}
		micros, _ := strconv.ParseInt(parts[1], 10, 64) // So few digits always fit.
		f.After = live.Position{StartedAt: time.UnixMicro(micros), ID: parts[2]}
	}
	if f.State, err = parseStates(query["state"]); err != nil {
		return f, err
	}
	f.Metadata, err = parseMetadataFilter(query["metadata"])
	return f, err
}

// parseStates returns no state for both.
func parseStates(text string) (live.State, error) {
	asked := map[live.State]bool{}
	var last live.State
	for name := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		last = live.State(name)
		if last != live.StateRunning && last != live.StatePaused {
			return "", rest.Invalid("state", "must be running, paused or both")
		}
		asked[last] = true
	}
	if len(asked) > 1 {
		return "", nil
	}
	return last, nil
}

// parseMetadataFilter reads a query string, whose names and values the SDK has escaped once more.
func parseMetadataFilter(text string) (map[string]string, error) {
	malformed := rest.Invalid("metadata", "must be name=value pairs of text, escaped and joined by &, each name once")
	pairs, err := url.ParseQuery(text)
	if err != nil {
		return nil, malformed
	}
	wanted := map[string]string{}
	for escapedName, values := range pairs {
		name, badName := url.PathUnescape(escapedName)
		value, badValue := url.PathUnescape(values[0])
		isText := utf8.ValidString(name) && utf8.ValidString(value) && !strings.ContainsRune(name+value, 0)
		if badName != nil || badValue != nil || len(values) > 1 || !isText {
			return nil, malformed
		}
		wanted[name] = value
	}
	return wanted, nil
}
