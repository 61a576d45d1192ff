package figures

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

const page = `# Figures

Every whole run of ` + "`make bench`" + ` rewrites this page and [the chart](../ratios.svg). [Performance](../performance.md)
explains the figures, and [Benchmark](benchmark.md) says what each row measures.

This run took %.0f minutes on %s. Times compare only within a row.
%s`

// Publish writes the page of figures and the chart into the manual, which is the folder docs.
func (s Sheet) Publish(docs, machine string, took time.Duration) error {
	var chart bytes.Buffer
	if err := s.WriteChart(&chart); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(docs, "ratios.svg"), chart.Bytes(), 0o644),
		os.WriteFile(filepath.Join(docs, "reference/figures.md"), fmt.Appendf(nil, page, took.Minutes(), machine, s), 0o644))
}
