package access

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxWorkspaceIDLength is in characters, as in an instance's definition.
const maxWorkspaceIDLength = 255

// IsPlainText reports whether text is UTF-8 that is not empty and has no control character. That is all that is
// asked of a workspace's id by a request that only looks for it, or deletes it.
func IsPlainText(text string) bool {
	return text != "" && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

// ValidateWorkspaceID checks the id of a workspace that is to be given a key, a secret or a grant.
// Its error completes a sentence that starts with the field's name.
func ValidateWorkspaceID(id string) error {
	if !IsPlainText(id) || utf8.RuneCountInString(id) > maxWorkspaceIDLength {
		return fmt.Errorf("must be plain text of at most %d characters", maxWorkspaceIDLength)
	}
	return nil
}
