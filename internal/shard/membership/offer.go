package membership

import (
	"time"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

// narrow takes from the workload what is neither granted nor offered, and what it has yielded.
//
// It adds nothing. So an offered partition stays only if it has been the workload's ever since it was
// granted: every report since has held it, and no table can have given it to another, however many were skipped.
func (m *Machine) narrow(now time.Time, granted partition.Set) {
	before, next := m.grant, m.grant
	row := m.row()
	mayDecline := m.opts.Offers && row != nil && !m.current.leaving && !m.inOtherMode()
	var offered partition.Set
	if mayDecline {
		offered = row.Offered.Intersect(before.Partitions)
	}
	next.Stopping, next.Partitions = m.stopping, before.Partitions.Intersect(granted.Union(offered))
	next.Offered, next.Pinned = offered.Minus(before.Pinned), before.Pinned.Intersect(next.Partitions)
	if !mayDecline {
		next.Pinned = partition.Set{}
	}
	if !before.Offered.Empty() {
		next.Offered = next.Offered.Minus(m.workload.Progress().Declined.Intersect(before.Offered))
	}
	for i := range m.offers {
		if o := &m.offers[i]; !now.Before(o.until) {
			next.Offered = next.Offered.Minus(o.partitions)
		}
	}
	m.assign(next)

	if !before.Offered.Union(next.Offered).Union(next.Pinned).Empty() {
		// Read after Assign, this is the last word on each offer that has ended.
		progress := m.workload.Progress()
		next.Partitions, next.Offered = next.Partitions.Minus(progress.Yielded), next.Offered.Minus(progress.Yielded)
		if mayDecline {
			// A pin lasts until the table has answered it. Otherwise the sharder might never see it, and wait on.
			next.Pinned = next.Pinned.Minus(progress.Quiet.Minus(offered))
			next.Pinned = next.Pinned.Union(before.Offered.Minus(next.Offered)).Intersect(next.Partitions)
		}
		m.assign(next)
	}
	if m.offers.follow(now, next.Offered, m.opts.DrainTimeout); len(m.offers) > 0 {
		m.wakeAt(m.offers[0].until)
	}
}
