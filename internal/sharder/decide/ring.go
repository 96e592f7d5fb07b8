// Package decide makes the sharder's decisions for one ring. It does no I/O and is told the time:
// the caller passes in what it sees, asks Step what to do, does it, and passes in the result.
//
// Nothing here relies on being the only sharder, or on a watch being current. Every write is a
// compare-and-swap, and whatever a watch cannot prove is settled by a live read.
package decide

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shardlease"
)

// Ring is what one sharder knows about the ring of one name. It outlives the ControllerRing for as
// long as a shard of that ring may be at work. It is not safe for concurrent use.
type Ring struct {
	// ring and table are nil while there is none. The versions stay, to tell old news from new.
	ring                      *v1alpha1.ControllerRing
	table                     *protocol.Table
	ringVersion, tableVersion string
	// watchedRing and watchedTable are the ones that the watches know of, and so will tell the end of.
	watchedRing, watchedTable types.UID
	lastRead                  time.Time

	// members are in the order in which they became known.
	members []*member
	byUID   map[types.UID]*member

	census    census
	history   history
	handovers handovers
	// stepDue is when the next step of a move waits no longer. It is zero while none waits.
	stepDue time.Time
	// lingered is when a leaver was last seen working on.
	lingered time.Time

	// unsure asks for a live read. outage says that the last one, or an eviction, failed.
	unsure, outage bool
	// orphan is a table that a live read has shown not to serve its ring.
	orphan types.UID
	retry  [verbs]backoff

	wake   time.Time
	events []Event
}

// New returns a Ring that has seen nothing yet.
func New() *Ring {
	return &Ring{byUID: map[types.UID]*member{}}
}

// Object returns the ControllerRing, or nil. It must not be changed.
func (r *Ring) Object() *v1alpha1.ControllerRing { return r.ring }

// Idle reports whether there is nothing left to remember.
func (r *Ring) Idle() bool { return r.ring == nil && r.table == nil && len(r.members) == 0 }

// SeeRing takes a version of the ControllerRing from a watch. One that is being deleted counts as gone.
func (r *Ring) SeeRing(ring *v1alpha1.ControllerRing) {
	r.watchedRing = ring.UID
	r.mergeRing(ring)
}

func (r *Ring) mergeRing(ring *v1alpha1.ControllerRing) {
	if !protocol.Newer(ring.ResourceVersion, r.ringVersion) {
		return
	}
	if r.ring == nil || r.ring.UID != ring.UID {
		r.history, r.handovers = history{}, nil
		r.unsure = true // Leases that came before the ring were ignored.
	}
	r.ring, r.ringVersion = ring, ring.ResourceVersion
	if ring.DeletionTimestamp != nil {
		r.ring = nil
	}
}

// LoseRing takes note that the ControllerRing with this UID was deleted.
func (r *Ring) LoseRing(uid types.UID) {
	if r.watchedRing == uid {
		r.watchedRing = ""
	}
	if r.ring != nil && r.ring.UID == uid {
		r.ring = nil
	}
}

// SeeTable takes a version of the table from a watch.
func (r *Ring) SeeTable(now time.Time, table *protocol.Table) {
	r.watchedTable = table.UID
	r.mergeTable(now, table)
}

func (r *Ring) mergeTable(now time.Time, table *protocol.Table) {
	if !protocol.Newer(table.Version, r.tableVersion) {
		return
	}
	continued := r.table != nil && r.table.UID == table.UID
	var generation int64
	if continued {
		generation = r.table.Generation
	}
	r.table, r.tableVersion = table, table.Version
	for i := range table.Rows {
		row := &table.Rows[i]
		m := r.byUID[row.LeaseUID]
		if m == nil {
			m = r.track(now, &protocol.Lease{
				Namespace: table.LeaseNamespace, Name: protocol.LeaseName(table.Ring, row.Shard),
				UID: row.LeaseUID, Shard: row.Shard, Duration: row.LeaseDuration,
			})
		}
		if continued && m.row == nil {
			r.announce(m, row.Shard, EventJoined)
		}
		if row.ReleasingSince > generation {
			r.stepDue = time.Time{}
		}
		// A shard that was at work before this sharder came is no newcomer.
		m.established = m.established || !continued && !row.Granted.Empty()
		m.row, m.rowVersion, m.genuine = row, table.Version, true
	}
	for _, m := range r.members {
		if m.row != nil && m.rowVersion != table.Version {
			if continued {
				r.announce(m, m.row.Shard, m.farewell())
			}
			m.row = nil
		}
	}
}

// LoseTable takes note that the table with this UID was deleted.
func (r *Ring) LoseTable(uid types.UID) {
	if r.watchedTable == uid {
		r.watchedTable = ""
	}
	if r.table != nil && r.table.UID == uid {
		r.table = nil
		for _, m := range r.members {
			m.row = nil
		}
	}
}

// SeeLease takes note of a version of a Lease with the ring's label. It reports whether a Step is
// due, which it is not after an ordinary renewal.
func (r *Ring) SeeLease(now time.Time, lease *protocol.Lease) (step bool) {
	m := r.byUID[lease.UID]
	if m == nil {
		if r.ring == nil || lease.Namespace != r.ring.Spec.LeaseNamespace {
			return false
		}
		m = r.track(now, lease)
	}
	return m.observe(now, lease)
}

// LoseLease takes note that a Lease was deleted or lost the ring's label, in the version given.
func (r *Ring) LoseLease(now time.Time, lease *protocol.Lease) {
	if m := r.byUID[lease.UID]; m != nil {
		m.observe(now, lease)
		m.clock.Lose()
	}
}

func (r *Ring) track(now time.Time, lease *protocol.Lease) *member {
	m := &member{clock: shardlease.Expect(*lease), joined: now}
	r.members, r.byUID[lease.UID] = append(r.members, m), m
	return m
}

// wakeAt asks for a Step at t, unless t is zero.
func (r *Ring) wakeAt(t time.Time) {
	if !t.IsZero() && (r.wake.IsZero() || t.Before(r.wake)) {
		r.wake = t
	}
}
