package api

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/store"
)

const (
	maxListLimit = 1000
	// listBufferBytes is how much of a list is written at a time.
	listBufferBytes = 64 << 10
)

var listParameters = []string{"workspace_id", "phase", "name", "limit", "cursor"}

// listQuery is what a caller wants of a list. Its zero value asks for everything.
type listQuery struct {
	store.Selection
	phases []instance.Phase
	limit  int
}

// parseListQuery refuses an unknown parameter only beside a known one. The first release's lists ignored them all.
func parseListQuery(c *gin.Context) (q listQuery, err error) {
	if !slices.ContainsFunc(listParameters, func(name string) bool { return hasParameter(c, name) }) {
		return q, nil
	}
	query, err := rest.Query(c, listParameters...)
	if err != nil {
		return q, err
	}
	q.Name = query["name"]
	if asked, given := query["workspace_id"]; given {
		if _, err := rest.Workspace(c, access.Viewer, asked); err != nil {
			return q, err
		}
		q.Workspaces = []string{asked}
	}
	if text, given := query["phase"]; given {
		if q.phases, err = instance.ParsePhases(text); err != nil {
			return q, rest.Invalid("phase", "%v", err)
		}
		q.SkipHibernated = !slices.Contains(q.phases, instance.Hibernated)
	}
	if text, given := query["limit"]; given {
		if q.limit, err = strconv.Atoi(text); err != nil || q.limit < 1 || q.limit > maxListLimit {
			return q, rest.Invalid("limit", "must be a whole number from 1 to %d", maxListLimit)
		}
	}
	if text, given := query["cursor"]; given {
		var ok bool
		if q.After, ok = parseCursor(text); !ok {
			return q, rest.Invalid("cursor", "must be the next_cursor of an earlier answer")
		}
	}
	return q, nil
}

// hasParameter also finds one whose value is malformed, which gin leaves out.
func hasParameter(c *gin.Context, name string) bool {
	_, parsed := c.GetQuery(name)
	return parsed || strings.Contains("&"+c.Request.URL.RawQuery, "&"+name+"=")
}

func formatCursor(p store.Position) string {
	return base64.RawURLEncoding.EncodeToString([]byte(p.CreatedAt.UTC().Format(time.RFC3339Nano) + " " + p.ID))
}

func parseCursor(text string) (p store.Position, ok bool) {
	decoded, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return p, false
	}
	createdAt, id, _ := strings.Cut(string(decoded), " ")
	p.ID = id
	p.CreatedAt, err = time.Parse(time.RFC3339Nano, createdAt)
	return p, err == nil && id != "" && utf8.ValidString(id) && !strings.ContainsRune(id, 0)
}

// listing is one of the routes that list instances.
type listing[V any] struct {
	// key is the answer's member that has the list.
	key  string
	view func(*gin.Context, *instance.Instance) V
	// only leaves out the instances for which it is false. It may be nil.
	only func(*instance.Instance) bool
}

// serve answers with the instances that the request selects.
func (l listing[V]) serve(c *gin.Context, a *API) (any, error) {
	q, err := parseListQuery(c)
	if err != nil {
		return nil, err
	}
	return nil, l.write(c, q, a.visibleInstances(c, q.Selection))
}

// write sends the list as it is read, so its length costs no memory. A failure after the first
// buffer has left can no longer set the status. It leaves the JSON unfinished, so that nobody takes a part for all.
func (l listing[V]) write(c *gin.Context, q listQuery, all iter.Seq2[*instance.Instance, error]) error {
	c.Header("Content-Type", "application/json; charset=utf-8")
	out := bufio.NewWriterSize(c.Writer, listBufferBytes) // It keeps its first error for every later call.
	fmt.Fprintf(out, `{%q:[`, l.key)
	var (
		total int
		last  store.Position
		next  string
	)
	for i, err := range all {
		if err != nil {
			return err
		}
		if l.only != nil && !l.only(i) || q.phases != nil && !slices.Contains(q.phases, i.Current().Phase) {
			continue
		}
		if q.limit > 0 && total == q.limit {
			next = fmt.Sprintf(`,"next_cursor":%q`, formatCursor(last))
			break
		}
		encoded, err := json.Marshal(l.view(c, i))
		if err != nil {
			return err
		}
		if total > 0 {
			_ = out.WriteByte(',')
		}
		if _, err := out.Write(encoded); err != nil {
			return err
		}
		total++
		last = store.PositionOf(i)
	}
	fmt.Fprintf(out, `],"total":%d%s}`, total, next)
	return out.Flush()
}
