package figures

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestPercentilesAreByNearestRank(t *testing.T) {
	var hundred Samples
	for i := 100; i > 0; i-- {
		hundred = append(hundred, float64(i))
	}
	for _, c := range []struct {
		samples  Samples
		p50, p99 float64
	}{{Samples{7}, 7, 7}, {Samples{9, 1, 5}, 5, 9}, {Samples{4, 3, 2, 1}, 2, 4}, {hundred, 50, 99}} {
		if p50, p99 := c.samples.Percentile(50), c.samples.Percentile(99); p50 != c.p50 || p99 != c.p99 {
			t.Errorf("%v: p50 %v and p99 %v, want %v and %v", c.samples, p50, p99, c.p50, c.p99)
		}
	}
}

func TestEachStepGetsAReportOfItsOwnTimes(t *testing.T) {
	steps, sheet := Steps{}, NewSheet()
	steps.Add("claim", 2*time.Millisecond)
	steps.Add("commit", time.Second)
	steps.Add("claim", 4*time.Millisecond)
	sheet.ReportSteps(steps)
	want := map[string]Report{
		"claim":  {P50: 2, P99: 4, Unit: "ms", Samples: 2},
		"commit": {P50: 1000, P99: 1000, Unit: "ms", Samples: 1},
	}
	if diff := cmp.Diff(want, sheet.Reports); diff != "" {
		t.Error(diff)
	}
}

func TestARowRunAloneLeavesTheOthersInTheFile(t *testing.T) {
	dir := t.TempDir()
	for _, rows := range []map[string]Row{
		{"a": Compare(Samples{1}, Samples{2}, "ms", 1), "b": Compare(Samples{1}, Samples{4}, "ms", 1)},
		{"a": Compare(Samples{3}, Samples{2}, "ms", 1)},
	} {
		if err := (Sheet{Rows: rows}).Save(dir); err != nil {
			t.Fatal(err)
		}
	}
	content, err := os.ReadFile(filepath.Join(dir, "bench.json"))
	if err != nil {
		t.Fatal(err)
	}
	type ratio struct{ Ratio float64 }
	var got map[string]ratio
	if err := json.Unmarshal(content, &got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(map[string]ratio{"a": {1.5}, "b": {0.25}}, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheTableSaysWhatIsMissed(t *testing.T) {
	sheet := Sheet{
		Rows:    map[string]Row{"wake": Compare(Samples{1234.5, 2000}, Samples{1000}, "ms", 1.1)},
		Reports: map[string]Report{"writes": Summarise(Samples{0}, "writes", new(0.0))},
	}
	want := "\n" +
		"| Row    | Unit | Ours p50 | p99  | Baseline p50 | p99  | Samples | Ratio | Target      |\n" +
		"| ------ | ---- | -------- | ---- | ------------ | ---- | ------- | ----- | ----------- |\n" +
		"| `wake` | ms   | 1234     | 2000 | 1000         | 1000 | 2, 1    | 1.23  | 1.1, MISSED |\n" +
		"\n" +
		"| Report   | Unit   | p50 | p99 | Samples | Limit  |\n" +
		"| -------- | ------ | --- | --- | ------- | ------ |\n" +
		"| `writes` | writes | 0   | 0   | 1       | 0, met |\n"
	if diff := cmp.Diff(want, sheet.String()); diff != "" {
		t.Error(diff)
	}
}
