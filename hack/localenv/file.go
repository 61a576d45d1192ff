package localenv

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

// Write saves variables as a file for a shell to source. bin, one folder or a list, is put first on that shell's PATH.
func Write(path, bin string, vars map[string]string) error {
	var content strings.Builder
	fmt.Fprintf(&content, "export PATH=%s:\"$PATH\"\n", quote(bin))
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		fmt.Fprintf(&content, "export %s=%s\n", name, quote(vars[name]))
	}
	// Others may be reading it.
	if err := os.WriteFile(path+".new", []byte(content.String()), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// read is the inverse of Write.
func read(path string) (map[string]string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	vars := map[string]string{}
	for line := range strings.Lines(string(content)) {
		name, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		value, extends := strings.CutSuffix(value, `:"$PATH"`)
		vars[name] = unquote(value)
		if extends {
			vars[name] += ":" + os.Getenv("PATH")
		}
	}
	return vars, nil
}

// quote leaves plain values bare, so that tools which are not shells can read most of the file.
func quote(value string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.,:/@=?"
	if strings.Trim(value, plain) == "" {
		return value
	}
	return "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
}

func unquote(value string) string {
	if len(value) < 2 || value[0] != '\'' {
		return value
	}
	return strings.ReplaceAll(value[1:len(value)-1], `'\''`, "'")
}
