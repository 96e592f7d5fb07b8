package balance

import (
	"cmp"
	"math"
	"slices"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/sharder/planner"
)

// byPartition has a number for each partition.
type byPartition [partition.Max]float64

func (b *byPartition) sum(set partition.Set) (sum float64) {
	for p := range set.All() {
		sum += b[p]
	}
	return sum
}

// set takes a number for each partition of the set, in ascending order.
func (b *byPartition) set(set partition.Set, numbers []float64) {
	for p := range set.All() {
		b[p], numbers = numbers[0], numbers[1:]
	}
}

// shard is a member that takes part in balancing.
type shard struct {
	granted, pinned partition.Set
	// part is its part of the weights of all.
	part          float64
	maxPartitions int
}

// bin is a shard while partitions are placed.
type bin struct {
	shard
	count               int
	objects, maxObjects float64
	// fair is its part of the load, and goal the most that it is to be left with.
	load, fair, goal float64
	// settled is the load of the partitions whose place has been decided.
	settled float64
}

type placement struct {
	work, objects *byPartition
	bins          []*bin
	home, at      [partition.Max]*bin
	// order has the partitions that can move, the most loaded first.
	order []int
	// budget is how many more may move.
	budget int
}

// place returns the partitions that each shard should have. It goes through them once, the most loaded
// first, since those remove the most imbalance for one move. No shard is taken beyond its bounds.
func place(shards []shard, work, objects *byPartition) []partition.Set {
	pl := newPlacement(shards, work, objects)
	for _, p := range pl.order {
		if from := pl.at[p]; from == pl.home[p] && from.load > from.goal && work[p] > 0 && pl.budget > 0 {
			pl.relieve(from, p)
		}
		// A partition that is above the goal on its own is as low as its shard can get.
		b := pl.at[p]
		b.settled, b.goal = b.settled+work[p], max(b.goal, aim*work[p])
	}
	// Later moves can have made an earlier one needless.
	for _, p := range slices.Backward(pl.order) {
		home, at := pl.home[p], pl.at[p]
		if home != at && at.count > 1 && pl.hasRoom(home, p) && (home.load+work[p])/home.fair <= max(aim, at.load/at.fair) {
			pl.put(p, home)
		}
	}
	return pl.sets()
}

func (pl *placement) sets() []partition.Set {
	sets := make([]partition.Set, len(pl.bins))
	for i, b := range pl.bins {
		sets[i] = b.granted
	}
	return sets
}

func newPlacement(shards []shard, work, objects *byPartition) *placement {
	pl := &placement{work: work, objects: objects}
	var all, pinned partition.Set
	for _, s := range shards {
		all, pinned = all.Union(s.granted), pinned.Union(s.pinned)
	}
	allWork, allObjects := work.sum(all), objects.sum(all)
	for _, s := range shards {
		b := &bin{shard: s, count: s.granted.Len(), objects: objects.sum(s.granted), load: work.sum(s.granted), fair: s.part * allWork}
		b.goal, b.maxObjects = aim*b.fair, max(b.objects, math.Ceil(s.part*allObjects), planner.Spread*s.part*allObjects)
		b.settled = work.sum(s.pinned)
		for p := range s.granted.All() {
			pl.home[p], pl.at[p] = b, b
		}
		pl.bins = append(pl.bins, b)
	}
	pl.order = slices.SortedFunc(all.Minus(pinned).All(), func(a, b int) int { return cmp.Or(cmp.Compare(work[b], work[a]), a-b) })
	pl.budget = max(all.Len()/4, 8)
	return pl
}

// relieve moves p if another shard can take it within its goal. Failing that, it moves a p that must
// go to a shard which can pass smaller partitions on.
func (pl *placement) relieve(from *bin, p int) {
	work := pl.work[p]
	if pl.moveToBest(p, aim, 0) || from.settled+work <= from.goal {
		return
	}
	// Of a shard's load that is not settled, say that it can pass on half.
	here := (from.settled + work + from.load) / 2 / from.fair
	pl.moveToBest(p, here/aim, 0.5)
}

// moveToBest moves p to the shard that is left with the fewest fair parts, if those are below limit. Each is
// taken to pass on a part of its load that is not settled. One with room goes before one that must give partitions back.
func (pl *placement) moveToBest(p int, limit, passedOn float64) bool {
	var best, withRoom *bin
	lowest, lowestWithRoom := limit, limit
	for _, b := range pl.bins {
		load := b.load - passedOn*(b.load-b.settled) + pl.work[p]
		if load >= lowestWithRoom*b.fair || b == pl.at[p] {
			continue
		}
		if pl.hasRoom(b, p) {
			withRoom, lowestWithRoom = b, load/b.fair
		}
		if load < lowest*b.fair {
			best, lowest = b, load/b.fair
		}
	}
	return withRoom != nil && pl.move(p, withRoom) || best != withRoom && pl.move(p, best)
}

func (pl *placement) hasRoom(b *bin, p int) bool {
	return b.count < b.maxPartitions && b.objects+pl.objects[p] <= b.maxObjects
}

// move takes as many of the receiver's least loaded partitions in return as the bounds ask for. It does
// nothing if those would bring half of p's load back.
func (pl *placement) move(p int, to *bin) bool {
	from := pl.at[p]
	pl.put(p, to)
	var back []int
	left := pl.work[p] / 2
	tooMany := func() bool { return to.count > to.maxPartitions || from.count == 0 }
	for _, q := range slices.Backward(pl.order) {
		if !tooMany() && to.objects <= to.maxObjects || pl.work[q] > left {
			break
		}
		if pl.at[q] == to && (tooMany() || pl.objects[q] > 0) && pl.hasRoom(from, q) {
			pl.put(q, from)
			back, left = append(back, q), left-pl.work[q]
		}
	}
	if !tooMany() && to.objects <= to.maxObjects {
		pl.budget -= 1 + len(back)
		return true
	}
	for _, q := range back {
		pl.put(q, to)
	}
	pl.put(p, from)
	return false
}

func (pl *placement) put(p int, to *bin) {
	from := pl.at[p]
	from.granted.Remove(p)
	to.granted.Add(p)
	from.count, from.load, from.objects = from.count-1, from.load-pl.work[p], from.objects-pl.objects[p]
	to.count, to.load, to.objects = to.count+1, to.load+pl.work[p], to.objects+pl.objects[p]
	pl.at[p] = to
}
