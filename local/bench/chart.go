package main

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"slices"
)

// chart draws each contender's rate as a bar.
func chart(standings []standing) []byte {
	const width, labelWidth, longestBar, top, step = 720, 190, 440, 44, 30
	standings = slices.SortedFunc(slices.Values(standings), func(a, b standing) int { return cmp.Compare(b.figures[rate], a.figures[rate]) })
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" font-family="sans-serif" font-size="14">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="16" y="26" font-weight="bold">Records a second from one Kafka partition into PostgreSQL</text>
`, width, top+step*len(standings)+8)
	for i, s := range standings {
		y, bar, colour := top+step*i, max(longestBar*s.figures[rate]/standings[0].figures[rate], 1), "#aab4be"
		if s.name == "sluice" {
			colour = "#0b7285"
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-8, y+15, html.EscapeString(s.name))
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.0f" height="20" fill="%s"/>`, labelWidth, y, bar, colour)
		fmt.Fprintf(&svg, `<text x="%.0f" y="%d">%s</text>`+"\n", labelWidth+bar+8, y+15, rate.format(s.figures[rate]))
	}
	return append(svg.Bytes(), "</svg>\n"...)
}
