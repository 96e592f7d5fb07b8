package ringstatus

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/cli/terminal"
)

const (
	barWidth = 20
	// mostRanges keeps a fragmented set on one line. JSON and YAML have all of it.
	mostRanges = 4
	// mostText keeps a shard's words from filling the screen.
	mostText = 200
)

// Render writes the ring for a person to read.
func (r *Ring) Render(page *terminal.Page, now time.Time) {
	page.Row("Ring:", fmt.Sprintf("%s (by %s, Leases in namespace %s)", r.Name, r.PartitionBy, r.LeaseNamespace))
	page.Row("Cache:", string(r.Cache))
	page.Row("Sharder:", strings.TrimSuffix(string(r.Sharder.State)+". "+r.Sharder.Message, ". "))
	for _, c := range r.Conditions {
		text := string(c.Status)
		if c.Status != metav1.ConditionTrue || c.Type == v1alpha1.ConditionServing && c.Reason != c.Type {
			text += fmt.Sprintf(" (%s) %s", c.Reason, c.Message)
		}
		page.Row(c.Type+":", text)
	}
	page.Row("Partitions:", fmt.Sprintf("%d: %d held, %d moving, %d unowned", r.Partitions, r.Held.Count, r.Moving.Count, r.Unowned.Count))
	if r.Unowned.Count > 0 {
		text := r.Unowned.brief()
		if n := r.Unowned.Objects; n != nil {
			text += ", with " + terminal.Count(*n, "object")
		}
		page.Row("Unowned:", text)
	}
	if r.Resources != nil {
		page.Row("Objects:", r.tally(func(res Resource) int { return res.Labelled + res.Placed }))
	}
	if r.Resources != nil && r.Cache != v1alpha1.CacheWhole {
		page.Row("Unlabelled:", r.tally(func(res Resource) int { return res.Unlabelled }))
	}
	for i := range r.Shards {
		if shard := &r.Shards[i]; shard.Pinned != nil {
			page.Row("Pinned:", shard.explainPins()+".")
		}
	}
	for _, problem := range r.Problems {
		page.Row("Problem:", problem)
	}
	page.Row()
	r.renderShards(page, now)
	r.renderPools(page)
	r.renderWholeTypes(page)
	r.renderPlans(page)

	if len(r.Moves) > 0 {
		page.Row()
		page.Row("MOVE", "PARTITIONS", "WAITS FOR")
	}
	for _, move := range r.Moves {
		way := "from " + move.From
		if move.To != "" {
			way = "to " + move.To
		}
		page.Row(way, fmt.Sprintf("%d (%s)", move.Partitions.Count, move.Partitions.brief()), move.Message)
	}
}

func (s *Shard) explainPins() string {
	return fmt.Sprintf("%s keeps %s: %s. Deleting its pod always frees them", s.Name, terminal.Count(s.Pinned.Count, "partition"), s.Pinned.Causes)
}

func (r *Ring) renderShards(page *terminal.Page, now time.Time) {
	if len(r.Shards) == 0 {
		page.Linef("No shard has joined.")
		return
	}
	// The bars compare objects, or partitions if there are none to compare.
	weight := func(p Partitions) int { return p.Count }
	if slices.ContainsFunc(r.Resources, func(res Resource) bool { return res.Labelled+res.Placed > 0 }) {
		weight = func(p Partitions) int { return *p.Objects }
	}
	total, most := weight(r.Held)+weight(r.Moving)+weight(r.Unowned), 1
	for i := range r.Shards {
		if most = max(most, weight(r.Shards[i].Partitions)); r.Shards[i].Pool != "" {
			total += weight(r.Shards[i].Partitions)
		}
	}

	page.Row("SHARD", "STATE", "RENEWED", "WEIGHT", "LOAD", "PARTITIONS", "OBJECTS", "SHARE", "CACHED", "VERSION")
	for i := range r.Shards {
		shard := &r.Shards[i]
		renewed, objects, cached, share := "-", "-", "-", weight(shard.Partitions)
		if shard.RenewTime != nil {
			renewed = duration.HumanDuration(max(now.Sub(shard.RenewTime.Time), 0)) + " ago"
		}
		if n := shard.Partitions.Objects; n != nil {
			objects = strconv.Itoa(*n)
		}
		if shard.Cached != nil {
			cached = strconv.FormatInt(shard.Cached.Objects, 10)
		}
		state, ownWeight, load := string(shard.State), "-", "-"
		if shard.Pool != "" {
			state += ",Pool"
		}
		if shard.Drained {
			state += ",Drained"
		}
		if shard.Weight > 0 {
			ownWeight = strconv.Itoa(shard.Weight)
		}
		if shard.Load != nil {
			load = fmt.Sprintf("%.2f", *shard.Load)
		}
		filled := (share*barWidth + most - 1) / most
		page.Row(shard.Name, state, renewed, ownWeight, load, strconv.Itoa(shard.Partitions.Count), objects,
			fmt.Sprintf("%s%s %3.0f%%", strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), 100*float64(share)/float64(max(total, 1))),
			cached, cmp.Or(shard.Version, "-"))
	}
}

func (r *Ring) renderWholeTypes(page *terminal.Page) {
	var rows [][]string
	for i := range r.Shards {
		if shard := &r.Shards[i]; shard.Cached != nil {
			for _, whole := range shard.Cached.Whole {
				rows = append(rows, []string{shard.Name, fmt.Sprintf("%.*s", mostText, whole.Type), fmt.Sprintf("%.*s", mostText, whole.Cause)})
			}
		}
	}
	if len(rows) > 0 {
		page.Row()
		page.Row("SHARD", "CACHES WHOLE", "BECAUSE OF")
	}
	for _, row := range rows {
		page.Row(row...)
	}
}

func (r *Ring) renderPlans(page *terminal.Page) {
	for _, plan := range r.Plans {
		if page.Row(); len(r.Plans) > 1 {
			page.Linef("On %s:", strings.Join(plan.Shards, ", "))
		}
		page.Row("PART", "RUNS", "WHY")
		for _, part := range plan.Parts {
			page.Row(part.Name, part.Runs, part.Why)
		}
	}
}

// tally returns, for example, "3000 secrets, 12 deployments.apps".
func (r *Ring) tally(count func(Resource) int) string {
	var parts []string
	for _, res := range r.Resources {
		if n := count(res); n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, schema.GroupResource{Group: res.Group, Resource: res.Resource}))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

func (p *Partitions) brief() string {
	ranges := strings.Split(p.Ranges.String(), ",")
	if len(ranges) > mostRanges {
		ranges = append(ranges[:mostRanges], "...")
	}
	return strings.Join(ranges, ",")
}
