// Package planner computes a ring's next table. It is pure: the same input gives the same plan.
//
// A plan never hands a partition from one row to another unless the first has reported it free or
// has ended. Repeated as reports come in, plans lead to shares that differ by at most one
// partition, and move no more partitions than that takes.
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
	row         *protocol.Row
	role        Role
	report      *protocol.Report
	load, share int
}

// Next returns the next table.
func Next(in Input) Plan {
	rows := make([]protocol.Row, 0, len(in.Members)) // Never grows: takers point into it.
	takers := make([]taker, 0, len(in.Members))
	var leavers []taker
	free := partition.First(in.Partitions)
	shared, coming := in.Partitions, 0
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
			leavers = append(leavers, taker{row: row, report: &member.Report, load: row.Granted.Len()})
			coming += row.Granted.Len()
		case Frozen:
			shared -= row.Granted.Len()
		default:
			takers = append(takers, taker{row: row, role: member.Role, report: &member.Report, load: row.Granted.Len()})
		}
		free = free.Minus(row.Held())
		coming += row.Releasing.Len()
	}

	limit := cmp.Or(in.MaxPerShard, in.Partitions)
	divide(takers, shared, limit)
	wanted := fill(takers, Active, &free)
	deferred := fill(takers, Newcomer, &free)

	// Partitions that are being released will cover part of what is wanted, so that a plan which is
	// made again before the reports are in revokes nothing more.
	wanted -= coming
	for i := range takers {
		if t := &takers[i]; t.load > limit {
			revoke(t.row, t.row.Granted.Highest(t.load-limit))
			wanted -= t.load - limit
			t.load = limit
		}
	}

	// Leavers go first, since they cannot wait long, and one that has begun is finished.
	slices.SortStableFunc(leavers, func(a, b taker) int { return cmp.Compare(a.load, b.load) })
	step := step{overdue: in.Overdue}
	step.follow(in.Table, leavers)
	step.follow(in.Table, takers)
	for _, t := range leavers {
		revoke(t.row, t.row.Granted.Highest(step.take(t.load, int(t.report.Step))))
	}
	for i := 0; i < len(takers) && wanted > 0; i++ {
		if t := &takers[i]; t.load > t.share {
			n := min(t.load-t.share, wanted)
			revoke(t.row, t.row.Granted.Highest(step.take(n, int(t.report.Step))))
			wanted -= n
		}
	}
	return Plan{Rows: rows, Deferred: max(0, deferred+min(0, wanted)), Later: step.later}
}

// divide gives each taker its share of total. What does not divide evenly goes first to those that
// have it already, and then to the emptiest, so that one newcomer inherits all of one leaver's.
func divide(takers []taker, total, limit int) {
	if len(takers) == 0 {
		return
	}
	base, extra := total/len(takers), total%len(takers)
	rank := func(t taker) int {
		if t.load > base {
			return -t.load
		}
		return t.load
	}
	slices.SortStableFunc(takers, func(a, b taker) int { return cmp.Compare(rank(a), rank(b)) })
	for i := range takers {
		takers[i].share = min(base, limit)
		if i < extra {
			takers[i].share = min(base+1, limit)
		}
	}
}

// fill grants free partitions to the takers of one role, and returns how many they still lack.
func fill(takers []taker, role Role, free *partition.Set) (lacking int) {
	for i := range takers {
		t := &takers[i]
		if t.role != role || t.load >= t.share {
			continue
		}
		for p := range free.All() {
			free.Remove(p)
			t.row.Granted.Add(p)
			if t.load++; t.load == t.share {
				break
			}
		}
		lacking += t.share - t.load
	}
	return lacking
}
