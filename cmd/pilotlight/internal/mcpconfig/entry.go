package mcpconfig

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/jsonfile"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/portability"
	"github.com/agentarea/pilotlight/knative/spec"
)

// reader fills in one Server.
type reader struct {
	Server
	lookupEnv func(string) (string, bool)
}

func (r *reader) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(r.Notes, note) {
		r.Notes = append(r.Notes, note)
	}
}

// clientKeys are the client's own business: they change nothing about the server.
var clientKeys = []string{
	"autoApprove", "alwaysAllow", "timeout", "trust", "name", "description", "gallery", "version", "source",
}

func isNamed(n jsonfile.Node, names []string) bool {
	own := strings.TrimSpace(n.Name)
	return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, own) })
}

func (r *reader) read(entry jsonfile.Node) error {
	unread, err := entry.Members()
	if err = cmp.Or(err, jsonfile.Distinct(unread)); err != nil {
		return err
	}
	get := func(names ...string) jsonfile.Node {
		at := slices.IndexFunc(unread, func(n jsonfile.Node) bool { return !n.Absent() && isNamed(n, names) })
		if at < 0 {
			return jsonfile.Node{}
		}
		member := unread[at]
		unread = slices.Delete(unread, at, at+1)
		return member
	}
	disabled, badDisabled := get("disabled").Flag(false)
	enabled, badEnabled := get("enabled").Flag(true)
	if err := cmp.Or(badDisabled, badEnabled); err != nil {
		return err
	}
	r.Disabled = disabled || !enabled
	if r.Disabled {
		return nil
	}

	kind, command, address := get("type", "transport"), get("command"), get("url", "serverUrl", "httpUrl")
	remote, err := isRemote(entry, kind, command, address)
	envFile := get("envFile")
	switch {
	case err != nil:
	case remote:
		err = r.readRemote(kind, address, get("headers"))
	case !envFile.Absent():
		err = envFile.Errorf("is not read; copy its variables to env, or write ${env:NAME} there")
	default:
		err = r.readCommand(command, get("args"), get("env", "environment"))
	}
	if err != nil {
		return err
	}
	if unread, err = r.readToolLists(unread); err != nil {
		return err
	}
	r.noteUnread(unread)
	r.Notes = append(r.Notes, portability.Notes(r.Spec)...)
	return nil
}

// noteUnread names the keys that the instance goes without.
func (r *reader) noteUnread(members []jsonfile.Node) {
	var others []string
	for _, member := range members {
		switch {
		case member.Empty() || isNamed(member, clientKeys):
		case isNamed(member, ambiguousToolKeys):
			r.note("%s is left out, since clients differ on what it means; to offer only those tools, "+
				"call it enabledTools", member.Label())
		case isNamed(member, []string{"cwd"}):
			r.note("cwd is left out, since the server does not run on your machine")
		default:
			others = append(others, member.Label())
		}
	}
	if len(others) > 0 {
		r.note("left out, since this kind of instance has no such setting: %.500s", strings.Join(others, ", "))
	}
}

func isRemote(entry, kind, command, address jsonfile.Node) (bool, error) {
	name, err := kind.Scalar()
	if err != nil {
		return false, err
	}
	switch strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(name)) {
	case "":
		if command.Absent() == address.Absent() {
			return false, entry.Errorf("needs either a command or a url")
		}
		return command.Absent(), nil
	case "stdio", "local":
		if command.Absent() {
			return false, entry.Errorf("needs a command")
		}
		return false, nil
	case "http", "streamablehttp", "sse", "remote":
		if address.Absent() {
			return false, entry.Errorf("needs a url")
		}
		return true, nil
	}
	return false, kind.Errorf("must be stdio, http or sse")
}

func (r *reader) readRemote(kind, address, headers jsonfile.Node) error {
	var problems [2]error
	r.Spec = client.Spec{Type: spec.URL}
	r.Spec.URL, problems[0] = r.text(address)
	r.Spec.Headers, problems[1] = r.bindings(headers)
	if name, _ := kind.Scalar(); strings.EqualFold(name, "sse") && !strings.Contains(r.Spec.URL, "/sse") {
		r.note("the gateway speaks the older SSE transport only at a URL that ends in /sse")
	}
	return cmp.Or(problems[:]...)
}

// text returns a value with its placeholders filled in.
func (r *reader) text(n jsonfile.Node) (string, error) {
	text, err := n.Scalar()
	if err != nil {
		return "", err
	}
	if text, err = r.expand(text, nil); err != nil {
		return "", n.Errorf("%v", err)
	}
	return text, nil
}

func (r *reader) bindings(object jsonfile.Node) (map[string]string, error) {
	members, err := object.Members()
	if err = cmp.Or(err, jsonfile.Distinct(members)); err != nil || len(members) == 0 {
		return nil, err
	}
	values := map[string]string{}
	for _, member := range members {
		if member.Absent() {
			continue
		}
		if values[member.Name], err = r.text(member); err != nil {
			return nil, err
		}
	}
	return values, nil
}
