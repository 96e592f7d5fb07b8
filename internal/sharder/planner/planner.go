// Package planner computes a ring's next table. It is pure: the same input gives the same plan.
//
// A plan never hands a partition from one row to another unless the first has reported it free or
// has ended. Repeated as reports come in, plans lead to shares that are within one partition
// of the weights, as far as pins allow, and move no more partitions than that takes. Package balance changes shares for load.
package planner

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Role is what a plan may do with a member.
type Role int

const (
	// Frozen keeps what it has, and gets nothing more.
	Frozen Role = iota
	// Active gets a share, from live shards if need be.
	Active
	// Newcomer has a share kept for it, but gets only partitions that nobody holds.
	Newcomer
	// Leaving has everything revoked, in steps if it asks for that. It keeps what it pins, unless its report says that it leaves.
	Leaving
	// Ended loses its row, and its partitions are free.
	Ended
)

// Member is a membership, with its present row. One that has none yet comes with an empty row.
type Member struct {
	Row    protocol.Row
	Role   Role
	Report protocol.Report
}

// Input is all that a plan depends on.
type Input struct {
	// Table and Generation are those of the table that the plan replaces.
	Table      types.UID
	Generation int64
	Partitions int
	// MaxPerShard is 0 for no limit.
	MaxPerShard int
	// Members include every row of the table. Their order breaks ties, and is that of the new rows.
	Members []Member
	// ByLoad keeps the rows' Share and Incoming, and carries them out.
	ByLoad bool
	// Whole says that a shard's memory does not depend on its partitions.
	Whole bool
	// Overdue says that the next step has waited long enough for the last.
	Overdue bool
	// Recall revokes everything from every member at once, and grants nothing.
	Recall bool
	// Withheld are granted to nobody, since they wait for shards that are about to join.
	Withheld partition.Set
	// Lasting are the partitions that are likely to be pinned wherever they go. They are spread evenly among themselves.
	Lasting partition.Set
}

// Plan is the next table.
type Plan struct {
	Rows []protocol.Row
	// Deferred is the number of partitions that stay with live shards until a Newcomer turns Active.
	Deferred int
	// Later is the number of partitions that are left to later steps.
	Later int
	// Stuck is the number of pinned partitions that leave a shard with clearly more than it should have.
	Stuck int
}

// taker is a member that has a share.
type taker struct {
	claim
	row    *protocol.Row
	role   Role
	report *protocol.Report
	// pinned are the granted partitions that it has declined to give up.
	pinned partition.Set
}

// revoke is an offer, unless the shard cannot decline it.
func (t *taker) revoke(in *Input, set partition.Set) {
	row := t.row
	if !set.Empty() {
		row.Granted, row.Releasing, row.Offered = row.Granted.Minus(set), row.Releasing.Union(set), row.Offered.Union(set)
		row.ReleasingSince = in.Generation + 1
	}
	if in.Recall || t.report.Leaving || !t.report.Offers {
		row.Offered = partition.Set{}
	}
}

// settle takes the shard's answers out of what its row is releasing.
func (t *taker) settle(in *Input) {
	row := t.row
	if !in.Recall {
		t.pinned = t.report.Declined(in.Table, row)
	}
	row.Granted, row.Releasing = row.Granted.Union(t.pinned), row.Releasing.Minus(t.report.Freed(in.Table, row)).Minus(t.pinned)
	if row.Offered = row.Offered.Intersect(row.Releasing); row.Releasing.Empty() {
		row.ReleasingSince = 0
	}
}

func (t *taker) movable() partition.Set { return t.row.Granted.Minus(t.pinned) }

// Next returns the next table.
func Next(in Input) Plan {
	rows := make([]protocol.Row, 0, len(in.Members)) // Never grows: takers point into it.
	var takers, leavers []*taker
	all := partition.First(in.Partitions)
	// coming are the partitions that will be free without another revocation. No taker can have the frozen ones.
	var coming, frozen partition.Set
	free, stuck := all, 0

	for i := range in.Members {
		member := &in.Members[i]
		if member.Role == Ended {
			continue
		}
		rows = append(rows, member.Row)
		row := &rows[len(rows)-1]
		t := &taker{row: row, role: member.Role, report: &member.Report}
		t.settle(&in)
		if !in.ByLoad || in.Recall || member.Role == Leaving {
			row.Share = 0
		}
		if row.Incoming = row.Incoming.Intersect(all); row.Share == 0 || member.Role != Active {
			row.Incoming = partition.Set{}
		}
		if in.Recall {
			t.revoke(&in, row.Granted)
			continue
		}
		switch member.Role {
		case Leaving:
			// Steps are for the partitions that it is still working in.
			if member.Report.Step == 0 {
				t.revoke(&in, t.movable())
			}
			t.revoke(&in, member.Report.Unopened(in.Table, row).Minus(t.pinned))
			t.count, leavers = t.movable().Len(), append(leavers, t)
			coming, frozen, stuck = coming.Union(t.movable()), frozen.Union(t.pinned), stuck+t.pinned.Len()
		case Frozen:
			frozen = frozen.Union(row.Granted)
		default:
			takers = append(takers, t)
		}
		free = free.Minus(row.Held())
		coming = coming.Union(row.Releasing)
	}

	withheld := in.Withheld.Intersect(free.Union(coming))
	free, coming, frozen = free.Minus(withheld), coming.Minus(withheld), frozen.Union(withheld)

	// A partition that moves for its load counts for the row that it is coming to.
	reserved := reserve(takers, &free, frozen)
	for _, t := range takers {
		t.count = t.row.Granted.Minus(reserved).Len() + t.row.Incoming.Len()
	}
	limit := cmp.Or(in.MaxPerShard, in.Partitions)
	stuck += divideAroundPins(takers, in.Partitions-frozen.Len(), limit)
	var lasting lasting
	// Moves for load have placed their partitions already, and a shard at its limit has no room to trade.
	if reserved.Empty() && !slices.ContainsFunc(takers, func(t *taker) bool { return t.share >= limit }) {
		lasting = newLasting(in.Lasting.Minus(frozen), takers)
	}
	lasting.deal(takers, &free, limit)
	wanted := fill(takers, Active, &free)
	deferred := fill(takers, Newcomer, &free)

	// Partitions that are being released will cover part of what is wanted, so that a plan which is
	// made again before the reports are in revokes nothing more.
	wanted -= coming.Minus(reserved).Len()
	for _, t := range takers {
		if t.row.Granted.Len() > limit {
			t.revoke(&in, t.row.Granted.Intersect(reserved))
			over := t.movable().Highest(t.row.Granted.Len() - limit)
			t.revoke(&in, over)
			wanted, t.count = wanted-over.Len(), t.count-over.Len()
		}
	}

	// Leavers go first, since they cannot wait long, and one that has begun is finished.
	slices.SortStableFunc(leavers, func(a, b *taker) int { return cmp.Compare(a.count, b.count) })
	step := step{overdue: in.Overdue}
	step.follow(in.Table, leavers)
	step.follow(in.Table, takers)
	// Revocations take from the high end, which keeps the table's ranges few.
	give := func(t *taker, set partition.Set) {
		t.revoke(&in, set.Highest(step.take(set.Len(), int(t.report.Step))))
	}
	for _, t := range leavers {
		give(t, t.movable())
	}
	for _, t := range takers {
		surplus := lasting.choose(t, t.movable().Minus(reserved), min(t.count-t.share, wanted))
		wanted -= surplus.Len()
		give(t, surplus.Union(t.row.Granted.Intersect(reserved)))
	}
	return Plan{Rows: rows, Deferred: max(0, deferred+min(0, wanted)), Later: step.later, Stuck: stuck}
}

// fill grants free partitions to the takers of one role, and returns how many they still lack.
func fill(takers []*taker, role Role, free *partition.Set) (lacking int) {
	for _, t := range takers {
		if t.role != role || t.count >= t.share {
			continue
		}
		for p := range free.All() {
			free.Remove(p)
			t.row.Granted.Add(p)
			if t.count++; t.count == t.share {
				break
			}
		}
		lacking += t.share - t.count
	}
	return lacking
}
