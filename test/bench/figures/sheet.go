package figures

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Sheet holds one run's figures, by key.
type Sheet struct {
	Rows    map[string]Row
	Reports map[string]Report
}

// NewSheet returns an empty sheet.
func NewSheet() Sheet { return Sheet{Rows: map[string]Row{}, Reports: map[string]Report{}} }

// ReportSteps adds a report for each step.
func (s Sheet) ReportSteps(steps Steps) {
	for name, times := range steps {
		s.Reports[name] = Summarise(times, "ms", nil)
	}
}

// Save writes bench.json and bench-reports.json in dir. Keys that this run did not measure keep their figures.
func (s Sheet) Save(dir string) error {
	return errors.Join(update(filepath.Join(dir, "bench.json"), s.Rows), update(filepath.Join(dir, "bench-reports.json"), s.Reports))
}

func update[T any](path string, fresh map[string]T) error {
	all := map[string]T{}
	content, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(content, &all)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("read %s, which is safe to delete: %w", path, err)
	}
	maps.Copy(all, fresh)
	if content, err = json.MarshalIndent(all, "", "  "); err != nil {
		return err
	}
	return os.WriteFile(path, append(content, '\n'), 0o644)
}

// String gives the sheet as Markdown tables, aligned for a terminal.
func (s Sheet) String() string {
	rows := [][]string{{"Row", "Unit", "Ours p50", "p99", "Baseline p50", "p99", "Samples", "Ratio", "Target"}}
	for _, key := range slices.Sorted(maps.Keys(s.Rows)) {
		r, target := s.Rows[key], ""
		if r.Target != 0 {
			target = verdict(r.Ratio, r.Target)
		}
		rows = append(rows, []string{
			"`" + key + "`", r.Unit, short(r.Ours), short(r.OursP99), short(r.Baseline), short(r.BaselineP99),
			fmt.Sprintf("%d, %d", r.Samples, r.BaselineSamples), short(r.Ratio), target,
		})
	}
	reports := [][]string{{"Report", "Unit", "p50", "p99", "Samples", "Limit"}}
	for _, key := range slices.Sorted(maps.Keys(s.Reports)) {
		r, limit := s.Reports[key], ""
		if r.Limit != nil {
			limit = verdict(r.P99, *r.Limit)
		}
		reports = append(reports, []string{"`" + key + "`", r.Unit, short(r.P50), short(r.P99), strconv.Itoa(r.Samples), limit})
	}
	return table(rows) + table(reports)
}

func verdict(value, bound float64) string {
	if value <= bound {
		return fmt.Sprintf("%g, met", bound)
	}
	return fmt.Sprintf("%g, MISSED", bound)
}

// short keeps three significant digits, and all before the point.
func short(value float64) string {
	if value == 0 {
		return "0"
	}
	return strconv.FormatFloat(value, 'f', max(0, 2-int(math.Floor(math.Log10(math.Abs(value))))), 64)
}

// table lays out a heading and its lines. Without lines it is empty.
func table(lines [][]string) string {
	if len(lines) == 1 {
		return ""
	}
	rule := make([]string, len(lines[0]))
	for column := range rule {
		for _, line := range lines {
			rule[column] = max(rule[column], strings.Repeat("-", len(line[column])))
		}
	}
	var out strings.Builder
	for _, line := range slices.Insert(lines, 1, rule) {
		for column, cell := range line {
			fmt.Fprintf(&out, "| %-*s ", len(rule[column]), cell)
		}
		out.WriteString("|\n")
	}
	return "\n" + out.String()
}
