package main

import (
	"errors"
	"fmt"
	"html"
	"math"
	"os"
	"slices"
	"strings"
)

// The plot's geometry, in pixels.
const (
	plotWidth  = 760
	labelsEnd  = 260
	valuesEnd  = 312
	axisStart  = 335
	axisEnd    = 735
	plotHeader = 62
	lineHeight = 18
	sectionGap = 10
)

// plotStyle has its own background, so the plot reads on a light or a dark page
// even where the page's theme is not the browser's.
const plotStyle = `<style>
svg { --page: #fff; --ink: #1f2328; --grid: #d1d9e0; --ahead: #0969da; --behind: #d4700c; font: 12px system-ui, sans-serif }
@media (prefers-color-scheme: dark) { svg { --page: #0d1117; --ink: #e6edf3; --grid: #3d444d; --ahead: #4493f8; --behind: #db8a35 } }
text { fill: var(--ink) } .title { font-weight: 600 } .end { text-anchor: end } .middle { text-anchor: middle }
.page { fill: var(--page) } .ahead { fill: var(--ahead) } .behind { fill: var(--behind) }
.grid { stroke: var(--grid) } .level { stroke: var(--ink) } .target { fill: var(--ink); stroke: var(--page) }
</style>`

// axis is a logarithmic scale between two powers of two.
type axis struct{ low, high float64 }

func axisFor(rows []result) axis {
	const widest = 8 // keeps the plot finite when a run was too short for the generator's clock
	a := axis{-1, 1}
	for _, r := range rows {
		a.low = min(a.low, math.Floor(math.Log2(r.speed)))
		a.high = max(a.high, math.Ceil(math.Log2(max(r.speed, r.target))))
	}
	return axis{max(a.low, -widest), min(a.high, widest)}
}

func (a axis) x(ratio float64) float64 {
	return axisStart + (axisEnd-axisStart)*(min(max(math.Log2(ratio), a.low), a.high)-a.low)/(a.high-a.low)
}

type drawing struct{ strings.Builder }

func (d *drawing) add(format string, args ...any) { fmt.Fprintf(d, format+"\n", args...) }

func (d *drawing) text(class string, x float64, y int, text string) {
	d.add(`<text class="%s" x="%.0f" y="%d">%s</text>`, class, x, y+4, html.EscapeString(text))
}

func (d *drawing) target(x float64, y int) {
	d.add(`<path class="target" d="M%.1f %dl6 6-6 6-6-6z"/>`, x, y-6)
}

func (d *drawing) row(a axis, y int, r result) {
	for power := a.low; power <= a.high; power++ {
		d.add(`<path class="grid" d="M%.1f %dv%d"/>`, a.x(math.Exp2(power)), y-lineHeight/2, lineHeight)
	}
	class := "ahead"
	if r.speed < 1 {
		class = "behind"
	}
	d.text("end", labelsEnd, y, r.name)
	d.text("end", valuesEnd, y, fmt.Sprintf("%.2f×", r.speed))
	d.add(`<rect class="%s" x="%.1f" y="%d" width="%.1f" height="12"/>`, class, min(a.x(1), a.x(r.speed)), y-6, math.Abs(a.x(r.speed)-a.x(1)))
	d.add(`<path class="level" d="M%.1f %dv%d"/>`, a.x(1), y-lineHeight/2, lineHeight)
	if r.target > 0 {
		d.target(a.x(r.target), y)
	}
}

// writePlot draws a bar for each row, from 1x to its ratio.
func writePlot(path string, rows []result) error {
	if len(rows) == 0 {
		return errors.New("no row has a ratio to plot")
	}
	var d drawing
	a, y := axisFor(rows), plotHeader-lineHeight
	d.text("title", 12, 18, "Flotilla's speed, as a multiple of the faster of Redis and Valkey")
	d.target(axisEnd-44, 18)
	d.text("end", axisEnd, 18, "target")
	for power := a.low; power <= a.high; power++ {
		label := fmt.Sprint(math.Exp2(power), "×")
		if power < 0 {
			label = fmt.Sprint("1/", math.Exp2(-power))
		}
		d.text("middle", a.x(math.Exp2(power)), y-4, label)
	}
	for _, s := range sections() {
		own := slices.DeleteFunc(slices.Clone(rows), func(r result) bool { return r.section != s.name })
		if len(own) > 0 {
			y += lineHeight + sectionGap
			d.text("title", 12, y-2, s.title)
		}
		for _, r := range own {
			y += lineHeight
			d.row(a, y, r)
		}
	}
	return os.WriteFile(path, fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">
%s
<rect class="page" width="100%%" height="100%%" rx="6"/>
%s</svg>
`, plotWidth, y+lineHeight, plotStyle, &d), 0o644)
}
