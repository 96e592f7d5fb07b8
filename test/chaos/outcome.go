package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/ringshard/ringshard/test/chaos/checker"
)

// outcome is what a run did, and what the checker found.
type outcome struct {
	checker.Report
	final   []checker.Violation
	faults  map[faultKind]int
	changes int
	traffic *traffic
	// longestSilence is the most time for which the ring was green while one change waited.
	longestSilence time.Duration
}

func (o outcome) totalFaults() (total int) {
	for _, n := range o.faults {
		total += n
	}
	return total
}

func (o outcome) violationsByKind() map[checker.Kind]int {
	counts := map[checker.Kind]int{}
	for _, v := range o.Violations {
		counts[v.Kind]++
	}
	return counts
}

func (o outcome) print(out io.Writer) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(name string, n int) { _, _ = fmt.Fprintf(table, "%s\t%d\n", name, n) }
	row("Faults", o.totalFaults())
	for _, kind := range slices.Sorted(maps.Keys(o.faults)) {
		row("  "+string(kind), o.faults[kind])
	}
	row("410s on shards' watches", int(o.traffic.compacted.Load()+o.traffic.expired.Load()))
	row("  from a compaction", int(o.traffic.compacted.Load()))
	row("429s", int(o.traffic.throttled.Load()))
	row("Writes that landed unanswered", int(o.traffic.unanswered.Load()))
	row("Lease writes with a wrong time", int(o.traffic.skewed.Load()))
	row("Users' changes", o.changes)
	row("Reconciles", o.Reconciles)
	row("Hand-overs of an object", o.HandOvers)
	row("  with a frozen reconcile", o.FrozenOverlaps)
	row("Longest wait while green, in ms", int(o.longestSilence.Milliseconds()))
	row("Violations", len(o.Violations))
	counts := o.violationsByKind()
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		row("  "+string(kind), counts[kind])
	}
	_ = table.Flush()

	shown := map[checker.Kind]int{}
	for _, v := range o.Violations {
		if shown[v.Kind]++; shown[v.Kind] <= 3 {
			_, _ = fmt.Fprintln(out, v)
		}
	}
}

// passed returns an error if there was a violation, or too little happened for their absence to count.
func (o outcome) passed() error {
	var errs []error
	if len(o.Violations) > 0 {
		errs = append(errs, fmt.Errorf("%d violations", len(o.Violations)))
	}
	for _, least := range []struct {
		what      string
		got, want int
	}{
		{"users' changes", o.changes, 3 * o.totalFaults()},
		{"reconciles", o.Reconciles, 20 * o.totalFaults()},
		{"hand-overs", o.HandOvers, 3 * o.totalFaults()},
		{"410s from a compaction", int(o.traffic.compacted.Load()), min(1, o.faults[compaction])},
		{"429s", int(o.traffic.throttled.Load()), min(1, o.faults[throttling])},
		{"Lease writes with a wrong time", int(o.traffic.skewed.Load()), min(1, o.faults[wrongClock])},
	} {
		if least.got < least.want {
			errs = append(errs, fmt.Errorf("the run did too little to mean anything: %d %s, where %d are needed", least.got, least.what, least.want))
		}
	}
	return errors.Join(errs...)
}
