package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/installation"
)

// errOperatorOnly is the answer to a key's holder, for a command that does not go through the API.
var errOperatorOnly = errors.New("only the operator can do this, since it reads the cluster, which no key opens; " +
	"as the operator, unset PILOTLIGHT_KEY or pass --context")

// cluster is the kubeconfig's. With a key there is none: a team's kubeconfig would lead somewhere else.
func (a *app) cluster() (*installation.Cluster, error) {
	if a.hasKey() {
		return nil, errOperatorOnly
	}
	return installation.Connect(a.kube)
}

// installation finds the release through the kubeconfig.
func (a *app) installation(ctx context.Context) (*installation.Installation, error) {
	if a.found != nil {
		return a.found, nil
	}
	cluster, err := a.cluster()
	if err != nil {
		return nil, err
	}
	a.found, err = cluster.Find(ctx)
	return a.found, err
}

func (a *app) namesCluster() bool { return a.kube != installation.Flags{} }

// givenURL returns --server, or else PILOTLIGHT_URL unless a flag names a cluster.
func (a *app) givenURL() string {
	if a.server != "" || a.namesCluster() {
		return a.server
	}
	address, _ := a.LookupEnv("PILOTLIGHT_URL")
	return strings.TrimSpace(address)
}

// client returns the API's client: a key's if there is one, and else the operator's.
func (a *app) client(ctx context.Context) (_ *client.Client, err error) {
	switch {
	case a.api != nil:
	case a.hasKey():
		a.api, err = a.keyClient(ctx)
	default:
		a.api, err = a.operatorClient(ctx)
	}
	return a.api, err
}

// operatorClient takes the address and the secrets from one place, so that one installation's never go to another.
func (a *app) operatorClient(ctx context.Context) (*client.Client, error) {
	if a.server != "" {
		return nil, errors.New("--server needs a key; set PILOTLIGHT_KEY, or pass --key")
	}
	if address := a.givenURL(); address != "" {
		if !isBaseURL(address) {
			return nil, errors.New(
				"PILOTLIGHT_URL must be like https://pilotlight.example.com or http://127.0.0.1:8000")
		}
		return client.New(address, http.DefaultTransport, a.secretFromEnvironment), nil
	}
	found, err := a.installation(ctx)
	if err != nil {
		return nil, err
	}
	if a.tunnel == nil {
		a.tunnel = found.Tunnel()
	}
	address := fmt.Sprintf("http://pilotlight.%s:%d", found.Namespace, installation.GatewayPort)
	return client.New(address, &http.Transport{DialContext: a.tunnel.DialContext}, found.Secret), nil
}

func isBaseURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil && !strings.ContainsAny(text, "?#")
}

func (a *app) secretFromEnvironment(_ context.Context, name string) (string, error) {
	if secret, _ := a.LookupEnv(name); strings.TrimSpace(secret) != "" {
		return secret, nil
	}
	return "", fmt.Errorf("PILOTLIGHT_URL is set, but %s is not; set PILOTLIGHT_KEY to a workspace's key, or as the "+
		"operator set that secret, or unset PILOTLIGHT_URL to go through the kubeconfig", name)
}
