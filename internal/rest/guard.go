package rest

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/access/keys"
	"github.com/agentarea/pilotlight/internal/access/login"
	"github.com/agentarea/pilotlight/internal/httpserve"
)

// Guard stands before every route. It verifies keys and logins, holds them to the table of routes, and writes
// the audit log. Any other credential is left to the route's own RequireBearer.
type Guard struct {
	Log       *slog.Logger
	Verifiers access.Verifiers
	// Secrets are the operator's. None is taken for a member's credential, whatever it looks like.
	Secrets []string
	// Limiter counts the routes that are calls. It is needed only if a member can have a limit.
	Limiter *access.Limiter
}

// Handle is the middleware.
func (g Guard) Handle(c *gin.Context) {
	if c.FullPath() == "" {
		return
	}
	entry := &auditEntry{name: routeName(c.Request.Method, c.FullPath()), status: http.StatusInternalServerError}
	entry.route = routes[entry.name]
	c.Set(auditKey{}, entry)
	request := c.Request
	defer func() {
		g.audit(c, entry)
		// The member's context has ended, and outer middleware would take that for a client that hung up.
		c.Request = request
	}()

	keys.AdoptE2BHeader(request)
	if verifier, token := g.verifierFor(c.GetHeader("Authorization")); verifier != nil {
		caller, err := verifier.Verify(login.ContextOf(request), token)
		if err != nil {
			g.refuseCredential(c, err)
		} else {
			ctx, stop := caller.While(access.WithCaller(request.Context(), caller))
			defer stop()
			c.Request = request.WithContext(ctx)
			g.admit(c, entry.route, caller)
		}
	}
	c.Next()
	entry.status = c.Writer.Status() // A panic leaves the 500.
}

func (g Guard) verifierFor(header string) (access.Verifier, string) {
	verifier, token := g.Verifiers.For(header)
	isSecret := func(secret string) bool { return httpserve.IsBearer(header, secret) }
	if verifier == nil || slices.ContainsFunc(g.Secrets, isSecret) {
		return nil, ""
	}
	return verifier, token
}

func (g Guard) refuseCredential(c *gin.Context, err error) {
	switch {
	case errors.Is(err, access.ErrInvalid):
		c.Header("WWW-Authenticate", invalidToken)
		Fail(c, http.StatusUnauthorized, "unauthorized", err.Error())
	case errors.Is(err, access.ErrScope):
		c.Header("WWW-Authenticate", `Bearer error="insufficient_scope"`)
		Forbidden("%v", err).Send(c)
	default:
		g.Log.Warn("cannot verify a credential", "error", err)
		Fail(c, http.StatusServiceUnavailable, "verification_unavailable",
			"the manager cannot verify the credential now; try again")
	}
}

// admit refuses a member who has the route's role in no workspace, or has used up its calls.
func (g Guard) admit(c *gin.Context, r route, member access.Caller) {
	switch {
	case r.role == anyMember:
	case !r.role.Valid():
		Forbidden("this route is the operator's; no key or login may use it").Send(c)
	case len(member.Workspaces(r.role)) == 0:
		NeedsRole(r.role).Send(c)
	case r.event == call:
		if wait := g.Limiter.Take(time.Now(), member, 1); wait > 0 {
			NoteRefusal(c)
			c.Header("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
			Fail(c, http.StatusTooManyRequests, "rate_limited",
				fmt.Sprintf("you are at your limit of %d calls a minute", member.CallsPerMinute))
		}
	}
}
