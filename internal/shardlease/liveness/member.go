package liveness

import (
	"time"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Member is one membership, known from its Lease or from a row.
type Member struct {
	Clock
	// State is that of the latest Decide.
	State State
	// Row points into the present table. It is nil if there is none.
	Row    *protocol.Row
	Joined time.Time
	// Valid says that it has had a row or a valid report. RenewedInvalid says that it has renewed
	// without a valid report.
	Valid, RenewedInvalid bool

	// drains is the longest that it can take to end its work in a partition.
	drains      time.Duration
	termination termination
	// checked says that a live read has been made since the state began, and excused that a slow one
	// has already won it time.
	checked, excused bool
	// owed are the partitions on which a report has been due since owedSince.
	owed      partition.Set
	owedSince time.Time
}

// observe reports whether the Lease changed in a way that can change a decision.
func (m *Member) observe(now time.Time, lease *protocol.Lease) bool {
	before, wasInSight := *m.Lease(), m.InSight()
	m.Observe(now, lease)
	after := m.Lease()
	if after.Version == before.Version && wasInSight {
		return false
	}
	renewed := before.Version != "" && after.Renewal != before.Renewal
	if renewed {
		m.checked, m.excused = false, false
	}
	if after.Problem == "" {
		m.Valid = true
		// A drain, as long again for cancelled work, and before both an offer.
		drain := time.Duration(after.Report.DrainSeconds) * time.Second
		if m.drains = 2 * drain; after.Report.Offers {
			m.drains += drain
		}
	} else if renewed {
		m.RenewedInvalid = true
	}
	if m.owed.Empty() {
		before.Report.Generation = after.Report.Generation
	}
	// Load is read at the sharder's own pace, once it knows that there is any.
	if was, is := &before.Report.Load, &after.Report.Load; was.Busy != "" || is.Busy == "" && was.Workers == is.Workers {
		*was = *is
	}
	before.Version, before.Renewal = after.Version, after.Renewal
	return before != *after || !wasInSight || m.State != Alive
}

// HoldsNothing reports whether the member has reported on the table, with no partition held.
func (m *Member) HoldsNothing(table *protocol.Table) bool {
	report := &m.Lease().Report
	return report.Table == table.UID && report.Held.Empty()
}

// owes returns the partitions on which the table waits for the member's report.
func (m *Member) owes(table *protocol.Table) (due partition.Set) {
	switch report := &m.Lease().Report; {
	case table.Settling && m.Valid && !m.HoldsNothing(table):
		due.Add(0) // What it holds is counted in another table's partitions.
	case m.Row != nil:
		due = m.Row.Releasing.Minus(report.Freed(table.UID, m.Row)).Minus(report.Declined(table.UID, m.Row)).Union(report.Untaken(table.UID, m.Row))
		// A generation that moves namespaces is timed as the partition of its number would be.
		for name := range report.Unreleased(table, m.Row).Delete(report.Namespaces.Pinned.List()...) {
			due.Add(int(table.Sides.Of(name).ReleasingSince % partition.Max))
		}
		if since := table.Sides.Changed(); report.Generation < since && !m.Row.Held().Empty() {
			due.Add(int(since % partition.Max))
		}
	}
	return due
}

// owe takes note of what a report is due on. The time runs for as long as any partition stays due,
// so that new revocations do not extend it.
func (m *Member) owe(now time.Time, due partition.Set) {
	if m.owed = m.owed.Intersect(due); m.owed.Empty() {
		m.owed, m.owedSince = due, now
	}
}

// eviction has every ground for ending a membership, and returns the one that holds now, if any. A
// ground must prove that the shard has stopped, or else have a wait in Clock.Observe.
func (m *Member) eviction(now time.Time, alarm *Alarm) protocol.Eviction {
	if m.terminated() && m.InSight() && alarm.Reached(now, m.termination.seen.Add(protocol.LastWriteWait(m.Duration()))) {
		return protocol.EvictionTerminated
	}
	if m.State == Expired && m.checked {
		return protocol.EvictionExpired
	}
	// A shard that follows the protocol has reported or exited after its drains, and a lease duration
	// for writes in doubt and for delays.
	if m.State == Alive && !m.owed.Empty() && alarm.Reached(now, m.owedSince.Add(m.drains+m.Duration())) {
		return protocol.EvictionUnresponsive
	}
	return ""
}
