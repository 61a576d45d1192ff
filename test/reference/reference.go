// Package reference keeps the generated pages of docs/reference equal to the code that they describe.
// Each page has a test that renders it. `go generate ./test/docs` runs those tests with -update.
package reference

import (
	"flag"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the generated pages of docs/reference")

// marker ends a page's introduction, which is edited in the page itself.
const marker = "<!-- `go generate ./test/docs` writes everything below this line. -->\n"

// Check fails the test unless the page has the generated text after its marker. With -update it writes that text.
func Check(t *testing.T, path, generated string) {
	t.Helper()
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	introduction, committed, found := strings.Cut(string(page), marker)
	switch {
	case !found:
		t.Errorf("%s lacks the line %s", path, marker)
	case *update:
		if err := os.WriteFile(path, []byte(introduction+marker+generated), 0o644); err != nil {
			t.Fatal(err)
		}
	case committed != generated:
		t.Errorf("%s is out of date; run go generate ./test/docs", path)
	}
}

// Header starts a table.
func Header(columns ...string) string {
	return "\n" + Row(columns...) + strings.Repeat("|---", len(columns)) + "|\n"
}

// Row returns one line of a table.
func Row(cells ...string) string {
	row := "|"
	for _, cell := range cells {
		oneLine := strings.Join(strings.Fields(cell), " ")
		row += " " + strings.ReplaceAll(oneLine, "|", `\|`) + " |"
	}
	return row + "\n"
}

// Escape keeps Markdown from reading plain text as emphasis or HTML. What is between backquotes stays code.
func Escape(text string) string {
	escaper := strings.NewReplacer("*", `\*`, "<", `\<`)
	parts := strings.Split(text, "`")
	for i := 0; i < len(parts); i += 2 {
		parts[i] = escaper.Replace(parts[i])
	}
	return strings.Join(parts, "`")
}
