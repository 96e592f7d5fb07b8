package decide

import (
	"time"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder/planner"
	"github.com/ringshard/ringshard/internal/shardlease"
)

// member is one membership, known from its Lease or from a row.
type member struct {
	clock shardlease.Clock
	// row points into the present table, whose version is rowVersion. It is nil if there is none.
	row        *protocol.Row
	rowVersion string
	joined     time.Time

	// genuine says that it has had a row or a valid report. impostor says that it has renewed
	// without one.
	genuine, impostor bool
	// established says that it has outlasted the ring's rebalanceDelay.
	established bool
	// recorded says that its end is in the history.
	recorded bool
	drain    time.Duration

	// state and role are those of the latest Step. checked says that a live read has been made
	// since the state began, and indulged that a slow one has already won it time.
	state             shardlease.State
	role              planner.Role
	checked, indulged bool

	// owed are the partitions on which a report has been due since owedSince.
	owed      partition.Set
	owedSince time.Time
}

// observe reports whether the Lease changed in a way that can change a decision.
func (m *member) observe(now time.Time, lease *protocol.Lease) bool {
	before, wasInSight := *m.clock.Lease(), m.clock.InSight()
	m.clock.Observe(now, lease)
	after := m.clock.Lease()
	if after.Version == before.Version && wasInSight {
		return false
	}
	renewed := before.Version != "" && after.Renewal != before.Renewal
	if renewed {
		m.checked, m.indulged = false, false
	}
	if after.Problem == "" {
		m.genuine = true
		m.drain = time.Duration(after.Report.DrainSeconds) * time.Second
	} else if renewed {
		m.impostor = true
	}
	if m.owed.Empty() {
		before.Report.Generation = after.Report.Generation
	}
	before.Version, before.Renewal = after.Version, after.Renewal
	return before != *after || !wasInSight || m.state != shardlease.Alive || !m.established
}

// owe takes note of what a report is due on. The time runs for as long as any partition stays due,
// so that new revocations do not extend it.
func (m *member) owe(now time.Time, due partition.Set) {
	if m.owed = m.owed.Intersect(due); m.owed.Empty() {
		m.owed, m.owedSince = due, now
	}
}

// reportDeadline returns when a shard that follows the protocol has reported or exited: after its
// drain, as long again for cancelled work, and a lease duration for writes in doubt and for delays.
func (m *member) reportDeadline() time.Time {
	return m.owedSince.Add(2*m.drain + m.clock.Duration())
}

// outlasted reports whether the member was seen renewing after it had been there for d. The mere
// passing of time would also let in a replica that crashed right after it joined.
func (m *member) outlasted(d time.Duration) bool {
	return !m.clock.Renewed().Before(m.joined.Add(d))
}

func (m *member) holds() bool { return m.row != nil && !m.row.Held().Empty() }

// lingers reports whether the member is leaving, and works on in partitions that wait for their step.
func (m *member) lingers() bool {
	report := &m.clock.Lease().Report
	return m.state == shardlease.Alive && report.Leaving && report.Step > 0 && m.row != nil && !m.row.Granted.Empty()
}

func (m *member) farewell() Reason {
	switch lease := m.clock.Lease(); {
	case lease.Version == "" || !lease.Ended():
		return EventLost
	case lease.Evicted == protocol.EvictionUnresponsive:
		return EventUnresponsive
	case lease.Evicted != "":
		return EventDied
	default:
		return EventLeft
	}
}
