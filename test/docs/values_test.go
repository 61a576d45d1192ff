package docs

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/agentarea/pilotlight/test/reference"
)

func TestTheReferenceListsEveryChartValue(t *testing.T) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(read(t, "charts/pilotlight/values.yaml")), &document); err != nil {
		t.Fatal(err)
	}
	page := ""
	for pair := range slices.Chunk(document.Content[0].Content, 2) {
		key, value := pair[0], pair[1]
		page += "\n## " + key.Value + "\n"
		if key.HeadComment != "" {
			page += "\n" + comment(key) + "\n"
		}
		if isBlock(value) {
			page += reference.Header("Value", "Default", "Meaning") + valueRows(t, key.Value, value)
		} else {
			page += "\nThe default is " + defaultValue(t, value) + ".\n"
		}
	}
	reference.Check(t, checkout+"docs/reference/chart-values.md", page)
}

// valueRows has a row for each value below a block, and for each inner block that has a comment.
func valueRows(t *testing.T, path string, block *yaml.Node) (rows string) {
	for pair := range slices.Chunk(block.Content, 2) {
		key, value := pair[0], pair[1]
		name := path + "." + key.Value
		if !isBlock(value) {
			rows += reference.Row("`"+name+"`", defaultValue(t, value), comment(key))
			continue
		}
		if key.HeadComment != "" {
			rows += reference.Row("`"+name+"`", "", comment(key))
		}
		rows += valueRows(t, name, value)
	}
	return rows
}

func isBlock(value *yaml.Node) bool {
	return value.Kind == yaml.MappingNode && value.Style != yaml.FlowStyle
}

func defaultValue(t *testing.T, value *yaml.Node) string {
	text, err := yaml.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return "`" + strings.TrimSpace(string(text)) + "`"
}

var commentSign = regexp.MustCompile(`(?m)^# ?`)

// comment returns the comment above a key as Markdown, with a link for each page that it names.
func comment(key *yaml.Node) string {
	text := reference.Escape(commentSign.ReplaceAllString(key.HeadComment, ""))
	return namedPage.ReplaceAllString(text, "$1[$2](../../$2)")
}
