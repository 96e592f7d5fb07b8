package protocol

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/cespare/xxhash/v2"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

// These bound a report, however many controllers and objects there are.
const mostTallies, mostFailures, mostText = 256, 32, 200

// Outcomes is how a shard's reconciles end, and what its channels bring. It counts partitions, so that one
// object in a retry loop, or one tenant, weighs no more than any other. It is text because reports are compared.
type Outcomes struct {
	// Counts has "part:good" or "part:good:bad" for each Tally, with commas.
	Counts string `json:"counts,omitempty"`
	// Errors has a line for each of some Failures, with tabs between its fields.
	Errors string `json:"errors,omitempty"`
	// Unlisted are the partitions of the other failing objects.
	Unlisted partition.Set `json:"unlisted,omitzero"`
}

// Part stands for a controller, or one of its channels. It is the same in each process of a program.
type Part string

// PartOf takes what sets a part apart from those of this and other programs.
func PartOf(names ...string) Part {
	return Part(strconv.FormatUint(xxhash.Sum64String(strings.Join(names, "\n"))>>33, 36))
}

// Tally counts partitions. For a controller, Bad are those with a failing object, and Good the others in which a reconcile
// has succeeded. For a channel, Good is 1 once it has made a request, and Bad are those whose requests were dropped.
type Tally struct{ Good, Bad int }

// Failure is the latest error of an object, or the dropped requests of a channel, which has no Resource.
type Failure struct {
	// Part is set by Failures, and Partition only for NewOutcomes.
	Part                                Part
	Controller, Resource, Object, Error string
	Partition                           int
}

// NewOutcomes takes the failures of each part, the latest first. Every part gets one in before any gets two.
func NewOutcomes(tallies map[Part]Tally, failures map[Part][]Failure) Outcomes {
	parts := slices.SortedFunc(maps.Keys(tallies), func(a, b Part) int { return cmp.Or(tallies[b].Bad-tallies[a].Bad, cmp.Compare(a, b)) })
	var counts, lines []string
	for _, part := range parts[:min(len(parts), mostTallies)] {
		counts = append(counts, strings.TrimSuffix(fmt.Sprintf("%s:%d:%d", part, tallies[part].Good, tallies[part].Bad), ":0"))
	}
	listed := map[Part]int{}
	for rank := range mostFailures {
		for _, part := range parts {
			if rank < len(failures[part]) && len(lines) < mostFailures {
				f := failures[part][rank]
				listed[part]++
				lines = append(lines, strings.Join([]string{string(part), f.Controller, f.Resource, f.Object, OneLine(f.Error, mostText)}, "\t"))
			}
		}
	}
	o := Outcomes{Counts: strings.Join(counts, ","), Errors: strings.Join(lines, "\n")}
	for part, all := range failures {
		for _, f := range all[listed[part]:] {
			if f.Resource != "" {
				o.Unlisted.Add(f.Partition)
			}
		}
	}
	return o
}

// Tallies leaves out what it cannot read.
func (o *Outcomes) Tallies() map[Part]Tally {
	tallies := map[Part]Tally{}
	for entry := range strings.SplitSeq(o.Counts, ",") {
		part, numbers, _ := strings.Cut(entry, ":")
		first, second, _ := strings.Cut(numbers, ":")
		good, err1 := strconv.ParseUint(first, 10, 15)
		bad, err2 := strconv.ParseUint(cmp.Or(second, "0"), 10, 15)
		if err1 == nil && err2 == nil {
			tallies[Part(part)] = Tally{int(good), int(bad)}
		}
	}
	return tallies
}

// Failures leaves out what it cannot read.
func (o *Outcomes) Failures() (failures []Failure) {
	for line := range strings.SplitSeq(o.Errors, "\n") {
		if f := strings.SplitN(line, "\t", 5); len(f) == 5 {
			failures = append(failures, Failure{Part: Part(f[0]), Controller: f[1], Resource: f[2], Object: f[3], Error: f[4]})
		}
	}
	return failures
}

// OneLine makes a program's words short, and safe for a terminal. It cuts out the middle, since a wrapped error ends with its cause.
func OneLine(text string, most int) string {
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	if len(text) > most {
		text = text[:most/2-2] + "..." + text[len(text)-most/2+1:]
	}
	return strings.ToValidUTF8(text, "")
}
