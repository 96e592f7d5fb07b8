package planner

import "github.com/ringshard/ringshard/internal/ring/partition"

// reserve grants the incoming partitions that are free, and returns those that are still on their way.
// It calls off a move that cannot be made. stuck are the partitions that no plan may revoke.
func reserve(takers []*taker, free *partition.Set, stuck partition.Set) (reserved partition.Set) {
	for _, t := range takers {
		stuck = stuck.Union(t.pinned)
		keepShare(t, takers)
	}
	for _, t := range takers {
		row := t.row
		row.Incoming = row.Incoming.Minus(row.Granted).Minus(stuck).Minus(reserved)
		arrived := row.Incoming.Intersect(*free)
		// What has just arrived stays, even if an edit by hand has it come to another row too.
		stuck = stuck.Union(arrived)
		row.Granted, row.Incoming, *free = row.Granted.Union(arrived), row.Incoming.Minus(arrived), free.Minus(arrived)
		reserved = reserved.Union(row.Incoming)
	}
	return reserved
}

// keepShare leaves a shard the share that it was to lose with partitions which it has pinned. Others that
// moved in their place would not have their load.
func keepShare(t *taker, takers []*taker) {
	if t.pinned.Empty() || t.row.Share == 0 {
		return
	}
	for _, to := range takers {
		if n := min(to.row.Incoming.Intersect(t.pinned).Len(), to.row.Share-1); n > 0 {
			t.row.Share, to.row.Share = min(t.row.Share+n, partition.Max), to.row.Share-n
		}
	}
}
