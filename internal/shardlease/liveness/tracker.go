// Package liveness decides which memberships of one ring are alive, and which Leases to evict or
// remove. It does no I/O and is told the time: the caller passes in what it sees, asks Decide what to
// do, does it, and passes in the result.
//
// Nothing here relies on being the only sharder, or on a watch being current. An eviction is a
// compare-and-swap, and whatever a watch cannot prove is settled by a live read.
package liveness

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Tracker follows the memberships of the ring of one name. It outlives the ControllerRing for as long
// as a shard of that ring may be at work. The zero value is ready for use, but not for concurrent use.
type Tracker struct {
	// EveryRenewal makes SeeLease ask for a decision after ordinary renewals too.
	EveryRenewal bool
	// Passive makes Decide ask for nothing but reads.
	Passive bool

	// ring and table are the sharder's latest, and nil while there is none.
	ring  *v1alpha1.ControllerRing
	table *protocol.Table
	// members are in the order in which they became known.
	members []*Member
	byUID   map[types.UID]*Member
	longest time.Duration

	// asked counts the calls of Relist, and answered those that a later live read has served.
	asked, answered int
	// outage says that the last live read, or an eviction, failed.
	outage bool
	// unjudged says that a live read has been answered since the latest Decide.
	unjudged bool
	due      bool
	pending  *Request
	retry    [verbs]Backoff
}

// Members returns the memberships, in the states of the latest Decide. They must not be changed.
func (t *Tracker) Members() []*Member { return t.members }

// Member returns the membership of a Lease, or nil. Each row of the table has one.
func (t *Tracker) Member(lease types.UID) *Member { return t.byUID[lease] }

// LongestDuration returns the longest lease duration that a shard has been seen to have.
func (t *Tracker) LongestDuration() time.Duration { return t.longest }

// Idle reports whether there is nothing left to remember.
func (t *Tracker) Idle() bool {
	return t.ring == nil && t.table == nil && len(t.members) == 0 && t.pending == nil
}

// Due reports whether FollowRing, FollowTable, Relist or SeePod has asked for a decision since the latest Decide.
func (t *Tracker) Due() bool { return t.due }

// Relist asks for a live read of the Leases. One that is under way does not count.
func (t *Tracker) Relist() { t.asked, t.due = t.asked+1, true }

// Forget drops all that was seen of the Leases but their identity, and asks for a live read.
func (t *Tracker) Forget(now time.Time) {
	for _, m := range t.members {
		*m = Member{Clock: Expect(*m.Lease()), State: Missing, Joined: now}
	}
	t.Relist()
}

// Listed reports whether the Leases have been read since the latest Relist.
func (t *Tracker) Listed() bool { return t.answered == t.asked }

// FollowRing takes the latest ControllerRing, or nil.
func (t *Tracker) FollowRing(ring *v1alpha1.ControllerRing) {
	if ring != nil && (t.ring == nil || t.ring.UID != ring.UID) {
		t.Relist() // Leases that came before the ring were ignored.
	}
	t.ring, t.due = ring, true
}

// FollowTable takes the latest table, or nil. Each row stands for a membership, Lease or no Lease.
func (t *Tracker) FollowTable(now time.Time, table *protocol.Table) {
	t.table, t.due = table, true
	for _, m := range t.members {
		m.Row = nil
	}
	if table == nil {
		return
	}
	for i := range table.Rows {
		row := &table.Rows[i]
		m := t.byUID[row.LeaseUID]
		if m == nil {
			m = t.track(now, &protocol.Lease{
				Namespace: table.LeaseNamespace, Name: protocol.LeaseName(table.Ring, row.Shard),
				UID: row.LeaseUID, Shard: row.Shard, Duration: row.LeaseDuration,
			})
		}
		m.Row, m.Valid = row, true
	}
}

// SeeLease takes note of a version of a Lease with the ring's label. It reports whether a decision is
// due, which it is not after an ordinary renewal.
func (t *Tracker) SeeLease(now time.Time, lease *protocol.Lease) (due bool) {
	m := t.byUID[lease.UID]
	if m == nil {
		if t.ring == nil || lease.Namespace != t.ring.Spec.LeaseNamespace {
			return false
		}
		m = t.track(now, lease)
	}
	return m.observe(now, lease) || t.EveryRenewal
}

// LoseLease takes note that a Lease was deleted or lost the ring's label, in the version given.
func (t *Tracker) LoseLease(now time.Time, lease *protocol.Lease) {
	if m := t.byUID[lease.UID]; m != nil {
		m.observe(now, lease)
		m.Lose()
	}
}

func (t *Tracker) track(now time.Time, lease *protocol.Lease) *Member {
	if t.byUID == nil {
		t.byUID = map[types.UID]*Member{}
	}
	m := &Member{Clock: Expect(*lease), State: Missing, Joined: now}
	t.members, t.byUID[lease.UID] = append(t.members, m), m
	return m
}
