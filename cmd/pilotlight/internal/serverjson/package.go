package serverjson

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/knative/spec"
)

// runner is a program that installs a package and starts it.
type runner struct {
	program string
	// always are the switches that it needs where nobody can answer a question.
	always []string
	// fromOptions name the package, when the command's name is another.
	fromOptions []string
	// registryOption names another registry than the public one, which has publicHosts.
	registryOption, registryPath string
	publicHosts                  []string
}

var (
	npx = runner{
		program: "npx", always: []string{"-y"}, fromOptions: []string{"-p", "--package"},
		registryOption: "--registry", publicHosts: []string{"registry.npmjs.org", "npmjs.com", "npmjs.org"},
	}
	uvx = runner{
		program: "uvx", fromOptions: []string{"--from"},
		registryOption: "--default-index", registryPath: "/simple", publicHosts: []string{"pypi.org"},
	}

	// packageName finds the name, and then Python's extras, in a word that may go on with a version.
	packageName = regexp.MustCompile(`^((?:@\w[\w.-]*/)?\w[\w.-]*)(\[[\w.,-]*\])?`)
	versionName = regexp.MustCompile(`^\w[\w.+!-]*$`)
)

// versionInput stands in for a version that a release was meant to write into the file.
const versionInput = "VERSION"

// version returns the version to run. It is empty if there is none, or if its input is missing.
func (f *filler) version(written string) string {
	if written == "0.0.0" || written == "v0.0.0" || strings.ContainsAny(written, "{<") {
		in := field{required: true, description: "The version to run, or latest. The file has only a placeholder"}
		given := f.take(versionInput, in)
		if given == nil {
			return ""
		}
		written = strings.TrimSpace(given[0])
	}
	if written != "" && !versionName.MatchString(written) {
		f.fail("its version must be an exact one, such as 1.2.3, or latest")
	}
	return written
}

func (w way) packageSpec(f *filler, r runner) (client.Spec, error) {
	switch {
	case w.transport != stdio:
		return client.Spec{}, errors.New("it serves HTTP, which only an image can do here")
	case packageName.FindString(w.identifier) != w.identifier:
		return client.Spec{}, errors.New("its identifier is not a package's name")
	case w.runtimeHint != "" && w.runtimeHint != r.program && len(w.runtimeArguments) > 0:
		return client.Spec{}, fmt.Errorf("it has arguments for %.40q, but is run with %s here",
			w.runtimeHint, r.program)
	}
	version := f.version(w.version)
	isYes := func(option string) bool { return option == "-y" || option == "--yes" }
	options := slices.DeleteFunc(f.runtimeArguments(w.runtimeArguments, isYes), func(word string) bool {
		return isYes(word) || word == r.program
	})
	registry, err := r.registry(w.registryURL)
	if err != nil {
		return client.Spec{}, err
	}
	if registry != nil {
		f.note("its package comes from a registry that its author names, not from the public one")
	}
	command := slices.Concat([]string{r.program}, r.always, registry,
		r.withPackage(options, w.identifier, version), f.packageArguments(w.packageArguments))
	return client.Spec{Type: spec.Command, Command: command, Env: f.bindings(w.env)}, nil
}

// registry returns no option for the public registry, so that the installation's mirror is used.
func (r runner) registry(address string) ([]string, error) {
	if address == "" {
		return nil, nil
	}
	u, err := url.Parse(strings.TrimRight(address, "/"))
	switch {
	case err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "":
		return nil, errors.New("its registryBaseUrl is not an http or https URL")
	case slices.Contains(r.publicHosts, strings.TrimPrefix(strings.ToLower(u.Host), "www.")):
		return nil, nil
	case u.Path == "":
		u.Path = r.registryPath
	}
	return []string{r.registryOption, u.String()}, nil
}

// withPackage adds the package to the runner's options. Many authors have named it among them already.
func (r runner) withPackage(options []string, identifier, version string) []string {
	if version != "" {
		version = "@" + version
	}
	name := packageName.FindStringSubmatch(identifier)[1]
	named := slices.IndexFunc(options, func(word string) bool {
		match := packageName.FindStringSubmatch(word)
		return match != nil && match[1] == name && !strings.HasPrefix(word[len(match[0]):], "/")
	})
	from := slices.IndexFunc(options, func(word string) bool { return slices.Contains(r.fromOptions, word) })
	if named >= 0 && version != "" && (from < 0 || named == from+1) {
		options[named] = packageName.FindString(options[named]) + version
	}
	switch {
	case from >= 0 && from == len(options)-2:
		return append(options, name[strings.LastIndex(name, "/")+1:]) // the command
	case from < 0 && named < 0:
		return append(options, identifier+version)
	}
	return options
}
