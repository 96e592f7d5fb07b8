package balance

import (
	"cmp"
	"slices"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

// withoutNeighbours returns a placement in which fewer objects wait behind a partition that is too hot, or nil.
// Evening out the load does not see to that, since a quiet neighbour has none to speak of. The partitions in stay do not move.
func (v *view) withoutNeighbours(work *byPartition, hot, stay partition.Set, whole bool) (sets []partition.Set, moved partition.Set) {
	var flooded partition.Set
	for i, s := range v.shards {
		if !s.granted.Intersect(hot).Empty() && v.series[i].backlogs(fewestSamples) == fewestSamples {
			flooded = flooded.Union(s.granted)
		}
	}
	if flooded.Empty() {
		return nil, moved
	}
	objects := v.objects()
	pl := newPlacement(v.shards, work, objects)
	var refuges []*bin
	for i, b := range pl.bins {
		if b.granted.Intersect(hot).Empty() && v.series[i].backlogs(fewestSamples) <= fewestSamples/2 {
			refuges = append(refuges, b)
		}
	}
	empty := func(p int) bool { return work[p] == 0 && objects[p] == 0 }
	for _, p := range pl.order {
		if !flooded.Has(p) || hot.Has(p) || stay.Has(p) || empty(p) {
			continue
		}
		slices.SortStableFunc(refuges, func(a, b *bin) int {
			return cmp.Or(cmp.Compare(a.load/a.fair, b.load/b.fair), cmp.Compare(a.objects/a.part, b.objects/b.part))
		})
		for _, to := range refuges {
			if to.load+work[p] > to.goal || !whole && to.objects+objects[p] > to.maxObjects {
				continue
			}
			// A shard that has all the partitions it may gives an empty one in return.
			if to.count >= to.maxPartitions {
				spare := slices.IndexFunc(pl.order, func(q int) bool { return pl.at[q] == to && empty(q) })
				if spare < 0 {
					continue
				}
				pl.put(pl.order[spare], pl.at[p])
			}
			pl.put(p, to)
			moved.Add(p)
			break
		}
	}
	if moved.Empty() {
		return nil, moved
	}
	return pl.sets(), moved
}
