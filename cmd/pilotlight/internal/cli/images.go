package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/agentarea/pilotlight/internal/imagearchive"
)

const maxPasswordBytes = 64 << 10

func (a *app) imagesCommand() *cobra.Command {
	var (
		registry imagearchive.Registry
		username string
	)
	push := &cobra.Command{
		Use:   "push ARCHIVE REGISTRY",
		Short: "Push a release's images to your registry, and print the chart's values for them",
		Long: `Push each image of a release's archive to REGISTRY/pilotlight/<name>, and print the chart's values
for them. It needs no container engine, and uses the credentials of "docker login" if there are any.

On Docker Hub, REGISTRY is docker.io/ACCOUNT, and the images are named pilotlight-<name>.
On Amazon ECR the repositories must exist; if one does not, the error lists them all.`,
		Example: `  pilotlight images push pilotlight-images-0.1.0.tar registry.example.com/team > images.yaml
  pilotlight images push pilotlight-images-0.1.0.tar ghcr.io/team --username me < token.txt > images.yaml`,
		Args: takes(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			registry.Address = args[1]
			if err := registry.Check(); err != nil {
				return err
			}
			if username != "" {
				password, err := a.readPassword()
				if err != nil {
					return err
				}
				registry.Login = &authn.Basic{Username: username, Password: password}
			}
			return a.pushImages(cmd.Context(), args[0], registry)
		},
	}
	push.Flags().StringVar(&username, "username", "", "log in as this user, with the password from standard input")
	push.Flags().StringVar(&registry.PullFrom, "pull-from", "",
		"the registry's address as the cluster's nodes know it, if that differs")
	push.Flags().BoolVar(&registry.PlainHTTP, "plain-http", false, "allow a registry without TLS")
	return group("images", "Work with a release's images", push)
}

func (a *app) readPassword() (string, error) {
	var password []byte
	var err error
	if in := terminalOf(a.In); in != nil {
		a.say("Password:")
		password, err = term.ReadPassword(int(in.Fd()))
	} else {
		password, err = io.ReadAll(io.LimitReader(a.In, maxPasswordBytes))
	}
	text := strings.TrimRight(string(password), "\r\n")
	if err == nil && text == "" {
		err = errors.New("--username needs a password on standard input")
	}
	return text, err
}

func (a *app) pushImages(ctx context.Context, file string, registry imagearchive.Registry) error {
	archive, err := os.Open(file)
	if err != nil {
		return err
	}
	defer archive.Close()
	dir, err := os.MkdirTemp("", "pilotlight-images-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	images, err := imagearchive.Unpack(archive, dir)
	if err != nil {
		return fmt.Errorf("cannot unpack %s as a release's pilotlight-images-<version>.tar: %w", file, err)
	}
	values, err := registry.Push(ctx, images, a.Err)
	if err != nil {
		return err
	}
	_, err = io.WriteString(a.Out, values)
	return err
}
