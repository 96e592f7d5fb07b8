package balance

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder/planner"
)

const samplePeriod = 3

// ring runs the real balancer and planner in simulated time. Each second, shards do what the table says,
// so a move takes three. Each reports a sample every third second, out of step with the others.
type ring struct {
	Balancer
	in      planner.Input
	rand    *rand.Rand
	seconds int

	// demand is each partition's true load, in workers.
	demand, objects byPartition
	// jitter is the relative deviation of each partition's sample, and swing that of each shard's as a whole.
	jitter, swing float64
	// workers is each shard's number of them, or 0 for no limit. silent shards report no load.
	workers float64
	silent  map[int]bool

	// restless partitions are declined when they are offered. offers counts the tables that offer any partition.
	restless partition.Set
	offers   int

	// since is when each shard's partitions last changed.
	since []int
	moves int
	// largest is the most that fullest has been at rest.
	largest float64
}

func newRing(seed uint64, partitions int, weights ...int32) *ring {
	r := &ring{rand: rand.New(rand.NewPCG(seed, 1)), since: make([]int, len(weights))}
	r.in = planner.Input{Table: "t", Generation: 1, Partitions: partitions, ByLoad: true}
	for i, weight := range weights {
		r.in.Members = append(r.in.Members, planner.Member{
			Role: planner.Active, Row: protocol.Row{LeaseUID: types.UID(fmt.Sprint(i))}, Report: protocol.Report{Table: "t", Weight: weight, Offers: true},
		})
	}
	r.pass(1)
	r.moves, r.offers = 0, 0
	return r
}

func equals(shards int) []int32 { return make([]int32, shards) }

func (r *ring) pass(seconds int) {
	for range seconds {
		r.seconds++
		for i := range r.in.Members {
			r.report(i)
		}
		rows := planner.Next(r.in).Rows
		r.Observe(time.Unix(int64(r.seconds), 0), r.in.Members)
		if slices.EqualFunc(rows, r.in.Members, func(row protocol.Row, m planner.Member) bool { return row == m.Row }) {
			r.largest = max(r.largest, r.fullest())
			if rows = r.Round(&r.in); rows == nil {
				continue
			}
		}
		r.in.Generation++
		for i, row := range rows {
			before := &r.in.Members[i].Row
			if r.moves += row.Granted.Minus(before.Granted).Minus(r.in.Members[i].Report.Pinned).Len(); !row.Offered.Minus(before.Offered).Empty() {
				r.offers++
			}
			r.in.Members[i].Row = row
		}
	}
}

func (r *ring) report(i int) {
	m := &r.in.Members[i]
	if m.Report.Held != m.Row.Granted {
		r.since[i] = r.seconds
	}
	m.Report.Pinned = m.Report.Pinned.Union(m.Row.Offered).Intersect(r.restless)
	m.Report.Generation, m.Report.Held = r.in.Generation, m.Row.Granted.Union(m.Report.Pinned)
	if r.silent[i] {
		m.Report.Load = protocol.Load{}
	}
	if r.silent[i] || (r.seconds+i)%samplePeriod != 0 {
		return
	}
	load := protocol.Load{Sample: int64(r.seconds)}
	if r.seconds-r.since[i] >= samplePeriod {
		load.Partitions = m.Row.Granted
	}
	var busy byPartition
	swing := r.noise(r.swing)
	for p := range load.Partitions.All() {
		busy[p] = r.demand[p] * swing * r.noise(r.jitter)
	}
	// A queue grows steeply as its workers fill up, and without bound beyond.
	if use := busy.sum(load.Partitions) / r.workers; r.workers > 0 {
		load.Waiting = min(math.Pow(use, r.workers+1)/max(1-use, 0), 1000)
		for p := range load.Partitions.All() {
			busy[p] /= max(use, 1)
		}
	}
	load.SetBusy((*[partition.Max]float64)(&busy))
	load.Objects = protocol.NumbersOf(load.Partitions, func(p int) uint64 { return uint64(r.objects[p]) })
	m.Report.Load = load
}

// noise is log-normal, with a mean of 1.
func (r *ring) noise(deviation float64) float64 {
	if deviation == 0 {
		return 1
	}
	variance := math.Log1p(deviation * deviation)
	return math.Exp(r.rand.NormFloat64()*math.Sqrt(variance) - variance/2)
}

// busiest returns the largest ratio of what a shard has of something to its weight's part of it.
func (r *ring) busiest(of *byPartition) float64 { return r.largestRatio(of, 0, 0) }

// fullest is busiest for objects, as far as whole partitions allow: a shard that has none has no part, and
// one that has a single one cannot have less.
func (r *ring) fullest() float64 { return r.largestRatio(&r.objects, 1, 2) }

// largestRatio divides something by weight among the shards with at least minToShare partitions, and
// compares those with at least minToJudge to their part.
func (r *ring) largestRatio(of *byPartition, minToShare, minToJudge int) (ratio float64) {
	weights, total := 0, of.sum(partition.First(r.in.Partitions))
	for i := range r.in.Members {
		if m := &r.in.Members[i]; m.Row.Granted.Len() >= minToShare {
			weights += m.Report.WeightOrDefault()
		}
	}
	for i := range r.in.Members {
		if m := &r.in.Members[i]; m.Row.Granted.Len() >= minToJudge && total > 0 {
			ratio = max(ratio, of.sum(m.Row.Granted)/total*float64(weights)/float64(m.Report.WeightOrDefault()))
		}
	}
	return ratio
}

// againstBest returns the busiest of some equal shards against a bound that no placement can beat: the
// mean, or the hottest partition.
func (r *ring) againstBest() float64 {
	mean := r.demand.sum(partition.First(r.in.Partitions)) / float64(len(r.in.Members))
	return r.busiest(&r.demand) * mean / max(mean, slices.Max(r.demand[:]))
}

// zipf hashes objects to the partitions, and divides a load of some workers among them by Zipf's law.
func (r *ring) zipf(objects int, exponent, workers float64) {
	r.demand, r.objects = byPartition{}, byPartition{}
	total := 0.0
	for rank := range objects {
		total += math.Pow(float64(rank+1), -exponent)
	}
	for rank := range objects {
		p := r.rand.IntN(r.in.Partitions)
		r.objects[p]++
		r.demand[p] += workers * math.Pow(float64(rank+1), -exponent) / total
	}
}
