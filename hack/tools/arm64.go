package tools

import (
	"context"
	"slices"

	"github.com/agentarea/pilotlight/hack/command"
)

// arm64Node is Debian's Node, since some mirrors of conda-forge lack its arm64 build.
var arm64Node = []string{"nodejs", "npm"}

// ShellARM64 is Shell for arm64, with Node, git and jq as well, whose arm64 builds some mirrors of conda-forge lack.
// Its programs cannot run here, so it takes the directory of Shell, whose busybox lists the applets.
func ShellARM64(shell string) Tool {
	packages := slices.Concat(shellPackages, arm64Node, []string{"git", "jq"})
	fill := func(ctx context.Context, run command.Runner, dir string) error {
		if err := unpackStable(ctx, run, dir, "arm64", packages); err != nil {
			return err
		}
		// git brings Perl for its rarely used scripts.
		perl := []string{"usr/bin/perl*", "usr/share/perl*", "usr/lib/*/perl*", "usr/lib/*/libperl*"}
		if err := removeMatching(dir, slices.Concat(manualsAndLocales, perl)); err != nil {
			return err
		}
		return linkApplets(ctx, run, shell, dir)
	}
	inputs := append([]string{stableSources}, packages...)
	return Tool{name: "shell-arm64", title: "Unpack the arm64 base image", inputs: inputs, fill: fill}
}

// RuntimesARM64 is the rest of Runtimes for arm64. It takes the directory of Runtimes.
func RuntimesARM64(runtimes string) Tool {
	tool := conda("runtimes-arm64", "Install arm64 Python", RuntimesPrefix,
		"--platform=linux-aarch64", "--no-pyc", pythonPackage, "pip", "uv", "curl")
	return withBytecodeBy(runtimes, tool)
}

// LanguagesARM64 is Languages for arm64, where Node is in Userland. It takes the directory of Languages.
func LanguagesARM64(native string) Tool {
	tool := languages("languages-arm64", "Install the sandboxes' arm64 Python", "--platform=linux-aarch64", "--no-pyc")
	return withBytecodeBy(native, tool)
}

// withBytecodeBy compiles the tool's Python library with the Python in native, since its own cannot run here.
func withBytecodeBy(native string, tool Tool) Tool {
	return tool.then(func(ctx context.Context, run command.Runner, dir string) error {
		return compileLibrary(ctx, run, native, dir)
	})
}
