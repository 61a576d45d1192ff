package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/internal/access"
)

// bearerToken matches RFC 6750's token, which a key and a login's token both are. People also paste the word before it.
var bearerToken = regexp.MustCompile(`^\s*(?i:Bearer\s+)?([\w.~+/-]+=*)\s*$`)

// givenKey returns --key, or else PILOTLIGHT_KEY unless a flag names a cluster.
// A variable that is empty counts as given, so that a script which lost its key does not go on as the operator.
func (a *app) givenKey() (key string, given bool) {
	if a.key != "" || a.namesCluster() {
		return a.key, a.key != ""
	}
	return a.LookupEnv("PILOTLIGHT_KEY")
}

func (a *app) hasKey() bool {
	_, given := a.givenKey()
	return given
}

// keyClient returns a client that has the key and no secret, and makes the key's workspace the command's.
func (a *app) keyClient(ctx context.Context) (*client.Client, error) {
	key, _ := a.givenKey()
	token, address := bearerToken.FindStringSubmatch(key), a.givenURL()
	switch {
	case strings.TrimSpace(key) == "":
		return nil, errors.New("PILOTLIGHT_KEY is empty; set it to a key, or unset it")
	case token == nil:
		return nil, errors.New("the key has a character that no key has, such as a space or a quote")
	case a.namesCluster():
		return nil, errors.New("--key takes an address, and no --kubeconfig, --context or --namespace")
	case address == "":
		return nil, errors.New("a key needs Pilotlight's address; set PILOTLIGHT_URL, or pass --server")
	case !isBaseURL(address):
		return nil, errors.New("PILOTLIGHT_URL or --server must be like https://pilotlight.example.com")
	}
	api := client.NewWithKey(address, http.DefaultTransport, token[1])
	me, err := api.WhoAmI(ctx)
	if err != nil {
		return nil, err
	}
	if a.workspace, err = chooseWorkspace(me, a.workspace); err != nil {
		return nil, err
	}
	a.isViewer = !slices.ContainsFunc(me.Grants, func(g client.Grant) bool {
		return g.WorkspaceID == a.workspace && g.Role.Includes(access.User)
	})
	return api, nil
}

// chooseWorkspace returns the one that was asked for, or the caller's only one. A login may have several.
func chooseWorkspace(me client.Identity, asked string) (string, error) {
	var own []string
	for _, grant := range me.Grants {
		own = append(own, grant.WorkspaceID)
	}
	own = slices.Compact(slices.Sorted(slices.Values(own)))
	switch {
	case me.Kind == access.Operator:
		return "", errors.New("that is the operator's secret, and no key; it goes in MCP_GATEWAY_AUTH_SECRET")
	case len(own) == 0:
		return "", fmt.Errorf("this %s belongs to no workspace", me.Kind)
	case slices.Contains(own, asked):
		return asked, nil
	case len(own) > 1:
		return "", fmt.Errorf("this %s is for the workspaces %s; choose one with --workspace",
			me.Kind, shellWords(own...))
	case asked != "":
		return "", fmt.Errorf("this %s is for the workspace %q alone; leave out --workspace", me.Kind, own[0])
	}
	return own[0], nil
}
