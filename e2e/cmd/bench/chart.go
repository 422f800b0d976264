package main

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"
)

// A panel is one bar chart, on a linear scale from zero.
type panel struct {
	title, unit string
	bars        []bar
}

type bar struct {
	name  string
	value float64
}

// The chart's layout, in pixels.
const (
	chartWidth = 720
	margin     = 16
	barsLeft   = 220
	barsWidth  = 410
	rowHeight  = 22
)

// drawChart stacks the panels in one SVG image. It has a background of its own,
// to be legible on a dark page too.
func drawChart(panels []panel) []byte {
	var body bytes.Buffer
	y := margin
	for _, p := range panels {
		y = p.draw(&body, y) + margin
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#1f2328" role="img">
<title>What a task costs on mcptasks and its peers; shorter bars are better</title>
<rect width="%[1]d" height="%[2]d" fill="#fff"/>
%[3]s</svg>
`, chartWidth, y, &body)
}

// draw returns the y below the panel.
func (p panel) draw(svg *bytes.Buffer, y int) int {
	fmt.Fprintf(svg, `<text x="%d" y="%d" font-size="15" font-weight="bold">%s</text>`+"\n", margin, y+14, html.EscapeString(p.title))
	y += rowHeight + 4
	bars := slices.SortedStableFunc(slices.Values(p.bars), func(a, b bar) int { return cmp.Compare(a.value, b.value) })
	longest := max(bars[len(bars)-1].value, 1)
	for _, b := range bars {
		colour := "#afb8c1"
		if strings.HasPrefix(b.name, oursName) {
			colour = "#0969da"
		}
		width := barsWidth * b.value / longest
		fmt.Fprintf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, barsLeft-8, y+13, html.EscapeString(b.name))
		fmt.Fprintf(svg, `<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/>`, barsLeft, y, width, rowHeight-5, colour)
		fmt.Fprintf(svg, `<text x="%.1f" y="%d">%s %s</text>`+"\n", barsLeft+width+6, y+13, grouped(b.value), p.unit)
		y += rowHeight
	}
	return y
}
