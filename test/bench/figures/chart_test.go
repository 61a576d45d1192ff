package figures

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestTheManualGetsABarForEachTargetAndEveryFigure(t *testing.T) {
	docs := t.TempDir()
	if err := os.Mkdir(filepath.Join(docs, "reference"), 0o755); err != nil {
		t.Fatal(err)
	}
	sheet := Sheet{Rows: map[string]Row{
		"slow":     Compare(Samples{100}, Samples{1}, "ms", 1),
		"<quick>":  Compare(Samples{1}, Samples{10}, "ms", 1),
		"reported": Compare(Samples{1}, Samples{2}, "ms", 0),
	}}
	if err := sheet.Publish(docs, "two cores", 25*time.Minute); err != nil {
		t.Fatal(err)
	}

	type rect struct {
		X     float64 `xml:"x,attr"`
		Width float64 `xml:"width,attr"`
		Fill  string  `xml:"fill,attr"`
	}
	type group struct {
		Texts []string `xml:"text"`
		Bar   rect     `xml:"rect"`
	}
	var chart struct {
		Groups []group `xml:"g"`
	}
	if err := xml.Unmarshal(read(t, docs, "ratios.svg"), &chart); err != nil {
		t.Fatal(err)
	}
	want := []group{
		{[]string{"<quick>", "0.100"}, rect{xOfOne - pixelsPerPowerOfTen, pixelsPerPowerOfTen, "#54aeff"}},
		{[]string{"slow", "100"}, rect{xOfOne, 163, "#e16f24"}},
	}
	if diff := cmp.Diff(want, chart.Groups); diff != "" {
		t.Error(diff)
	}

	page := string(read(t, docs, "reference/figures.md"))
	for _, text := range []string{"25 minutes on two cores", sheet.String()} {
		if !strings.Contains(page, text) {
			t.Errorf("the page lacks %q:\n%s", text, page)
		}
	}
}

func read(t *testing.T, dir, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return content
}
