package tools

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentarea/pilotlight/hack/command"
)

// Languages has the runtime image's Node, Python and uv, and runs from RuntimesPrefix. Unlike Runtimes, it has the
// headers that pip and npm need to compile an extension, and no program that would hide one of Userland's.
var Languages = withBytecode(languages("languages", "Install the sandboxes' Node and Python", nodePackage))

// keptInLanguages lists the directories that are trimmed. Only the names with one of the prefixes stay.
var keptInLanguages = []struct {
	dir      string
	prefixes []string
}{
	{"bin", []string{"python", "pydoc", "pip", "uv", "node", "npm", "npx", "corepack"}},
	{"include", []string{"python", "node", "uv"}}, // Node's headers include libuv's
}

// unusedInLanguages includes conda's own linker, which does not look in Debian's directories.
var unusedInLanguages = []string{
	"conda-meta", "man", "sbin", "share/man", "share/doc", "share/info", "lib/*.a", "lib/pkgconfig",
	"*-conda-linux-gnu", "share/python_compiler_compat", "compiler_compat",
}

func languages(name, title string, more ...string) Tool {
	packages := slices.Concat(more, []string{pythonPackage, "pip", "uv"})
	tool := wholeConda(name, title, RuntimesPrefix, packages...)
	tool.inputs = append(tool.inputs, unusedInLanguages...)
	for _, kept := range keptInLanguages {
		tool.inputs = append(tool.inputs, kept.prefixes...)
	}
	return tool.then(func(_ context.Context, _ command.Runner, dir string) error {
		for _, kept := range keptInLanguages {
			if err := keepOnly(filepath.Join(dir, kept.dir), kept.prefixes); err != nil {
				return err
			}
		}
		return removeMatching(dir, unusedInLanguages)
	})
}

// keepOnly removes from dir every name that begins with none of the prefixes.
func keepOnly(dir string, prefixes []string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(entry.Name(), prefix) }) {
			continue
		}
		if err := os.RemoveAll(filepath.Join(dir, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}
