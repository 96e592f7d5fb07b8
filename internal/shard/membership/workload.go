// Package membership is a shard's side of the hand-over protocol: it joins a ring, renews its Lease,
// follows the table, reports what it holds and fences itself. What it means to work on a partition
// is left to a Workload.
package membership

import (
	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Grant is what a Workload may work on.
type Grant struct {
	// Ring is the ring that the table belongs to. Its UID changes only after a Grant with no
	// partitions, once Busy was empty. It is nil until the ring is first seen, and stays the last one
	// seen while the ring is gone. It must not be changed.
	Ring *v1alpha1.ControllerRing
	// Partitions are those to load and work on.
	Partitions partition.Set
	// Offered are those of them that the shard is asked to give up. The workload starts nothing new there,
	// and yields each as soon as it is quiet. It is empty unless Options.Offers is set.
	Offered partition.Set
	// Pinned are those of them that were not yielded when their offer ran out. The workload works on in them.
	Pinned partition.Set
	// Stopping says that the process is shutting down. Nothing is offered or pinned then, and the workload cancels
	// a partition's reconciles as soon as it is taken out of Partitions, but lets them write until they return.
	Stopping bool
	// Fenced says that the Lease could not be renewed in time. No work may start, but what is loaded
	// can stay: a later Grant either lifts the fence, if nobody else can have held the partitions
	// meanwhile, or takes them all away.
	Fenced bool
	// Whole is the ring's mode. Written and Accounted are the table's, for the barrier.
	Whole     bool
	Written   protocol.Written
	Accounted partition.Set
	// Sides says in which namespaces the partitions count. It must not be changed.
	Sides *protocol.Sides
}

// Progress is how far a Workload has come with its grant. The zero value suits one that loads nothing.
type Progress struct {
	// Loading are the granted partitions that are not ready for work yet.
	Loading partition.Set
	// Yielded are the offered partitions that the workload has closed for good. It yields none that the latest
	// Grant does not offer, and lists each until a Grant has left it out of Partitions. From then on it drains as
	// any other. What is not listed after an Assign that ended its offer is still open.
	Yielded partition.Set
	// Declined are those of Grant.Offered that waiting will not make quiet. Their offers end early.
	Declined partition.Set
	// Quiet are those of Grant.Pinned whose cause has gone.
	Quiet partition.Set
	// Pins is for people, and under 1,000 bytes: a line for each cause of a pin, with its count, its place
	// in the code, and what would free it. While Grant.Stopping it may name background work although nothing is
	// pinned: the sharder then keeps the shard's partitions for its replacement.
	Pins string
	// Namespaces answers Grant.Sides, and Pool is what the shard's selector matches.
	Namespaces protocol.Namespaces
	Pool       protocol.Pool
	// Step is the most partitions that should be taken away at a time, or 0 for no limit. A workload
	// that sets it goes on working after a stop, until its partitions have been revoked.
	Step int
	// Written covers every write whose work is no longer Busy.
	Written protocol.Written
	Serves  protocol.Serves
	// Health goes out with the next renewal. Its Fenced is not the workload's to set.
	Health protocol.Health
	// Load and Cached also go out with the next renewal. They are zero for a workload that cannot measure them.
	Load   protocol.Load
	Cached protocol.Cached
	// Plan does too, cut to protocol.MaxPlan bytes.
	Plan string
}

// Standby marks a reason for not working that is no fault, so that the process counts as ready.
type Standby struct{ error }

// StandBy returns a Standby.
func StandBy(why error) error { return Standby{why} }

// Workload works on partitions. A Member calls it from one goroutine, and no method may block.
type Workload interface {
	// Ready returns why the workload cannot work yet. The Member joins only once it is nil, and
	// asks again at each Wake.
	Ready() error
	// Assign replaces the grant. From its return on, no work starts outside the grant.
	Assign(Grant)
	// Busy returns the partitions in which work is still running although the grant no longer allows
	// any: those outside it, and those inside it too while it is fenced. The workload calls
	// Member.Wake when the set shrinks.
	Busy() partition.Set
	// Progress is asked at each Wake. The workload calls Member.Wake when Loading shrinks, or Yielded grows.
	Progress() Progress
	// Abort cancels the work that is running in the given partitions.
	Abort(partition.Set)
}
