// Package serverjson reads a server.json, in which an MCP server's author lists the ways to run it, and turns
// one of those ways into a spec. The file is a stranger's, so it gets no value but those that the caller gives.
// Fetching the file, asking for inputs and creating the instance are left to the caller.
package serverjson

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/jsonfile"
)

// docs/reference/limits.md states each of these.
const (
	maxBytes = 1 << 20
	// maxItems bounds each list and object.
	maxItems = 256
	// maxPlaceholders in one value bounds how far the file can grow when they are filled in.
	maxPlaceholders = 16
)

// The transports.
const (
	stdio          = "stdio"
	streamableHTTP = "streamable-http"
	sse            = "sse"
)

// remote is the kind of a way that is no package.
const remote = "remote"

// Server is one server.json.
type Server struct {
	// Name is a namespace and a name, such as io.github.acme/weather.
	Name        string
	Version     string
	Description string
	// Status is "active", "deprecated" or "deleted", if a registry has said so.
	Status string

	// ways are in the order of preference.
	ways []way
}

// way is one package or remote.
type way struct {
	// label tells it from the server's other ways: its kind, with a number from the second of that kind.
	label string
	// kind is remote, or a package's registryType.
	kind string
	// problem is what is wrong with this part of the file. The other ways can still be asked for.
	problem error

	identifier, version, registryURL, runtimeHint string
	hasChecksum                                   bool
	runtimeArguments, packageArguments, env       []field

	transport string
	url       field
	headers   []field
}

// field is an argument, a variable, a header or a URL, or a variable within one of those: the schema's "input".
type field struct {
	// name is an option's with its dashes, or a variable's or a header's.
	name       string
	positional bool
	valueHint  string
	// value is the author's, and fallback the default for the user's.
	value, fallback          string
	description, placeholder string
	format                   string
	choices                  []string
	// A field that says nothing is neither required nor optional.
	required, optional bool
	secret, repeated   bool
	variables          map[string]field
}

// Is tells a server.json, or a registry's answer that holds one, from a desktop client's file.
func Is(root jsonfile.Node) bool {
	members, _ := root.Members() // A file's root is an object.
	has := func(keys ...string) bool {
		return slices.ContainsFunc(members, func(m jsonfile.Node) bool { return slices.Contains(keys, fold(m.Name)) })
	}
	return !has("mcpservers", "servers", "mcp") && has("packages", "remotes", "server")
}

// Parse reads the schema's versions up to 2025-12-11, and ignores the keys that say nothing of how to run a server.
func Parse(root jsonfile.Node) (*Server, error) {
	if root.FileSize() > maxBytes {
		return nil, fmt.Errorf("is larger than %d MiB, which is the limit for a server.json", maxBytes>>20)
	}
	var d decoder
	o := d.object(root)
	status := o.object("_meta").object("io.modelcontextprotocol.registry/official").word("status")
	if !o.get("server").Absent() {
		o = o.object("server")
	}
	s := &Server{
		Name:        o.word("name"),
		Version:     cmp.Or(o.word("version"), o.object("versionDetail").word("version")),
		Description: o.word("description"),
		Status:      strings.ToLower(cmp.Or(status, o.word("status"))),
	}
	for _, item := range o.list("packages") {
		s.ways = append(s.ways, parsePackage(item))
	}
	var older []way
	for _, item := range o.list("remotes") {
		if w := parseRemote(item); w.transport == sse {
			older = append(older, w)
		} else {
			s.ways = append(s.ways, w)
		}
	}
	s.ways = append(s.ways, older...)
	s.labelWays()
	switch {
	case d.err != nil:
		return nil, d.err
	case s.Name == "":
		return nil, errors.New(`has no "name"; a server.json has one like "io.github.acme/weather"`)
	}
	return s, nil
}

func (s *Server) labelWays() {
	seen := counter{}
	for i := range s.ways {
		s.ways[i].label = seen.number(cmp.Or(s.ways[i].kind, "package"))
	}
}

// counter tells apart things that have one name.
type counter map[string]int

// number returns name, and then name-2, name-3 and so on.
func (c counter) number(name string) string {
	c[name]++
	if c[name] == 1 {
		return name
	}
	return c.number(fmt.Sprintf("%s-%d", name, c[name]))
}

// ShortName suits an instance: weather for io.github.acme/weather, and acme for com.acme/mcp.
func (s *Server) ShortName() string {
	namespace, name, found := strings.Cut(s.Name, "/")
	if !found || slices.Contains([]string{"", "mcp", "server", "mcp-server"}, strings.ToLower(name)) {
		return namespace[strings.LastIndex(namespace, ".")+1:]
	}
	return name
}

func parsePackage(node jsonfile.Node) way {
	var d decoder
	o := d.object(node)
	w := way{
		kind:             strings.ToLower(o.word("registryType", "registryName")),
		identifier:       o.word("identifier", "name"),
		version:          o.word("version"),
		registryURL:      o.word("registryBaseUrl"),
		runtimeHint:      strings.ToLower(o.word("runtimeHint")),
		hasChecksum:      o.word("fileSha256") != "",
		runtimeArguments: o.arguments("runtimeArguments"),
		packageArguments: o.arguments("packageArguments"),
		env:              o.namedFields("environmentVariables"),
	}
	if w.kind == "docker" {
		w.kind = "oci"
	}
	w.readTransport(o.object("transport"), stdio)
	o.require(w.kind, "registryType")
	o.require(w.identifier, "identifier")
	w.problem = d.err
	return w
}

func parseRemote(node jsonfile.Node) way {
	var d decoder
	w := way{kind: remote}
	o := d.object(node)
	w.readTransport(o, streamableHTTP)
	o.require(w.url.value, "url")
	w.problem = d.err
	return w
}

func (w *way) readTransport(o object, fallback string) {
	w.url = field{name: "url", value: o.word("url"), required: true, variables: o.variables()}
	w.headers = o.namedFields("headers")
	switch fold(o.word("type", "transportType")) {
	case "":
		w.transport = fallback
	case "stdio":
		w.transport = stdio
	case "streamablehttp", "streamable", "http":
		w.transport = streamableHTTP
	case "sse":
		w.transport = sse
	default:
		o.fail(o.get("type", "transportType").Errorf("must be stdio, streamable-http or sse"))
	}
}

func (o object) arguments(key string) []field {
	var fields []field
	for _, item := range o.list(key) {
		entry := o.decoder.object(item)
		f := entry.field()
		f.variables = entry.variables()
		switch fold(entry.word("type")) {
		case "":
			f.positional = !strings.HasPrefix(f.name, "-")
		case "positional":
			f.positional = true
		case "named":
			entry.require(f.name, "name")
		default:
			o.fail(entry.get("type").Errorf("must be named or positional"))
		}
		fields = append(fields, f)
	}
	return fields
}

// namedFields reads a list of environment variables or headers.
func (o object) namedFields(key string) []field {
	var fields []field
	for _, item := range o.list(key) {
		entry := o.decoder.object(item)
		f := entry.field()
		f.variables = entry.variables()
		entry.require(f.name, "name")
		fields = append(fields, f)
	}
	return fields
}

func (o object) variables() map[string]field {
	variables := map[string]field{}
	for _, member := range o.members(o.get("variables")) {
		variables[member.Name] = o.decoder.object(member).field()
	}
	return variables
}

func (o object) field() field {
	f := field{
		name:        o.word("name"),
		valueHint:   o.word("valueHint"),
		value:       o.text(o.get("value")),
		fallback:    o.text(o.get("default")),
		description: o.word("description"),
		placeholder: o.word("placeholder"),
		format:      strings.ToLower(o.word("format")),
		required:    o.flag("isRequired", false),
		optional:    !o.flag("isRequired", true),
		secret:      o.flag("isSecret", false),
		repeated:    o.flag("isRepeated", false),
	}
	for _, choice := range o.list("choices") {
		f.choices = append(f.choices, o.text(choice))
	}
	return f
}
