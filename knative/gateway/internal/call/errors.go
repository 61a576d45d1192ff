package call

import (
	"errors"
	"net/http"
	"time"

	"github.com/agentarea/pilotlight/internal/mcpwire"
)

var (
	// ErrUnknownID is store.ErrNotFound for a call that names its instance by id.
	ErrUnknownID = errors.New("no instance has this id")
	// ErrUnanswered is wrapped by the error of a request that was sent, or could not be, and got no answer.
	ErrUnanswered = errors.New("the server did not answer")
)

// Refusal is an answer of the gateway's own, in plain text.
type Refusal struct {
	Code       int
	Message    string
	RetryAfter time.Duration
	// StartFailure is the cause, if a start failed.
	StartFailure string
	// Starting marks a request that was not forwarded, and is safe to repeat.
	Starting bool

	// Allow lists the methods that would not get a 405.
	Allow string
	// RPCCode, unless it is 0, makes the answer a JSON-RPC error with that code.
	RPCCode int
}

func (r *Refusal) Error() string { return r.Message }

// Refuse returns a refusal that repeating the request would not change.
func Refuse(status int, message string) *Refusal { return &Refusal{Code: status, Message: message} }

// RefuseForNow returns a refusal that tells the client when to try again.
func RefuseForNow(status int, message string, retryAfter time.Duration) *Refusal {
	return &Refusal{Code: status, Message: message, RetryAfter: retryAfter}
}

// RefuseInRPC returns a refusal in the form of a JSON-RPC error.
func RefuseInRPC(status, code int, message string) *Refusal {
	return &Refusal{Code: status, Message: message, RPCCode: code}
}

// RefuseMethod returns a 405. allow lists the HTTP methods that would be taken.
func RefuseMethod(allow, message string) *Refusal {
	return &Refusal{Code: http.StatusMethodNotAllowed, Message: message, Allow: allow}
}

// RefuseUnknownMethod returns the 405 for an HTTP method that MCP never uses.
func RefuseUnknownMethod() *Refusal {
	return RefuseMethod("GET, POST, DELETE", "use GET, POST or DELETE")
}

// RefuseOutsideSession returns the 405 for an HTTP method that needs a session.
func RefuseOutsideSession() *Refusal {
	return RefuseMethod("POST", "without "+mcpwire.SessionHeader+" only POST is allowed; send initialize first")
}
