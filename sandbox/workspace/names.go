package workspace

import (
	"mime"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agentarea/pilotlight/activation/protocol"
)

var idSyntax = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)

// CheckTask returns ErrInvalid unless both ids are safe as parts of a key.
func CheckTask(task Task) error {
	if err := checkID("workspace_id", task.WorkspaceID); err != nil {
		return err
	}
	return checkID("task_id", task.TaskID)
}

func checkID(field, id string) error {
	if !idSyntax.MatchString(id) {
		return invalid("%s must be 1 to 128 letters, digits, dots, dashes or underscores, "+
			"and start with a letter or a digit", field)
	}
	return nil
}

// publishable reports whether a file can be an entry of its own in the Python API's manifest.
// That refuses a whole manifest for one backslash or control character.
func publishable(name string) bool {
	return name != extrasPath && CheckPath(name) == nil && !strings.ContainsFunc(name, unicode.IsControl)
}

// CheckPath returns ErrInvalid unless a request may name that path.
func CheckPath(name string) error {
	if err := protocol.Path(name).Check(); err != nil {
		return marked{err, ErrInvalid}
	}
	if !utf8.ValidString(name) || strings.Contains(name, `\`) {
		return invalid("path %.200q must be UTF-8, without a backslash", name)
	}
	return nil
}

// ContentType guesses a file's media type from its name.
func ContentType(name string) string {
	if mediaType, _, _ := strings.Cut(mime.TypeByExtension(path.Ext(name)), ";"); mediaType != "" {
		return mediaType
	}
	return "application/octet-stream"
}

// CleanPath reads a path as people write it: with ./ or /workspace/ before it, or a slash after it.
// The top is "". Unlike CheckPath, it takes every name that a pod can store.
func CleanPath(text string) (protocol.Path, error) {
	if inside, ok := belowWorkspaceDir(text); ok {
		text = inside
	}
	if strings.HasPrefix(text, "/") && text != "/" {
		return "", invalid("path %.200q must be relative to the workspace", text)
	}
	return joinPath("", text)
}

// belowWorkspaceDir makes a path relative if it lies in the folder where a pod has the files.
func belowWorkspaceDir(path string) (string, bool) {
	rest, ok := strings.CutPrefix(path+"/", protocol.WorkspaceDir+"/")
	return rest, ok
}

// joinPath drops the parts of relative that are empty or ".", and refuses "..".
func joinPath(folder protocol.Path, relative string) (protocol.Path, error) {
	parts := strings.Split(string(folder)+"/"+relative, "/")
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" || part == "." })
	path := protocol.Path(strings.Join(parts, "/"))
	if path == "" {
		return "", nil
	}
	return path, fileRefusal(path.Check())
}
