// Package decide makes the decisions about one ring's table. It does no I/O and is told the time: the
// caller passes in what it sees, asks Decide what to do, does it, and passes in the result. Who is alive
// is for the ring's liveness.Tracker to say.
//
// Nothing here relies on being the only sharder, or on a watch being current. Every write is a
// compare-and-swap, and whatever a watch cannot prove is settled by a live read.
package decide

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder/planner"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

// Ring is what one sharder knows about the ring of one name. It is not safe for concurrent use, nor
// for use at the same time as its tracker.
type Ring struct {
	// ring and table are nil while there is none. The versions stay, to tell old news from new.
	ring                      *v1alpha1.ControllerRing
	table                     *protocol.Table
	ringVersion, tableVersion string
	// watchedRing and watchedTable are the ones that the watches know of, and so will tell the end of.
	watchedRing, watchedTable types.UID
	lastRead                  time.Time
	// watchedVersion is the table's latest from the watch, which only a restore takes back.
	watchedVersion string

	// leases is told of every change of ring and table.
	leases *liveness.Tracker
	// roles are those of the latest plan. established are the Leases that have outlasted rebalanceDelay.
	roles       map[*liveness.Member]planner.Role
	established map[types.UID]bool
	// unable are the shards of the latest plan that cannot work in the table's mode.
	unable []*liveness.Member
	// drained are those that the ring names to be kept empty.
	drained []*liveness.Member
	// lesser are the shards that serve fewer resources than another.
	lesser map[types.UID]lesser
	change cacheChange

	first     firstRead
	handovers handovers
	service   service
	// pools has the ordinary shards too, under "".
	pools   map[string]*pool
	pooling pooling
	// overlaps are those of SeeOverlaps.
	overlaps []string
	// stepDue is when the next step of a move waits no longer. It is zero while none waits.
	stepDue time.Time
	// lastStopping is when a leaver was last seen working on.
	lastStopping time.Time

	// unsure asks for a live read.
	unsure bool
	// orphan is a table that a live read has shown not to serve its ring.
	orphan types.UID
	retry  [verbs]retry

	alarm  liveness.Alarm
	events []Event
}

// New returns a Ring that has seen nothing yet.
func New(leases *liveness.Tracker) *Ring {
	return &Ring{leases: leases, roles: map[*liveness.Member]planner.Role{}, established: map[types.UID]bool{}}
}

// Object returns the ControllerRing, or nil. It must not be changed.
func (r *Ring) Object() *v1alpha1.ControllerRing { return r.ring }

// Idle reports whether there is nothing left to remember. Until then its tracker is not idle either.
func (r *Ring) Idle() bool { return r.ring == nil && r.table == nil }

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
		r.handovers, r.pools, r.unsure = nil, map[string]*pool{}, true
	}
	r.ring, r.ringVersion = ring, ring.ResourceVersion
	if ring.DeletionTimestamp != nil {
		r.ring = nil
	}
	r.leases.FollowRing(r.ring)
}

// LoseRing takes note that the ControllerRing with this UID was deleted.
func (r *Ring) LoseRing(uid types.UID) {
	if r.watchedRing == uid {
		r.watchedRing = ""
	}
	if r.ring != nil && r.ring.UID == uid {
		r.ring = nil
		r.leases.FollowRing(nil)
	}
}

// SeeTable takes a version of the table from a watch.
func (r *Ring) SeeTable(now time.Time, table *protocol.Table) {
	r.unsure = r.unsure || protocol.After(r.watchedVersion, table.Version)
	r.watchedTable, r.watchedVersion = table.UID, table.Version
	r.mergeTable(now, table)
}

func (r *Ring) mergeTable(now time.Time, table *protocol.Table) {
	if !protocol.Newer(table.Version, r.tableVersion) {
		return
	}
	previous := r.table
	r.table, r.tableVersion = table, table.Version
	r.leases.FollowTable(now, table)

	continued := previous != nil && previous.UID == table.UID
	if continued {
		r.announce(previous)
	}
	for i := range table.Rows {
		row := &table.Rows[i]
		if !continued || row.ReleasingSince > previous.Generation {
			r.stepDue = time.Time{}
		}
		// A shard that was at work before this sharder came is no newcomer.
		if !continued && !row.Granted.Empty() {
			r.established[row.LeaseUID] = true
		}
	}
}

// LoseTable takes note that the table with this UID was deleted.
func (r *Ring) LoseTable(now time.Time, uid types.UID) {
	if r.watchedTable == uid {
		r.watchedTable = ""
	}
	if r.table != nil && r.table.UID == uid {
		r.table = nil
		r.leases.FollowTable(now, nil)
	}
}
