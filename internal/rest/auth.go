package rest

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/httpserve"
)

// GatewaySecretSetting names the setting that holds the operator's main secret.
const GatewaySecretSetting = "MCP_GATEWAY_AUTH_SECRET"

// Unauthenticated is the name of an older caller that sends no credential, where that is allowed.
const Unauthenticated = "unauthenticated"

// RequireBearer lets through a member that Guard has let through, and the operator, whose Authorization header
// has the secret. The setting is named in the refusal.
func RequireBearer(secret, setting string) gin.HandlerFunc {
	return func(c *gin.Context) {
		switch {
		case Caller(c).IsMember():
		case httpserve.IsBearer(c.GetHeader("Authorization"), secret):
			NoteOperator(c, setting)
		default:
			c.Header("WWW-Authenticate", "Bearer")
			Fail(c, http.StatusUnauthorized, "unauthorized", "send the header Authorization: Bearer <"+setting+">")
		}
	}
}

// RequireGatewaySecret is RequireBearer for the operator's main secret.
func RequireGatewaySecret(secret string) gin.HandlerFunc {
	return RequireBearer(secret, GatewaySecretSetting)
}

// NoteOperator makes the operator a request's caller. The name says which of its secrets it has shown.
func NoteOperator(c *gin.Context, name string) {
	operator := access.Caller{Kind: access.Operator, Name: name}
	c.Request = c.Request.WithContext(access.WithCaller(c.Request.Context(), operator))
}

// HasCredential reports whether a request has an Authorization header, even an empty one.
func HasCredential(c *gin.Context) bool { return len(c.Request.Header.Values("Authorization")) > 0 }

// RequireBearerIfSent is RequireBearer for the routes that older callers use. If those
// are allowed, a request with no credential passes; one with a wrong credential never does.
func RequireBearerIfSent(secret, setting string, allowUnauthenticated bool) gin.HandlerFunc {
	require := RequireBearer(secret, setting)
	return func(c *gin.Context) {
		if !allowUnauthenticated || HasCredential(c) {
			require(c)
		} else {
			NoteOperator(c, Unauthenticated)
		}
	}
}
