package access

import (
	"strings"
	"testing"
)

func TestAWorkspacesIDIsPlainTextAndBoundedOnlyWhereItIsStored(t *testing.T) {
	longest := strings.Repeat("é", maxWorkspaceIDLength)
	for id, want := range map[string]struct{ plain, valid bool }{
		"a/b c": {true, true}, longest: {true, true}, longest + "a": {true, false},
		"": {}, "a\x00": {}, "a\nb": {}, "\xff": {},
	} {
		if plain, err := IsPlainText(id), ValidateWorkspaceID(id); plain != want.plain || (err == nil) != want.valid {
			t.Errorf("%.20q is plain: %v, and gives %v; want %+v", id, plain, err, want)
		}
	}
}
