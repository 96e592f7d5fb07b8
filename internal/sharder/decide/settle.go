package decide

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shardlease"
)

// census is the first live read after a table was created. Whoever holds partitions under an
// earlier table is among its Leases, or had lost its Lease by then.
type census struct {
	table types.UID
	taken time.Time
	// first says that no earlier table of this ring has granted anything. The Balanced condition is
	// the evidence: no table grants before the ring has one.
	first bool
	// longest is the longest lease duration that this sharder has met in the ring.
	longest time.Duration
}

func (c *census) take(now time.Time, table *protocol.Table, ring *v1alpha1.ControllerRing) {
	if c.table != table.UID {
		c.table, c.taken, c.first = table.UID, now, !hasBalanced(ring)
	}
}

func hasBalanced(ring *v1alpha1.ControllerRing) bool {
	return meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionBalanced) != nil
}

func (m *member) genuineDuration() time.Duration {
	if !m.genuine {
		return 0
	}
	return m.clock.Duration()
}

// cleared reports whether the member is known not to work under an earlier table.
func (r *Ring) cleared(m *member) bool {
	report := &m.clock.Lease().Report
	return m.state == shardlease.Ended ||
		report.Table == r.table.UID && report.Held.Empty() ||
		!m.genuine && (r.census.first || m.impostor)
}

// settled reports whether a new table may start to grant.
func (r *Ring) settled(now time.Time) bool {
	if r.census.table != r.table.UID || !hasBalanced(r.ring) {
		return false
	}
	if !r.census.first {
		// The lost table may have had a row whose Lease is lost too, and which this sharder never
		// saw. Its lease duration is taken to be no longer than that of its peers.
		if r.census.longest == 0 {
			return false
		}
		if until := r.census.taken.Add(r.census.longest); now.Before(until) {
			r.wakeAt(until)
			return false
		}
	}
	for _, m := range r.members {
		if !r.cleared(m) {
			return false
		}
	}
	return true
}
