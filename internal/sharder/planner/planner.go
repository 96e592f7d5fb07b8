// Package planner computes a ring's next table. It is pure: the same input gives the same plan.
//
// A plan never hands a partition from one row to another unless the first has reported it free or
// has ended. Repeated as reports come in, plans lead to shares that are within one partition
// of the weights, and move no more partitions than that takes. Package balance changes shares for load.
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
	// Leaving has everything revoked, in steps if it asks for that.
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
	// Overdue says that the next step has waited long enough for the last.
	Overdue bool
	// Recall revokes everything from every member at once, and grants nothing.
	Recall bool
}

// Plan is the next table.
type Plan struct {
	Rows []protocol.Row
	// Deferred is the number of partitions that stay with live shards until a Newcomer turns Active.
	Deferred int
	// Later is the number of partitions that are left to later steps.
	Later int
}

// taker is a member that has a share.
type taker struct {
	claim
	row    *protocol.Row
	role   Role
	report *protocol.Report
}

// Next returns the next table.
func Next(in Input) Plan {
	rows := make([]protocol.Row, 0, len(in.Members)) // Never grows: takers point into it.
	var takers, leavers []*taker
	all := partition.First(in.Partitions)
	// coming are the partitions that will be free without another revocation.
	var coming, frozen partition.Set
	free := all
	// Revocations take from the high end, which keeps the table's ranges few.
	revoke := func(row *protocol.Row, set partition.Set) {
		if !set.Empty() {
			row.Granted, row.Releasing = row.Granted.Minus(set), row.Releasing.Union(set)
			row.ReleasingSince = in.Generation + 1
		}
	}

	for i := range in.Members {
		member := &in.Members[i]
		if member.Role == Ended {
			continue
		}
		rows = append(rows, member.Row)
		row := &rows[len(rows)-1]
		if row.Releasing = row.Releasing.Minus(member.Report.Freed(in.Table, row)); row.Releasing.Empty() {
			row.ReleasingSince = 0
		}
		if !in.ByLoad || in.Recall || member.Role == Leaving {
			row.Share = 0
		}
		if row.Incoming = row.Incoming.Intersect(all); row.Share == 0 || member.Role != Active {
			row.Incoming = partition.Set{}
		}
		if in.Recall {
			revoke(row, row.Granted)
			continue
		}
		switch member.Role {
		case Leaving:
			// Steps are for the partitions that it is still working in.
			if member.Report.Step == 0 {
				revoke(row, row.Granted)
			}
			revoke(row, member.Report.Unopened(in.Table, row))
			leavers = append(leavers, &taker{row: row, report: &member.Report, claim: claim{count: row.Granted.Len()}})
			coming = coming.Union(row.Granted)
		case Frozen:
			frozen = frozen.Union(row.Granted)
		default:
			takers = append(takers, &taker{row: row, role: member.Role, report: &member.Report})
		}
		free = free.Minus(row.Held())
		coming = coming.Union(row.Releasing)
	}

	// A partition that moves for its load counts for the row that it is coming to.
	reserved := reserve(takers, &free, frozen)
	for _, t := range takers {
		t.count = t.row.Granted.Minus(reserved).Len() + t.row.Incoming.Len()
	}
	limit := cmp.Or(in.MaxPerShard, in.Partitions)
	divide(takers, in.Partitions-frozen.Len(), limit)
	wanted := fill(takers, Active, &free)
	deferred := fill(takers, Newcomer, &free)

	// Partitions that are being released will cover part of what is wanted, so that a plan which is
	// made again before the reports are in revokes nothing more.
	wanted -= coming.Minus(reserved).Len()
	for _, t := range takers {
		if t.row.Granted.Len() > limit {
			revoke(t.row, t.row.Granted.Intersect(reserved))
			over := t.row.Granted.Highest(t.row.Granted.Len() - limit)
			revoke(t.row, over)
			wanted, t.count = wanted-over.Len(), t.count-over.Len()
		}
	}

	// Leavers go first, since they cannot wait long, and one that has begun is finished.
	slices.SortStableFunc(leavers, func(a, b *taker) int { return cmp.Compare(a.count, b.count) })
	step := step{overdue: in.Overdue}
	step.follow(in.Table, leavers)
	step.follow(in.Table, takers)
	give := func(t *taker, set partition.Set) {
		revoke(t.row, set.Highest(step.take(set.Len(), int(t.report.Step))))
	}
	for _, t := range leavers {
		give(t, t.row.Granted)
	}
	for _, t := range takers {
		surplus := t.row.Granted.Minus(reserved).Highest(min(t.count-t.share, wanted))
		wanted -= surplus.Len()
		give(t, surplus.Union(t.row.Granted.Intersect(reserved)))
	}
	return Plan{Rows: rows, Deferred: max(0, deferred+min(0, wanted)), Later: step.later}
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
