// Package client speaks Pilotlight's HTTP API: instances, MCP calls, sandboxes and health.
// Finding the address and the credentials is left to its caller.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"
)

// The secrets, by the names of their settings.
const (
	gatewaySecret    = "MCP_GATEWAY_AUTH_SECRET"
	controlSecret    = "SANDBOX_CONTROL_AUTH_SECRET"
	fileSecret       = "SANDBOX_FILE_AUTH_SECRET"
	inspectionSecret = "SANDBOX_INSPECTION_AUTH_SECRET"
	cleanupSecret    = "SANDBOX_CLEANUP_AUTH_SECRET"
)

const (
	requestTimeout = time.Minute
	maxAnswerBytes = 64 << 20
	maxErrorBytes  = 64 << 10
)

// laterSandboxRoute matches the paths that the first release lacks.
var laterSandboxRoute = regexp.MustCompile(`/sandbox/(stored/|shell$|port$)`)

// Secrets returns the value of a secret setting.
type Secrets func(ctx context.Context, name string) (string, error)

// Client is safe for concurrent use.
type Client struct {
	url       string
	transport http.RoundTripper
	// key, if there is one, is sent in the place of every secret and signed token.
	key    string
	lookup Secrets
	// known holds the secrets that have been looked up, by name.
	known sync.Map
}

// New returns a client of the gateway at baseURL. It follows no redirect, so a secret goes nowhere else.
func New(baseURL string, transport http.RoundTripper, secrets Secrets) *Client {
	return &Client{url: strings.TrimRight(baseURL, "/"), transport: transport, lookup: secrets}
}

// NewWithKey returns a client that has a workspace's key, or a login's token, and none of the operator's secrets.
func NewWithKey(baseURL string, transport http.RoundTripper, key string) *Client {
	return &Client{url: strings.TrimRight(baseURL, "/"), transport: transport, key: key}
}

// credential returns the bearer token for a request.
func (c *Client) credential(ctx context.Context, r request) (string, error) {
	if c.key != "" {
		return c.key, nil
	}
	secret, err := c.secret(ctx, r.secret)
	if err != nil || r.sign == nil {
		return secret, err
	}
	return r.sign(secret), nil
}

func (c *Client) secret(ctx context.Context, name string) (string, error) {
	if value, ok := c.known.Load(name); ok {
		return value.(string), nil
	}
	value, err := c.lookup(ctx, name)
	if value = strings.TrimSpace(value); err == nil {
		c.known.Store(name, value)
	}
	return value, err
}

// Error is a request that failed. Its Code is 0 if there was no answer.
type Error struct {
	Code    int
	Message string
	// slug is the API's name for the kind of error.
	slug string
	// startFailed means that the fault is a tenant's server's.
	startFailed bool
}

func (e *Error) Error() string { return e.Message }

// Unavailable reports whether an error is the installation's and not the request's. It may pass, as when a replica
// is replaced.
func Unavailable(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && (failure.Code == 0 || failure.Code >= http.StatusInternalServerError)
}

// request is one call.
type request struct {
	method, path string
	query        url.Values
	header       http.Header
	body         io.Reader
	size         int64
	// secret names the operator's credential, if any. It is sent as it is, unless sign makes a token of it.
	secret string
	sign   func(secret string) string
}

func (r request) withBody(body []byte) request {
	r.body, r.size = bytes.NewReader(body), int64(len(body))
	return r
}

// nonEmpty returns a query of those parameters that have a value.
func nonEmpty(parameters map[string]string) url.Values {
	query := url.Values{}
	for name, value := range parameters {
		if value != "" {
			query.Set(name, value)
		}
	}
	return query
}

// open returns the body of a successful answer.
func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	if r.size == 0 {
		r.body = nil
	}
	outgoing, err := http.NewRequestWithContext(ctx, r.method, c.url+r.path, r.body)
	if err != nil {
		return nil, err
	}
	outgoing.URL.RawQuery, outgoing.ContentLength = r.query.Encode(), r.size
	if r.header != nil {
		outgoing.Header = r.header.Clone()
	}
	if r.secret != "" {
		credential, err := c.credential(ctx, r)
		if err != nil {
			return nil, err
		}
		outgoing.Header.Set("Authorization", "Bearer "+credential)
	}
	response, err := c.transport.RoundTrip(outgoing)
	if err != nil {
		return nil, c.unanswered(err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, c.refusal(response, r.secret)
	}
	return response.Body, nil
}

// do decodes the answer into answer, unless that is nil.
func (c *Client) do(ctx context.Context, r request, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := c.open(ctx, r)
	if err != nil {
		return err
	}
	defer body.Close()
	content, err := io.ReadAll(io.LimitReader(body, maxAnswerBytes))
	if err != nil {
		return c.unanswered(err)
	}
	if answer != nil && json.Unmarshal(content, answer) != nil {
		return fmt.Errorf("the answer of %s is not Pilotlight's; check PILOTLIGHT_URL", c.url)
	}
	return nil
}

func (c *Client) unanswered(cause error) *Error {
	return &Error{Message: fmt.Sprintf("no answer from %s: %v", c.url, cause)}
}

func (c *Client) refusal(response *http.Response, secret string) *Error {
	content, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes)) // The status says enough without it.
	var body struct{ Error, Message string }
	if json.Unmarshal(content, &body) != nil && strings.HasPrefix(response.Header.Get("Content-Type"), "text/plain") {
		body.Message = strings.TrimSpace(string(content))
	}
	switch {
	case response.StatusCode == http.StatusUnauthorized && secret != "" && c.key != "":
		body.Message = "the key was refused: it is mistyped, revoked, expired or another installation's; " +
			"an admin of the workspace makes a new one with `pilotlight key create`"
	case response.StatusCode == http.StatusUnauthorized && secret != "":
		body.Message = secret + " was refused; set it to the installation's, or unset PILOTLIGHT_URL to read it from the cluster"
	case body.Message == "no such route" && laterSandboxRoute.MatchString(response.Request.URL.Path):
		body.Message = "sandboxes are off, or the installation is older than this CLI; check the chart's sandboxes.enabled"
	case body.Message == "no such route" && strings.Contains(response.Request.URL.Path, "/sandbox/"):
		body.Message = "sandboxes are off; set the chart's sandboxes.enabled"
	case body.Message == "no such route":
		body.Message = fmt.Sprintf("%s has no such route; check that PILOTLIGHT_URL has no path, and that the CLI has the installation's version", c.url)
	}
	message := cmp.Or(body.Message, fmt.Sprintf("%s answered %s; check PILOTLIGHT_URL", c.url, response.Status))
	return &Error{Code: response.StatusCode, Message: message, slug: body.Error}
}
