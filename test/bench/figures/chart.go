package figures

import (
	"cmp"
	_ "embed"
	"html/template"
	"io"
	"math"
	"slices"
)

// The chart's scale is logarithmic, since the ratios span more than two powers of ten. Lengths are in pixels.
const (
	xOfOne, pixelsPerPowerOfTen = 610.0, 180.0
	lowestRatio, highestRatio   = 0.004, 8.0
	chartTop, lineHeight        = 64, 22
)

//go:embed chart.svg.tmpl
var chartSource string

var chartTemplate = template.Must(template.New("chart").Parse(chartSource))

// bar reaches from a ratio of 1 to a row's.
type bar struct {
	Key, Ratio           string
	Y                    int
	Left, Width, TargetX float64
	Missed               bool
	ratio                float64
}

type gridLine struct {
	Ratio, X float64
}

// WriteChart draws the ratios of the rows that have a target, as an SVG picture.
func (s Sheet) WriteChart(w io.Writer) error {
	var bars []bar
	for key, row := range s.Rows {
		if row.Target == 0 {
			continue
		}
		x := xOf(row.Ratio)
		bars = append(bars, bar{
			Key: key, Ratio: short(row.Ratio), ratio: row.Ratio, Missed: row.Ratio > row.Target,
			Left: min(x, xOfOne), Width: math.Abs(x - xOfOne), TargetX: xOf(row.Target),
		})
	}
	slices.SortFunc(bars, func(a, b bar) int { return cmp.Or(cmp.Compare(a.ratio, b.ratio), cmp.Compare(a.Key, b.Key)) })
	for n := range bars {
		bars[n].Y = chartTop + n*lineHeight
	}
	var grid []gridLine
	for _, ratio := range []float64{0.01, 0.1, 1, 5} {
		grid = append(grid, gridLine{ratio, xOf(ratio)})
	}
	return chartTemplate.Execute(w, map[string]any{"Bars": bars, "Grid": grid, "Height": chartTop + len(bars)*lineHeight})
}

// xOf puts a ratio that is off the scale at its end.
func xOf(ratio float64) float64 {
	return math.Round(xOfOne + pixelsPerPowerOfTen*math.Log10(min(max(ratio, lowestRatio), highestRatio)))
}
