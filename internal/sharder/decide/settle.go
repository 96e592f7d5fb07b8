package decide

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

// firstRead is the first live read after a table was created: of the table, the ring and the Leases, in
// this order. Whoever holds partitions under an earlier table is among those Leases, or had lost its
// Lease by then.
type firstRead struct {
	table types.UID
	// done is zero until the Leases have been read too.
	done time.Time
	// newRing says that no earlier table of this ring has granted anything. The Balanced condition is
	// the evidence: no table grants before the ring has one.
	newRing bool
}

func hasBalanced(ring *v1alpha1.ControllerRing) bool {
	return meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionBalanced) != nil
}

func (r *Ring) firstReadDone() bool { return r.first.table == r.table.UID && !r.first.done.IsZero() }

// blocks reports whether the member may be working under an earlier table.
func (r *Ring) blocks(m *liveness.Member) bool {
	noShard := !m.Valid && (r.first.newRing || m.RenewedInvalid)
	return m.State != liveness.Ended && !m.HoldsNothing(r.table) && !noShard
}

// settled reports whether a new table may start to grant.
func (r *Ring) settled(now time.Time) bool {
	if !r.firstReadDone() || !hasBalanced(r.ring) {
		return false
	}
	// A lost table may have had a row whose Lease is lost too, and which this sharder never saw. Its
	// lease duration is taken to be no longer than that of its peers.
	longest := r.leases.LongestDuration()
	if !r.first.newRing && (longest == 0 || !r.alarm.Reached(now, r.first.done.Add(longest))) {
		return false
	}
	return !slices.ContainsFunc(r.leases.Members(), r.blocks)
}
