package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/clientconfig"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/mcpconfig"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/serverjson"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/spec"
)

// What an import can do with an entry, besides creating it.
const (
	importValid     = "valid" // and not sent yet
	importDisabled  = "disabled"
	importRefused   = "refused"
	importUpdated   = "updated"
	importUnchanged = "unchanged"
	importFailed    = "failed" // to start, in the place of an earlier version
)

// imported is what became of one entry. It holds no variable, header, argument or URL.
type imported struct {
	Name   string         `json:"name"`
	Type   spec.Type      `json:"type,omitempty"`
	Result string         `json:"result"`
	ID     string         `json:"id,omitempty"`
	Phase  instance.Phase `json:"phase,omitempty"`
	Error  string         `json:"error,omitempty"`
	Notes  []string       `json:"notes,omitempty"`

	Stdio  bool   `json:"stdio,omitempty"`
	Volume string `json:"volume,omitempty"`
	// Via and Missing are a server.json's: the way that was chosen, and the inputs that it lacks.
	Via     string             `json:"via,omitempty"`
	Missing []serverjson.Input `json:"missing,omitempty"`

	definition client.Definition
	instance   client.Instance
}

func newImport(d client.Definition, notes []string) *imported {
	return &imported{
		Name: d.Name, Type: d.Type, Result: importValid, Notes: notes, Stdio: d.Stdio, Volume: d.Volume.Path,
		definition: d,
	}
}

func (e *imported) refuse(cause error) { e.Result, e.Error = importRefused, cause.Error() }

func (a *app) instanceImport() *cobra.Command {
	var (
		start  startFlags
		from   serverFlags
		dryRun bool
	)
	cmd := &cobra.Command{
		Use: "import FILE|SERVER", Args: takes(1, 1),
		Short: "Create instances from a desktop client's file, a server.json or a registry",
		Long: `Create an instance for each server in a desktop client's mcpServers file or VS Code's mcp.json,
or for the one that a server.json describes. FILE may be - for standard input. SERVER is a name that
` + "`instance search`" + ` finds, with an optional @VERSION.
Importing again replaces what has changed, says what that drops, and deletes no instance.`,
		Example: `  pilotlight instance import ~/.cursor/mcp.json --workspace acme
  pilotlight instance import io.github.acme/weather --input API_KEY --dry-run`,
		RunE: func(cmd *cobra.Command, args []string) error {
			from.neverAsk = dryRun
			entries, err := a.readImport(cmd.Context(), args[0], from, start)
			if err != nil {
				return err
			}
			var unstarted error
			if !dryRun {
				api, existing, err := a.homeInstances(cmd.Context())
				if err != nil {
					return err
				}
				unstarted = a.await(cmd.Context(), api, a.send(cmd.Context(), api, entries, existing), start)
			}
			return errors.Join(a.reportImport(entries), unstarted)
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only check the file, which needs no cluster")
	from.addTo(cmd)
	start.addTo(cmd)
	return cmd
}

func (a *app) readImport(ctx context.Context, source string, from serverFlags, start startFlags) ([]*imported, error) {
	file, server, err := a.readSource(ctx, source, from)
	switch {
	case err != nil:
		return nil, err
	case server != nil:
		return []*imported{a.importServer(ctx, server, from, start)}, nil
	case from.given():
		return nil, errors.New(
			"--via, --input and --registry are for a server.json, and this is a desktop client's file")
	}
	servers, err := mcpconfig.Parse(file, a.LookupEnv)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", sourceName(source), err)
	}
	entries := []*imported{}
	for _, server := range servers {
		e := newImport(a.define(server.Name, server.Spec, start), server.Notes)
		switch err := e.definition.Check(); {
		case server.Disabled:
			e.Result = importDisabled
		case server.Problem != nil:
			e.refuse(server.Problem)
		case err != nil:
			e.refuse(fmt.Errorf("line %d: %w", server.Line, err))
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func (a *app) importServer(ctx context.Context, s *serverjson.Server, from serverFlags, start startFlags) *imported {
	plan, err := a.plan(ctx, s, from, nil)
	e := newImport(a.define(s.ShortName(), plan.Spec, start), plan.Notes)
	e.Via, e.Missing = plan.Via, plan.Missing
	if err = cmp.Or(err, e.definition.Check()); err != nil {
		e.refuse(err)
	}
	return e
}

// send applies the valid entries, and returns their instances.
func (a *app) send(
	ctx context.Context, api *client.Client, entries []*imported, existing []client.Instance,
) (sent []*client.Instance) {
	progress := output.StartProgress(a.Err, "importing")
	defer progress.Stop()
	for _, e := range entries {
		if e.Result != importValid {
			continue
		}
		e.definition.WorkspaceID = a.homeWorkspace()
		// Where the output of `instance config` has been pasted back, an import would put a loop in the server's place.
		address := cmp.Or(e.definition.URL, clientconfig.RelayedURL(e.definition.Command))
		if path, _, _ := strings.Cut(address, "?"); strings.HasSuffix(path, client.WorkspacePath(e.definition.WorkspaceID)) {
			e.Result, e.Notes = importUnchanged, []string{"its url is this workspace's own endpoint"}
			continue
		}
		target, found, err := a.instanceAt(ctx, address)
		if err != nil {
			e.refuse(err)
			continue
		}
		if found {
			e.Result, e.instance = importUnchanged, target
			e.Notes = []string{"its url leads to an instance that is here already"}
			continue
		}
		progress.Set("importing " + e.Name)
		outcome, err := a.apply(ctx, api, e.definition, existing)
		if err != nil {
			e.refuse(err)
			continue
		}
		e.Result, e.instance = outcome.Result, outcome.Instance
		e.Notes = append(e.Notes, outcome.Notes...)
		sent = append(sent, &e.instance)
	}
	return sent
}

// instancePath finds the id or the slug in what may be an instance's address.
var instancePath = regexp.MustCompile(`.*/mcp/([\w.-]+)(?:/t/|/mcp$|$)`)

// instanceAt returns the instance that an address leads to, if any, within --workspace.
func (a *app) instanceAt(ctx context.Context, address string) (i client.Instance, found bool, err error) {
	match := instancePath.FindStringSubmatch(address)
	if match == nil {
		return i, false, nil
	}
	_, candidates, err := a.list(ctx, client.Filter{Name: match[1]})
	at := slices.IndexFunc(candidates, func(i client.Instance) bool { return leadsTo(address, i) })
	if at < 0 {
		return i, false, err
	}
	return candidates[at], true, nil
}

// leadsTo goes by the path alone, since a gateway has many addresses.
func leadsTo(address string, i client.Instance) bool {
	return strings.Contains(address, "/mcp/"+i.ID+"/t/") ||
		strings.HasSuffix(address, "/mcp/"+i.ID+"/mcp") || strings.HasSuffix(address, "/mcp/"+i.Slug)
}

func (a *app) reportImport(entries []*imported) error {
	var refusals []error
	for _, e := range entries {
		e.ID, e.Phase = e.instance.ID, e.instance.Phase
		if e.Result == importRefused {
			refusals = append(refusals, fmt.Errorf("%s: %s", e.Name, e.Error))
		} else {
			e.Error = e.instance.Error
		}
		if e.Result == importUpdated && e.Error != "" {
			e.Result = importFailed
		}
		for _, note := range e.Notes {
			a.say("note: %s: %s", e.Name, note)
		}
	}
	return errors.Join(append(refusals, a.print(entries, func(t *output.Table) {
		t.Row("NAME", "TYPE", "RESULT", "PHASE", "ID")
		for _, e := range entries {
			t.Row(e.Name, e.Type, e.Result, e.Phase, e.ID)
		}
	}))...)
}
