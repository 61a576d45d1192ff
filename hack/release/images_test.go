package release

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/agentarea/pilotlight/internal/repositories"
)

func TestTheListOfRepositoriesIsThatOfAReleaseAndOfTheDocs(t *testing.T) {
	built := slices.AppendSeq(slices.Collect(maps.Keys(Programs{}.images(Bases{}))), maps.Keys(stores))
	if slices.Sort(built); !slices.Equal(built, repositories.Images) {
		t.Errorf("a release has the images %q, but repositories.Images has %q", built, repositories.Images)
	}
	page, err := os.ReadFile("../../docs/reference/registries.md")
	if err != nil {
		t.Fatal(err)
	}
	_, loop, _ := strings.Cut(string(page), "for repository in")
	loop, _, _ = strings.Cut(strings.ReplaceAll(loop, `\`, ""), ";")
	if got, want := strings.Fields(loop), repositories.All("registry.example.com"); !slices.Equal(got, want) {
		t.Errorf("docs/reference/registries.md creates %q, want %q", got, want)
	}
}
