// Package rest is what the manager's JSON routes share: the router, the error
// body, who may use which route, the audit log and bounded request bodies. Routes are left to the domains.
package rest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"runtime/debug"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/httpserve"
	"github.com/agentarea/pilotlight/internal/postgres"
)

const (
	// wholeBodyTimeout bounds how long a body that is read whole holds its memory while it arrives.
	wholeBodyTimeout = time.Minute
	timeoutSlug      = "request_timeout"
	// invalidToken is RFC 6750's challenge to a credential that is not valid.
	invalidToken = `Bearer error="invalid_token"`
)

// Error is the body of every failed request.
type Error struct {
	Slug    string `json:"error"`
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Send ends a request with this error.
func (e *Error) Send(c *gin.Context) { Fail(c, e.Code, e.Slug, e.Message) }

// DatabaseAway is the answer to a request that failed while Postgres could not be reached.
func DatabaseAway() *Error {
	const message = "the manager cannot reach its database; try again"
	return &Error{"database_unavailable", http.StatusServiceUnavailable, message}
}

// Fail ends a request with an error body. If the request's own body came too slowly, or its
// credential has ended, that is the cause, whatever the handler made of it.
func Fail(c *gin.Context, code int, slug, message string) {
	if httpserve.BodyTimedOut(c.Request) {
		code, slug, message = http.StatusRequestTimeout, timeoutSlug, httpserve.ErrSlowBody.Error()
	}
	if errors.Is(context.Cause(c.Request.Context()), access.ErrRevoked) {
		c.Header("WWW-Authenticate", invalidToken)
		code, slug, message = http.StatusUnauthorized, "unauthorized", access.ErrRevoked.Error()
	}
	entryOf(c).slug = slug
	passing := code == http.StatusServiceUnavailable || code == http.StatusTooManyRequests
	if passing && c.Writer.Header().Get("Retry-After") == "" {
		c.Header("Retry-After", "5")
	}
	if !passing && isE2B(c) {
		c.Header("Should-Retry", "false")
	}
	c.AbortWithStatusJSON(code, Error{Slug: slug, Code: code, Message: message})
}

// FailWith ends a request with an error that its domain has no status of its own for.
// One that is unexpected gets a 500 with the slug, and its text goes only to the log.
func FailWith(c *gin.Context, log *slog.Logger, slug string, err error) {
	refusal, refused := errors.AsType[*Error](err)
	switch {
	case refused:
		refusal.Send(c)
	case postgres.IsUnavailable(err):
		log.Warn("request failed", "method", c.Request.Method, "route", c.FullPath(), "error", err)
		DatabaseAway().Send(c)
	default:
		log.Error("request failed", "method", c.Request.Method, "route", c.FullPath(), "error", err)
		Fail(c, http.StatusInternalServerError, slug,
			"the manager could not use its database or the cluster; see its log, and try again")
	}
}

// NewRouter returns a router whose own refusals are JSON too.
func NewRouter(log *slog.Logger) *gin.Engine {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.HandleMethodNotAllowed = true
	// Gin's own recovery log dumps the request's headers, so it gets no writer.
	router.Use(gin.CustomRecoveryWithWriter(nil, func(c *gin.Context, cause any) {
		log.Error("handler panicked", "route", c.FullPath(), "cause", cause, "stack", string(debug.Stack()))
		Fail(c, http.StatusInternalServerError, "internal_error", "the manager failed on this request; see its log")
	}))
	router.NoRoute(refuseUnknownE2B, func(c *gin.Context) {
		Fail(c, http.StatusNotFound, "not_found", "no such route")
	})
	router.NoMethod(refuseUnknownE2B, func(c *gin.Context) {
		Fail(c, http.StatusMethodNotAllowed, "method_not_allowed", "this route does not take "+c.Request.Method)
	})
	return router
}

// Body reads a whole request body, of at most limit bytes. Its errors are of type *Error.
func Body(c *gin.Context, limit int64) ([]byte, error) {
	// Setting a deadline fails only on a closed connection, which the read reports too.
	connection := http.NewResponseController(c.Writer)
	_ = connection.SetReadDeadline(time.Now().Add(wholeBodyTimeout))
	body, err := io.ReadAll(http.MaxBytesReader(c.Writer, c.Request.Body, limit))
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLarge:
		message := fmt.Sprintf("body: larger than the limit of %d bytes", limit)
		return nil, &Error{"request_too_large", http.StatusRequestEntityTooLarge, message}
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, &Error{timeoutSlug, http.StatusRequestTimeout, "body: it did not arrive within a minute"}
	case err != nil:
		return nil, &Error{"invalid_request", http.StatusBadRequest, "body: " + err.Error()}
	}
	_ = connection.SetReadDeadline(time.Time{}) // The request itself may take any time.
	return body, nil
}
