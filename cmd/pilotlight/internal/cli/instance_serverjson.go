package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/jsonfile"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/mcpregistry"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/serverjson"
	"github.com/agentarea/pilotlight/knative/spec"
)

// serverFlags are those with which create and import take a server.json.
type serverFlags struct {
	from, via, registry string
	inputs              []string
	// neverAsk lists missing inputs even on a terminal.
	neverAsk bool
}

func (f *serverFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.via, "via", "", "npm, pypi, oci or remote; without it, a server.json's first way that can run")
	flags.StringArrayVar(&f.inputs, "input", nil, "a server.json's input: NAME=value, or NAME for your own variable")
	addRegistryFlag(cmd, &f.registry)
	completeFlag(cmd, "via", "npm", "pypi", "oci", "remote")
}

func (f *serverFlags) addFromTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.from, "from", "", "a server.json, or a name that \"instance search\" finds")
}

func (f *serverFlags) given() bool {
	return f.from != "" || f.via != "" || f.registry != "" || len(f.inputs) > 0
}

// chosen reports whether create runs a server.json: that of --from, or one that stands in the place of NAME.
func (f *serverFlags) chosen(name string, s client.Spec) bool {
	runsNothing := s.Image == "" && s.URL == "" && len(s.Command) == 0
	return f.given() || runsNothing && looksLikeSource(name)
}

func looksLikeSource(text string) bool {
	return text == "-" || hasJSONSuffix(text) || mcpregistry.IsName(text)
}

func hasJSONSuffix(path string) bool {
	path = strings.ToLower(path)
	return strings.HasSuffix(path, ".json") || strings.HasSuffix(path, ".jsonc")
}

func sourceName(source string) string {
	if source == "-" {
		return "standard input"
	}
	return source
}

// readSource returns the server of a server.json or of a registry, or else the file, which is some other kind.
func (a *app) readSource(ctx context.Context, source string, f serverFlags) (jsonfile.Node, *serverjson.Server, error) {
	input := a.In
	if source != "-" {
		file, err := os.Open(source)
		switch absent := errors.Is(err, fs.ErrNotExist); {
		case absent && mcpregistry.IsName(source) && !hasJSONSuffix(source):
			server, err := a.fetchServer(ctx, source, f.registry)
			return jsonfile.Node{}, server, err
		case absent && !hasJSONSuffix(source):
			return jsonfile.Node{}, nil, fmt.Errorf(
				"%w, and it is not a name like io.github.acme/weather, which `pilotlight instance search` finds", err)
		case err != nil:
			return jsonfile.Node{}, nil, err
		}
		defer file.Close()
		input = file
	}
	var server *serverjson.Server
	root, err := jsonfile.Read(input)
	if err == nil && serverjson.Is(root) {
		server, err = serverjson.Parse(root)
	}
	if err != nil {
		return jsonfile.Node{}, nil, fmt.Errorf("%s: %w", sourceName(source), err)
	}
	return root, server, nil
}

// specFromServer returns the instance's name, and the server's spec with what the other flags have put in own.
func (a *app) specFromServer(
	ctx context.Context, f serverFlags, name string, own client.Spec,
) (string, client.Spec, error) {
	switch {
	case own.Image != "" || own.URL != "" || own.Stdio:
		return "", own, errors.New("a server.json says what runs, so it takes no --image, --url or --stdio")
	case f.from == "" && !looksLikeSource(name):
		return "", own, errors.New("--via, --input and --registry need --from")
	}
	source := cmp.Or(f.from, name)
	_, server, err := a.readSource(ctx, source, f)
	if err != nil {
		return "", own, err
	}
	if server == nil {
		return "", own, fmt.Errorf(`%s has no "packages" or "remotes", so it is no server.json; `+
			"`pilotlight instance import` takes a desktop client's file", sourceName(source))
	}
	if f.from == "" {
		name = server.ShortName()
	}
	var supplied []string
	for _, bindings := range []map[string]string{own.Env, own.Headers, own.Secrets} {
		supplied = slices.AppendSeq(supplied, maps.Keys(bindings))
	}
	plan, err := a.plan(ctx, server, f, supplied)
	for _, note := range plan.Notes {
		a.say("note: %s: %s", name, note)
	}
	if err != nil {
		return "", own, fmt.Errorf("%s: %w", name, err)
	}
	s, err := overlay(plan.Spec, own)
	if err != nil {
		return "", own, fmt.Errorf("%s: via %s, %w", name, plan.Via, err)
	}
	return name, s, nil
}

// overlay lays what the flags say over a server's spec. It refuses a flag that the API would ignore.
func overlay(base, own client.Spec) (client.Spec, error) {
	runsSomething := len(own.Command) > 0 || len(own.Env) > 0 ||
		own.Limits != client.Limits{} || own.Volume != client.Volume{}
	switch {
	case base.Type == spec.URL && runsSomething:
		return own, errors.New("nothing runs here, so it takes no arguments, --env, --volume or limit")
	case base.Type != spec.URL && len(own.Headers) > 0:
		return own, errors.New("it takes no --header, which is for a remote server")
	case own.Port != 0 && (base.Type != spec.Docker || base.Stdio):
		return own, errors.New("it takes no --port, which is for an image that serves HTTP")
	}
	s := own
	s.Type, s.Image, s.URL, s.Stdio = base.Type, base.Image, base.URL, base.Stdio
	s.Command = slices.Concat(base.Command, own.Command)
	s.Env, s.Headers = merged(base.Env, own.Env), merged(base.Headers, own.Headers)
	s.Port = cmp.Or(own.Port, base.Port)
	s.Volume.Path = cmp.Or(own.Volume.Path, base.Volume.Path)
	s.Limits.CPU = cmp.Or(own.Limits.CPU, base.Limits.CPU)
	s.Limits.Memory = cmp.Or(own.Limits.Memory, base.Limits.Memory)
	return s, nil
}

func merged(base, over map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, base)
	maps.Copy(all, over)
	return all
}
