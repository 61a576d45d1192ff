package tools

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentarea/pilotlight/hack/command"
)

// userlandPackages are what a task's commands find, beside Node and Python.
var userlandPackages = strings.Fields(`
	base-files bash dash coreutils debianutils libc-bin util-linux hostname netbase tzdata media-types
	grep sed gawk findutils diffutils patch ripgrep fd-find perl jq sqlite3
	tar gzip bzip2 xz-utils zstd zip unzip
	procps psmisc lsof time
	make gcc g++ libc6-dev pkgconf
	git openssh-client openssl curl wget rsync netcat-openbsd iproute2
	bc bsdextrautils dos2unix file gettext-base less nano ncurses-base ncurses-bin tree xxd
`)

// alternatives are the links in /usr/bin that the packages' install scripts would make. Those scripts are not
// run, since that takes root and a machine of the image's architecture.
var alternatives = []struct{ name, target string }{
	{"awk", "gawk"},
	{"nawk", "gawk"},
	{"cc", "gcc"},
	{"c++", "g++"},
	{"c89", "c89-gcc"},
	{"c99", "c99-gcc"},
	{"which", "which.debianutils"},
	{"nc", "nc.openbsd"},
	{"netcat", "nc.openbsd"},
	{"pager", "less"},
	{"editor", "nano"},
	{"fd", "fdfind"}, // its name everywhere but on Debian
}

// unusedInUserland is what no task can use or would miss. Each megabyte is unpacked by every pod in chroot mode.
var unusedInUserland = []string{
	"usr/share/man", "usr/share/info", "usr/share/locale", "usr/share/lintian", "usr/share/bash-completion",
	"usr/share/zsh", "usr/share/gitweb", "usr/lib/systemd",
	// Debuggers of the compiler itself, and a profiler that needs more than a pod may do.
	"usr/bin/*lto-dump*", "usr/bin/*gprofng*", "usr/bin/*gp-*", "usr/lib/*/gprofng", "usr/lib/*/libgprofng*",
	// The sanitizers' shared libraries stay, which is how gcc links them.
	"usr/lib/gcc/*/*/lib*san.a",
}

// Userland is the Debian root file system of the runtime image, for amd64 or arm64.
func Userland(arch string) Tool {
	packages := userlandPackages
	if arch == "arm64" {
		packages = slices.Concat(packages, arm64Node)
	}
	fill := func(ctx context.Context, run command.Runner, dir string) error {
		if err := unpackStable(ctx, run, dir, arch, packages); err != nil {
			return err
		}
		if err := removeMatching(dir, unusedInUserland); err != nil {
			return err
		}
		// Of the documentation, only the licences stay.
		docs := filepath.Join(dir, "usr/share/doc")
		if err := run.Run(ctx, "find", docs, "-type", "f", "-not", "-name", "copyright", "-delete"); err != nil {
			return err
		}
		return linkAlternatives(filepath.Join(dir, "usr/bin"))
	}
	inputs := slices.Concat([]string{stableSources}, packages, unusedInUserland)
	for _, link := range alternatives {
		inputs = append(inputs, link.name, link.target)
	}
	return Tool{name: "userland-" + arch, title: "Unpack Debian for " + arch, inputs: inputs, fill: fill}
}

func linkAlternatives(bin string) error {
	for _, link := range alternatives {
		if _, err := os.Lstat(filepath.Join(bin, link.target)); err != nil {
			return err
		}
		if err := os.Symlink(link.target, filepath.Join(bin, link.name)); err != nil {
			return err
		}
	}
	return nil
}
