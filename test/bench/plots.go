package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

type bar struct {
	label    string
	series   *series
	baseline bool
}

func (r *results) plots() map[string]string {
	var rebalance, memory, writes []bar
	for _, size := range r.sizes() {
		at := func(label string, f figure, baseline bool) bar {
			return bar{label: fmt.Sprintf("%d Secrets: %s", size, label), series: r.find(f.Name, size), baseline: baseline}
		}
		rebalance = append(rebalance, at("floor", scaleOutFloor, true), at("scale-out", scaleOutTime, false), at("scale-in", scaleInTime, false),
			at("longest unowned", unownedTime, false))
		memory = append(memory, at("unsharded", unshardedHeap, true), at("largest of 4 shards", largestHeap, false))
		for _, clients := range []int{1, 8, 64} {
			for _, way := range []string{"unfiltered", "by partition"} {
				writes = append(writes, bar{fmt.Sprintf("%d watching, %s", clients, way), r.find(apiFigure("write", clients, way).Name, size), way == "unfiltered"})
			}
		}
	}
	return map[string]string{
		"rebalance.svg":  plot("Moving a quarter of the partitions (s)", rebalance),
		"memory.svg":     plot("Live heap (MiB)", memory),
		"api-server.svg": plot("API server's CPU per write (ms)", writes),
	}
}

// plot draws each series' median as a bar, and its range as a line.
func plot(title string, bars []bar) string {
	const left, width, row, top = 240, 400, 26, 40
	bars = slices.DeleteFunc(bars, func(b bar) bool { return b.series == nil })
	var most float64
	for _, b := range bars {
		most = max(most, slices.Max(b.series.Samples))
	}
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">`+"\n", left+width+70, top+row*len(bars)+10)
	fmt.Fprintf(&svg, `<rect width="100%%" height="100%%" fill="white"/><text x="10" y="24" font-weight="bold">%s</text>`+"\n", html.EscapeString(title))
	for i, b := range bars {
		y, colour := top+row*i, "#326ce5"
		if b.baseline {
			colour = "#a8b0bb"
		}
		x := func(value float64) float64 { return left + width*max(value, 0)/most }
		samples := b.series.Samples
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+14, html.EscapeString(b.label))
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="19" fill="%s"/>`, left, y, x(median(samples))-left, colour)
		fmt.Fprintf(&svg, `<path d="M%.1f %dH%.1f" stroke="black"/>`, x(slices.Min(samples)), y+10, x(slices.Max(samples)))
		fmt.Fprintf(&svg, `<text x="%.1f" y="%d">%s</text>`+"\n", x(slices.Max(samples))+6, y+14, short(median(samples)))
	}
	return svg.String() + "</svg>\n"
}
