// Package auth turns a request's credential into a caller, and decides what a caller may do.
// Answering a request that fails is left to the proxy.
package auth

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/access/login"
	"github.com/agentarea/pilotlight/internal/httpserve"
	"github.com/agentarea/pilotlight/knative/gateway/directory"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/store"
)

// Header carries the shared secret.
const Header = "X-AgentArea-Manager-Authorization"

// Why a caller is turned away.
var (
	ErrUnauthenticated = errors.New("send a key or a token for this address in the header Authorization: Bearer")
	errNoSecret        = fmt.Errorf("%w, or the header %s: Bearer <MCP_GATEWAY_AUTH_SECRET>",
		ErrUnauthenticated, Header)
	ErrURLToken = fmt.Errorf("%w: the URL's token is wrong, or was rotated", access.ErrInvalid)
	ErrOrigin   = errors.New("the Origin may not call the gateway; an operator can add it to ALLOWED_ORIGINS")
)

func isTokenOf(i *instance.Instance, token string) bool {
	return subtle.ConstantTimeCompare([]byte(token), []byte(i.URLToken())) == 1
}

// Authenticator knows the gateway's credentials.
type Authenticator struct {
	Secret string
	// Open lets in callers that send no credential at all.
	Open bool
	// Verifiers know keys, and the tokens of the deployment's provider.
	Verifiers access.Verifiers
	// Origins are those of the web pages that may call. See CheckOrigin.
	Origins []string
	// Find returns the instance that a token URL names, or store.ErrNotFound.
	Find func(ctx context.Context, name string) (*directory.Entry, error)
}

type externalKey struct{}

// External marks the context of a request that neither the shared secret nor an open gateway may let in.
func External(ctx context.Context) context.Context {
	return context.WithValue(ctx, externalKey{}, true)
}

// Authenticate returns the caller of a request. token is empty unless the URL, which names an instance, has one.
// It removes every credential of ours from the request, so that none can reach a server.
//
// A key or a login's token decides who the caller is, whatever else the request has. So its rules hold,
// and its revocation too, where a platform adds the shared secret or the gateway is open.
func (a *Authenticator) Authenticate(r *http.Request, name, token string) (access.Caller, error) {
	if err := CheckOrigin(r, a.Origins); err != nil {
		return access.Caller{}, err
	}
	credential := r.Header.Get(Header)
	verifier, bearer := a.Bearer(r)
	a.removeCredentials(r, token)

	if token != "" {
		holder, err := a.holderOf(r.Context(), name, token)
		if err != nil || verifier == nil {
			return holder, err
		}
	}
	switch {
	case verifier != nil:
		return verifier.Verify(login.ContextOf(r), bearer)
	case r.Context().Value(externalKey{}) != nil:
		return access.Caller{}, ErrUnauthenticated
	case httpserve.IsBearer(credential, a.Secret), a.Open && credential == "":
		return access.Caller{Kind: access.Operator}, nil
	}
	return access.Caller{}, errNoSecret
}

// Bearer returns the key or the login's token in a request's Authorization, and its verifier, which is nil for none.
func (a *Authenticator) Bearer(r *http.Request) (access.Verifier, string) {
	for _, header := range r.Header["Authorization"] {
		if verifier, token := a.Verifiers.For(header); verifier != nil {
			return verifier, token
		}
	}
	return nil, ""
}

// holderOf returns the caller that an instance's URL token stands for.
func (a *Authenticator) holderOf(ctx context.Context, name, token string) (access.Caller, error) {
	entry, err := a.Find(ctx, name)
	if errors.Is(err, store.ErrNotFound) || err == nil && !isTokenOf(entry.Instance, token) {
		return access.Caller{}, ErrURLToken
	}
	if err != nil {
		return access.Caller{}, err // The token may well be right.
	}
	return access.Caller{Kind: access.URLToken, ID: entry.ID}, nil
}
