package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/clientconfig"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/installation"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
	"github.com/agentarea/pilotlight/internal/labels"
)

// The values of --auth.
const (
	authToken = "token" // in each instance's URL
	authKey   = "key"
	authLogin = "login"
)

var authWays = []string{authToken, authKey, authLogin}

// configFlags are those of `instance config`.
type configFlags struct {
	base, client, auth       string
	vscode, endpoint, search bool
}

func (a *app) instanceConfig() *cobra.Command {
	var f configFlags
	cmd := &cobra.Command{
		Use: "config [NAME...]", Short: "Print the block that points an MCP client at instances, or at a workspace",
		Long: `Print the block for an MCP client's file: an entry for each instance named, or for all, or with
--endpoint one entry that serves the whole workspace.
With --auth token each URL holds a token for that instance alone, so keep the block private. With
--auth key the block says where the client finds a key, and holds none. With --auth login it logs in.`,
		Example: `  pilotlight instance config memory
  pilotlight instance config --endpoint --client cursor
  pilotlight instance config --endpoint --search --auth login --workspace acme --client vscode`,
		ValidArgsFunction: a.completeInstances,
		RunE: func(cmd *cobra.Command, names []string) error {
			if err := f.settle(names, a.hasKey()); err != nil {
				return usageError(cmd, "%v", err)
			}
			urls, err := a.configURLs(cmd.Context(), names, f)
			if err != nil {
				return err
			}
			target := clientconfig.Client(f.client)
			if f.auth == authKey {
				a.say("note: %s", target.KeyAdvice())
			}
			if a.format == output.Text {
				a.format = output.JSON
			}
			return a.print(target.Block(urls, f.auth == authKey), nil)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.base, "url", "",
		"where the client reaches the gateway; without it, PILOTLIGHT_URL or the chart's external.url or publicURL")
	flags.Var(nonEmptyValue{&f.client}, "client", "claude-code (the default), claude-desktop, cursor or vscode")
	flags.BoolVar(&f.vscode, "vscode", false, "the same as --client vscode")
	flags.Var(nonEmptyValue{&f.auth}, "auth",
		"token, key or login; without it, key if you use one or --endpoint, else token")
	flags.BoolVar(&f.endpoint, "endpoint", false, "print the workspace's one endpoint, in the place of its instances")
	flags.BoolVar(&f.search, "search", false, "that endpoint with just two tools, to search and to call")
	completeFlag(cmd, "client", clientconfig.Clients...)
	completeFlag(cmd, "auth", authWays...)
	return cmd
}

// settle fills in the defaults, and refuses flags that contradict each other.
func (f *configFlags) settle(names []string, hasKey bool) error {
	f.endpoint = f.endpoint || f.search
	defaultClient, defaultAuth := clientconfig.ClaudeCode, authToken
	if f.vscode {
		defaultClient = clientconfig.VSCode
	}
	// A token would outlive the key that read it.
	if hasKey || f.endpoint {
		defaultAuth = authKey
	}
	f.client = cmp.Or(strings.ToLower(f.client), string(defaultClient))
	f.auth = cmp.Or(strings.ToLower(f.auth), defaultAuth)
	switch {
	case f.base != "" && !isBaseURL(f.base):
		return errors.New("--url must be like https://pilotlight.example.com")
	case !slices.Contains(clientconfig.Clients, f.client):
		return errors.New("--client must be claude-code, claude-desktop, cursor or vscode")
	case f.vscode && f.client != string(clientconfig.VSCode):
		return errors.New("pass --vscode or --client, but not both")
	case !slices.Contains(authWays, f.auth):
		return errors.New("--auth must be token, key or login")
	case f.endpoint && f.auth == authToken:
		return errors.New("a workspace's endpoint has no token; use --auth key or --auth login")
	case f.endpoint && len(names) > 0:
		return errors.New("a workspace's endpoint serves all that the caller may use, so it takes no NAME")
	}
	return nil
}

// configURLs returns the block's addresses, by the names of their entries.
func (a *app) configURLs(ctx context.Context, names []string, f configFlags) (map[string]string, error) {
	if f.endpoint {
		return a.endpointURL(ctx, f)
	}
	api, instances, err := a.instances(ctx, names)
	if err != nil {
		return nil, err
	}
	base, urls := a.publicURL(f.base), map[string]string{}
	for name, i := range byUniqueName(instances) {
		path := client.InstancePath(i.ID)
		if f.auth == authToken {
			if path, err = api.TokenPath(ctx, i.ID); err != nil {
				return nil, fmt.Errorf("%s: %w", i.Name, err)
			}
		}
		urls[name] = base + path
	}
	return urls, nil
}

// endpointURL needs no credential if it is told the address, so it also serves someone who only has a login.
func (a *app) endpointURL(ctx context.Context, f configFlags) (map[string]string, error) {
	if a.hasKey() || !isBaseURL(cmp.Or(f.base, a.givenURL())) {
		if _, err := a.client(ctx); err != nil {
			return nil, err
		}
	}
	workspace := a.homeWorkspace()
	address := a.publicURL(f.base) + client.WorkspacePath(workspace)
	if f.search {
		address += "?tools=search"
	}
	// Clients put this name before each tool's, within a limit for the two together.
	const maxNameLength = 16
	return map[string]string{labels.Name(workspace, "pilotlight", maxNameLength): address}, nil
}

// publicURL returns where clients reach the gateway. Unless an address is given, client must have found the release.
func (a *app) publicURL(given string) string {
	base := cmp.Or(given, a.givenURL())
	if base == "" {
		base = cmp.Or(a.found.Setting("GATEWAY_EXTERNAL_URL"), a.found.Setting("GATEWAY_PUBLIC_URL"))
	}
	if base == "" {
		base = fmt.Sprint("http://127.0.0.1:", installation.GatewayPort)
		a.say("note: the chart has no publicURL, so these addresses work while you run: "+
			"kubectl port-forward --namespace %s service/pilotlight %d", a.found.Namespace, installation.GatewayPort)
	}
	return strings.TrimRight(base, "/")
}

// byUniqueName keys an instance by its name, or by its id if the name could mean another.
func byUniqueName(instances []client.Instance) map[string]client.Instance {
	keyed := map[string]client.Instance{}
	for _, i := range instances {
		if found, err := resolve(instances, i.Name); err == nil && found.ID == i.ID {
			keyed[i.Name] = i
		} else {
			keyed[i.ID] = i
		}
	}
	return keyed
}
