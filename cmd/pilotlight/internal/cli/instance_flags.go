package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
)

// specFlags are those that create and update share.
type specFlags struct {
	spec                  client.Spec
	env, headers, secrets []string
	volume                string
	allowTools, denyTools patterns
}

func (f *specFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.spec.Image, "image", "", "an image that serves Streamable HTTP at /mcp, or stdio with --stdio")
	flags.BoolVar(&f.spec.Stdio, "stdio", false, "the image speaks MCP on its standard input and output")
	flags.IntVar(&f.spec.Port, "port", 0, "the port that the image listens on; 8000 for a new instance")
	flags.StringVar(&f.spec.URL, "url", "", "a remote server")
	flags.StringArrayVarP(&f.env, "env", "e", nil, "NAME=value, or NAME to pass on your own variable")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, `"Name: value", for a remote server`)
	flags.StringArrayVar(&f.secrets, "secret", nil,
		"NAME=SECRET, or NAME if they are alike: a variable, or a remote's header, from a secret of the workspace")
	flags.StringVar(&f.spec.Limits.Memory, "memory", "", "the memory limit, such as 512Mi")
	flags.StringVar(&f.spec.Limits.CPU, "cpu", "", "the CPU limit, such as 0.5")
	flags.Var(singleValue{&f.volume}, "volume", "PATH[:SIZE], a folder whose files are kept, such as /data:1Gi")
	flags.Var(&f.allowTools, "allow-tools", "offer only these tools, to any caller: names or patterns like 'get_*'")
	flags.Var(&f.denyTools, "deny-tools", "hide these tools from every caller, even if they are allowed")
}

// readSpec returns what the flags and the command say. It has no type yet.
func (a *app) readSpec(f specFlags, command []string) (s client.Spec, err error) {
	s = f.spec
	s.Command = command
	s.AllowTools, s.DenyTools = f.allowTools.words(nil), f.denyTools.words(nil)
	if s.Env, err = a.variables(f.env); err != nil {
		return s, err
	}
	if s.Headers, err = headersOf(f.headers); err != nil {
		return s, err
	}
	if s.Secrets, err = secretsOf(f.secrets); err != nil {
		return s, err
	}
	for name := range s.Secrets {
		_, isVariable := s.Env[name]
		if _, isHeader := s.Headers[name]; isVariable || isHeader {
			return s, fmt.Errorf("%s has both a value and a --secret; keep one", name)
		}
	}
	s.Volume, err = volumeOf(f.volume)
	return s, err
}

func (a *app) variables(flags []string) (map[string]string, error) {
	variables := map[string]string{}
	for n, flag := range flags {
		name, value, set := strings.Cut(flag, "=")
		if !set {
			if value, set = a.LookupEnv(name); !set {
				// What was typed may be a secret that lacks its name.
				return nil, fmt.Errorf(
					"--env number %d is neither NAME=value nor the name of a variable that you have exported", n+1)
			}
		}
		variables[name] = value
	}
	return variables, nil
}

func headersOf(flags []string) (map[string]string, error) {
	headers := map[string]string{}
	for n, flag := range flags {
		at := strings.IndexAny(flag, ":=")
		if at < 0 {
			return nil, fmt.Errorf(`--header number %d must be like "Name: value"`, n+1)
		}
		headers[flag[:at]] = flag[at+1:]
	}
	return headers, nil
}

func secretsOf(flags []string) (map[string]string, error) {
	secrets := map[string]string{}
	for n, flag := range flags {
		name, secret, named := strings.Cut(flag, "=")
		if !named {
			secret = name
		}
		if name, secret = strings.TrimSpace(name), strings.TrimSpace(secret); name == "" || secret == "" {
			return nil, fmt.Errorf("--secret number %d must be like NAME=SECRET, with the name of a secret", n+1)
		}
		secrets[name] = secret
	}
	return secrets, nil
}

func volumeOf(flag string) (client.Volume, error) {
	path, size, _ := strings.Cut(strings.TrimSpace(flag), ":")
	switch {
	case strings.Contains(size, "/"):
		return client.Volume{}, errors.New("--volume is PATH[:SIZE], such as /data:1Gi; " +
			"unlike Docker's it takes no name, and no folder of this machine")
	case flag != "" && path == "" && size == "":
		return client.Volume{}, errors.New("--volume needs a path, such as /data")
	}
	return client.Volume{Path: path, Size: size}, nil
}
