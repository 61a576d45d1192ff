package tools

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentarea/pilotlight/hack/command"
)

const debianKeyring = "/usr/share/keyrings/debian-archive-keyring.gpg"

// stableSources name one release of Debian, so that an image does not depend on which the host runs.
const stableSources = "deb [signed-by=" + debianKeyring + "] http://deb.debian.org/debian trixie main\n" +
	"deb [signed-by=" + debianKeyring + "] http://deb.debian.org/debian-security trixie-security main\n"

// unpackStable unpacks packages of that release, and all that they need, into dir.
func unpackStable(ctx context.Context, run command.Runner, dir, arch string, packages []string) error {
	return unpackDebs(ctx, run, dir, func(run command.Runner) error { return downloadStable(ctx, run, arch, packages) })
}

// downloadStable fetches packages, and all that they need, into run.Dir.
// apt keeps its state there too, so the host's stays as it is.
func downloadStable(ctx context.Context, run command.Runner, arch string, packages []string) error {
	if _, err := os.Stat(debianKeyring); err != nil {
		return fmt.Errorf("%w; install the package debian-archive-keyring", err)
	}
	if err := os.MkdirAll(filepath.Join(run.Dir, "lists/partial"), 0o755); err != nil {
		return err
	}
	sources := filepath.Join(run.Dir, "sources.list")
	if err := os.WriteFile(sources, []byte(stableSources), 0o644); err != nil {
		return err
	}
	var options []string
	for _, option := range []string{
		"APT::Architecture=" + arch, "APT::Architectures=" + arch, "APT::Update::Error-Mode=any",
		"Debug::NoLocking=true", "Dir::State::status=/dev/null", "Dir::State::lists=" + filepath.Join(run.Dir, "lists"),
		"Dir::Etc::sourcelist=" + sources, "Dir::Etc::sourceparts=-",
		"Dir::Cache=" + run.Dir, "Dir::Cache::archives=" + run.Dir,
	} {
		options = append(options, "-o", option)
	}
	if err := run.Run(ctx, "apt-get", append(options, "update")...); err != nil {
		return err
	}
	install := []string{"install", "--download-only", "--yes", "--no-install-recommends"}
	return run.Run(ctx, "apt-get", slices.Concat(options, install, packages)...)
}
