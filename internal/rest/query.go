package rest

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access"
)

// Invalid is the answer to a request with a mistake in one field.
func Invalid(field, format string, args ...any) *Error {
	return &Error{"invalid_request", http.StatusBadRequest, field + ": " + fmt.Sprintf(format, args...)}
}

// Query returns a request's parameters, each of which is known, given once, and plain text that is not empty.
// A mistyped filter would otherwise select everything. Its errors are of type *Error.
func Query(c *gin.Context, known ...string) (map[string]string, error) {
	values, err := url.ParseQuery(c.Request.URL.RawQuery)
	if err != nil {
		return nil, Invalid("query", "is malformed; write a percent sign as %%25, and a semicolon as %%3B")
	}
	query := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value := values.Get(name)
		switch {
		case !slices.Contains(known, name):
			return nil, Invalid("query", "%.40q is unknown; this route takes %s", name, strings.Join(known, ", "))
		case len(values[name]) > 1:
			return nil, Invalid(name, "is given more than once")
		case !access.IsPlainText(value):
			return nil, Invalid(name, "is empty or not plain text")
		}
		query[name] = value
	}
	return query, nil
}
