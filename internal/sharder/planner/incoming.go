package planner

import "github.com/ringshard/ringshard/internal/ring/partition"

// reserve grants the incoming partitions that are free, and returns those that are still on their way.
// It calls off a move that cannot be made. stuck are the partitions that no plan may revoke.
func reserve(takers []*taker, free *partition.Set, stuck partition.Set) (reserved partition.Set) {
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
