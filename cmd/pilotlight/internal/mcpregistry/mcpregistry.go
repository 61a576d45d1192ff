// Package mcpregistry reads an MCP registry, through version 0.1 of its API. What a server.json
// means is left to package serverjson.
package mcpregistry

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
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/jsonfile"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/serverjson"
	"github.com/agentarea/pilotlight/internal/program"
)

// Official is the address of the MCP project's own registry.
const Official = "https://registry.modelcontextprotocol.io"

// docs/reference/limits.md states each of these.
const (
	requestTimeout = 30 * time.Second
	maxAnswerBytes = 16 << 20
	pageSize       = 100
	maxPages       = 20
)

// reference is NAMESPACE/NAME[@VERSION]. A namespace is a domain name, backwards, so it has a dot.
var reference = regexp.MustCompile(`^([A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+/\w[\w.-]*)(?:@(\w[\w.+-]*))?$`)

// ErrNotFound means that the registry has no such server or version.
var ErrNotFound = errors.New("404 Not Found")

// IsName reports whether text is like io.github.acme/weather, with or without @1.2.0.
func IsName(text string) bool { return reference.MatchString(text) }

// Client reads one registry.
type Client struct{ url, token string }

// New takes the registry's address, with or without the API's own path. The token may be empty.
func New(address, token string) *Client {
	address = strings.TrimRight(address, "/")
	for _, suffix := range []string{"/servers", "/v0.1", "/v0"} {
		address = strings.TrimSuffix(address, suffix)
	}
	return &Client{url: address, token: token}
}

// Server returns the version that name asks for, or the latest.
func (c *Client) Server(ctx context.Context, name string) (*serverjson.Server, error) {
	match := reference.FindStringSubmatch(name)
	if match == nil {
		return nil, errors.New("is not a name like io.github.acme/weather")
	}
	// Unlike PathEscape, QueryEscape also escapes the + of a version, as registries ask. Neither part has a space.
	version := url.QueryEscape(cmp.Or(match[2], "latest"))
	answer, err := c.get(ctx, "/"+url.QueryEscape(match[1])+"/versions/"+version)
	if err != nil {
		return nil, err
	}
	server, err := parse(answer)
	if err != nil {
		return nil, fmt.Errorf("the answer of %s: %w", c.url, err)
	}
	if !strings.EqualFold(server.Name, match[1]) {
		return nil, fmt.Errorf("%s answered with another server, %.100q", c.url, server.Name)
	}
	return server, nil
}

// Found is the result of a search.
type Found struct {
	Servers []*serverjson.Server
	// More is set if the search ended before the registry's list did.
	More bool
	// Unreadable counts the entries that are no server.json.
	Unreadable int
}

// Search returns the latest version of up to limit servers. A registry looks for one word, and only in names.
// So it is given the first, and the others must be in the name or the description.
func (c *Client) Search(ctx context.Context, words []string, limit int) (Found, error) {
	query := url.Values{"version": {"latest"}, "limit": {strconv.Itoa(pageSize)}}
	if len(words) > 0 {
		query.Set("search", words[0])
		words = words[1:]
	}
	var found Found
	for range maxPages {
		answer, err := c.get(ctx, "?"+query.Encode())
		if err != nil {
			return Found{}, err
		}
		var page struct {
			Servers  []json.RawMessage
			Metadata *struct{ NextCursor string }
		}
		if json.Unmarshal(answer, &page) != nil || page.Servers == nil && page.Metadata == nil {
			return Found{}, fmt.Errorf("the answer of %s is not an MCP registry's", c.url)
		}
		for _, entry := range page.Servers {
			switch server, err := parse(entry); {
			case err != nil:
				found.Unreadable++
			case server.Status == "deleted" || !mentionsAll(server, words):
			case len(found.Servers) == limit:
				found.More = true
				return found, nil
			default:
				found.Servers = append(found.Servers, server)
			}
		}
		if page.Metadata == nil || page.Metadata.NextCursor == "" {
			return found, nil
		}
		query.Set("cursor", page.Metadata.NextCursor)
	}
	found.More = true
	return found, nil
}

func mentionsAll(server *serverjson.Server, words []string) bool {
	text := strings.ToLower(server.Name + " " + server.Description)
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, strings.ToLower(word)) })
}

func parse(entry []byte) (*serverjson.Server, error) {
	root, err := jsonfile.Read(bytes.NewReader(entry))
	if err != nil {
		return nil, err
	}
	return serverjson.Parse(root)
}

// get reads a route below the list of servers.
func (c *Client) get(ctx context.Context, route string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url+"/v0.1/servers"+route, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "pilotlight/"+program.Version)
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	// The transport follows no redirect, so the token goes nowhere else.
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("no answer from the registry %s: %w", c.url, err)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusNotFound:
		return nil, fmt.Errorf("the registry %s answered %w", c.url, ErrNotFound)
	case http.StatusUnauthorized, http.StatusForbidden:
		return nil, fmt.Errorf("the registry %s answered %s; check MCP_REGISTRY_TOKEN", c.url, response.Status)
	default:
		return nil, fmt.Errorf("the registry %s answered %s", c.url, response.Status)
	}
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("the answer of the registry %s broke off: %w", c.url, err)
	case len(answer) > maxAnswerBytes:
		return nil, fmt.Errorf("the answer of the registry %s is larger than %d MiB", c.url, maxAnswerBytes>>20)
	}
	return answer, nil
}
