package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder/planner"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

// stepPatience is the longest that a step of a move waits for the one before, so that a shard which
// cannot load its partitions slows a rebalance down but does not stop it.
const stepPatience = 5 * time.Second

// Decision is the outcome of Decide.
type Decision struct {
	// Request is what to do now, or nil. Its result must go to Done before the next decision.
	Request *Request
	// Wake is when the next decision is due if nothing is seen until then. It is zero for never.
	Wake time.Time
	// Status is nil while the ring has none to show, or is about to change.
	Status *Status
	Events []Event
	// Handovers are the times that the hand-overs took which have ended since the last decision.
	Handovers []time.Duration
	// Loads come with each Status.
	Loads []ShardLoad
}

// Decide says what to do next. It is also due after each decision of the ring's tracker.
func (r *Ring) Decide(now time.Time) Decision {
	r.alarm = liveness.Alarm{}
	// A shard that only seems silent, or is not known yet, should change neither table nor status.
	checking := r.leases.Checking()
	if !checking && r.first.done.IsZero() && r.leases.Listed() {
		r.first.done = now
	}

	var next *protocol.Table
	var plan planner.Plan
	if !checking && r.table.Serves(r.ring) {
		next, plan = r.plan(now)
	}
	d := Decision{Request: r.request(now, next), Events: r.events}
	r.events = nil
	if !checking && r.ring != nil && d.Request == nil {
		d.Status, d.Handovers = r.status(now, next != nil, &plan)
		d.Loads = r.loads()
	}
	d.Wake = r.alarm.Time
	return d
}

// plan returns the table that should replace the present one, or nil if that is right as it is.
func (r *Ring) plan(now time.Time) (next *protocol.Table, plan planner.Plan) {
	in := planner.Input{Table: r.table.UID, Generation: r.table.Generation, Partitions: r.table.Partitions, ByLoad: r.byLoad(), Whole: r.table.Whole}
	if limit := r.ring.Spec.MaxPartitionsPerShard; limit != nil {
		in.MaxPerShard = int(*limit)
	}
	r.assignRoles(now)
	r.change = r.cacheChange()
	in.Recall = r.change == changeUnderWay
	if r.table.Settling && !r.settled(now) {
		return nil, plan
	}

	// Rows keep their order, so that two sharders make the same plan and leave it alone.
	members := make([]planner.Member, 0, len(r.leases.Members()))
	for i := range r.table.Rows {
		m := r.leases.Member(r.table.Rows[i].LeaseUID)
		member := planner.Member{Row: *m.Row, Role: r.roles[m], Report: m.Lease().Report}
		if m.Row.Held().Empty() && m.State == liveness.Alive && !r.pooling.pruned {
			member.Row.Pool = member.Report.Pool.Selector
		}
		members = append(members, member)
	}
	for _, m := range r.leases.Members() {
		if m.Row == nil && r.available(m) && len(members) < protocol.MaxRows {
			lease := m.Lease()
			row := protocol.Row{Shard: lease.Shard, LeaseUID: lease.UID, LeaseDuration: m.Duration(), Pool: lease.Report.Pool.Selector}
			members = append(members, planner.Member{Row: row, Role: r.roles[m], Report: lease.Report})
		}
	}

	in.Overdue = !r.stepDue.IsZero() && !now.Before(r.stepDue)
	plan = r.planPools(now, in, members)
	if plan.Later == 0 {
		r.stepDue = time.Time{}
	} else if !in.Overdue {
		r.stepDue = cmp.Or(r.stepDue, now.Add(stepPatience))
		r.alarm.Set(r.stepDue)
	}
	flip := in.Recall && !slices.ContainsFunc(plan.Rows, func(row protocol.Row) bool { return !row.Held().Empty() })
	sides := r.planSides(plan.Rows)
	if !flip && !r.table.Settling && slices.Equal(plan.Rows, r.table.Rows) && sides == r.table.Sides {
		return nil, plan
	}
	next = new(*r.table)
	next.Settling, next.Rows, next.Sides = false, plan.Rows, sides
	if flip {
		next.Whole, next.Written, next.Accounted = !next.Whole, "", partition.Set{}
	} else {
		next.Written, next.Accounted = account(r.table, r.releases())
	}
	r.accountForSides(next)
	return next, plan
}
