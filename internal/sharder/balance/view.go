package balance

import (
	"math"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/sharder/planner"
)

// view is the shards that take part in one decision.
type view struct {
	members []*planner.Member
	series  []*series
	shards  []shard
	// pinned are those of all that cannot move.
	all, pinned partition.Set
	// largest is the largest part of any shard.
	largest float64
}

func newView(b *Balancer, members []*planner.Member, in *planner.Input) *view {
	v, weights := &view{members: members}, 0
	for _, m := range members {
		weights += m.Report.WeightOrDefault()
	}
	for i, most := range planner.Bounds(members, in.MaxPerShard) {
		m := members[i]
		s := shard{granted: m.Row.Granted, part: float64(m.Report.WeightOrDefault()) / float64(weights), maxPartitions: most}
		s.pinned = m.Report.Declined(in.Table, &m.Row)
		v.pinned = v.pinned.Union(s.pinned)
		v.series, v.shards = append(v.series, b.series[m.Row.LeaseUID]), append(v.shards, s)
		v.all, v.largest = v.all.Union(s.granted), max(v.largest, s.part)
	}
	return v
}

// work returns the mean load over n samples, which end skip samples before the latest.
func (v *view) work(n, skip int) *byPartition {
	var work byPartition
	for _, s := range v.series {
		work.set(s.partitions, s.means(n, skip))
	}
	return &work
}

func (v *view) objects() *byPartition {
	var objects byPartition
	for _, m := range v.members {
		load := &m.Report.Load
		objects.set(load.Partitions, load.Objects.Of(load.Partitions))
	}
	return &objects
}

// imbalance goes by the last n samples.
func (v *view) imbalance(n int) *imbalance {
	im := &imbalance{shards: make(map[types.UID]float64, len(v.shards)), pinned: v.pinned}
	im.work = sync.OnceValue(func() *byPartition { return v.work(n, 0) })
	for _, s := range v.series {
		im.total += s.mean(n)
	}
	for i := 0; i < len(v.shards) && im.total > 0; i++ {
		part := v.series[i].mean(n) / im.total
		im.shards[v.members[i].Row.LeaseUID], im.excess = part/v.shards[i].part, im.excess+max(0, part-v.shards[i].part)
	}
	return im
}

// overloaded reports whether a shard is above the tolerance, and surely above the aim.
func (v *view) overloaded(i, n int, total float64) bool {
	s, series := &v.shards[i], v.series[i]
	mean, lowest, hottest := series.mean(n), s.part*total, -1
	tolerance := tolerance
	if len(series.samples) > standingSamples {
		tolerance = standingTolerance
	}
	if mean <= max(tolerance*lowest, lowest+negligible) {
		return false
	}
	// It cannot get below a partition that no other shard would be better off with.
	for at, load := range series.means(n, 0) {
		if load > lowest && s.part == v.largest {
			lowest, hottest = load, at
		}
	}
	return mean > max(tolerance*lowest, lowest+negligible) && mean-series.doubt(n, hottest) > aim*lowest
}

// better returns a placement that is worth its moves, going by the last n samples, or nil.
func (v *view) better(n int, total float64) []partition.Set {
	least := math.Inf(1)
	for i := range v.shards {
		if v.overloaded(i, n, total) {
			least = min(least, v.shards[i].part*total)
		}
	}
	if math.IsInf(least, 1) {
		return nil
	}
	// Some partitions look hot by chance. A placement made from the earlier samples must help in the later ones.
	objects, worthwhile := v.objects(), max(negligible, least*(tolerance-aim))/2
	if v.gain(place(v.shards, v.work(n/2, n/2), objects), v.work(n/2, 0)) < worthwhile {
		return nil
	}
	work := v.work(n, 0)
	if sets := place(v.shards, work, objects); v.gain(sets, work) >= worthwhile {
		return sets
	}
	return nil
}

// gain returns how much less load is above the shards' fair parts with these partitions.
func (v *view) gain(sets []partition.Set, work *byPartition) (gain float64) {
	total := work.sum(v.all)
	for i, s := range v.shards {
		gain += max(0, work.sum(s.granted)-s.part*total) - max(0, work.sum(sets[i])-s.part*total)
	}
	return gain
}

// exceeds keeps a verdict from before until the load is well below the mark, so that the status is steady.
func exceeds(load, fair float64, before bool) bool {
	return load > max(tolerance*fair, fair+2*negligible) || before && load > fair+negligible
}

func (v *view) stuck(work *byPartition, before partition.Set) (stuck partition.Set) {
	total := work.sum(v.all)
	for _, s := range v.shards {
		if exceeds(work.sum(s.pinned), s.part*total, !s.pinned.Intersect(before).Empty()) {
			stuck = stuck.Union(s.pinned)
		}
	}
	return stuck
}

func (v *view) tooHot(work *byPartition, before partition.Set) (hot partition.Set) {
	fair := v.largest * work.sum(v.all)
	for p := range v.all.All() {
		if exceeds(work[p], fair, before.Has(p)) {
			hot.Add(p)
		}
	}
	return hot
}
