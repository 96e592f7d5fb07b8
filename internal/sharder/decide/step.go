package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder/planner"
	"github.com/ringshard/ringshard/internal/shardlease"
)

// stepPatience is the longest that a step of a move waits for the one before, so that a shard which
// cannot load its partitions slows a rebalance down but does not stop it.
const stepPatience = 5 * time.Second

// Decision is the outcome of a Step.
type Decision struct {
	// Request is what to do now, or nil. Its result must go to Done before the next Step.
	Request *Request
	// Wake is when the next Step is due if nothing is seen until then. It is zero for never.
	Wake time.Time
	// Status is nil while the ring has none to show, or is about to change.
	Status *Status
	Events []Event
	// Handovers are the times that the hand-overs took which have ended since the last Step.
	Handovers []time.Duration
}

// Step decides what to do next.
func (r *Ring) Step(now time.Time) Decision {
	r.wake = time.Time{}
	r.judge(now)
	r.history.expire(now)

	var next *protocol.Table
	var plan planner.Plan
	if r.table.Serves(r.ring) {
		next, plan = r.plan(now)
	}
	d := Decision{Request: r.request(now, next), Events: r.events}
	r.events = nil
	if r.ring != nil && d.Request == nil {
		d.Status, d.Handovers = r.status(now, next != nil, &plan)
	}
	d.Wake = r.wake
	return d
}

// judge brings each member's state up to date, and forgets those of which nothing is left.
func (r *Ring) judge(now time.Time) {
	serving := r.table.Serves(r.ring)
	r.members = slices.DeleteFunc(r.members, func(m *member) bool {
		state, until := m.clock.State(now)
		r.wakeAt(until)
		if state != m.state {
			m.state, m.checked = state, false
		}
		r.census.longest = max(r.census.longest, m.genuineDuration())

		var due partition.Set
		switch {
		case !serving:
		case r.table.Settling && !r.cleared(m):
			due.Add(0) // What it holds is counted in another table's partitions.
		case m.row != nil:
			due = m.row.Releasing.Union(m.clock.Lease().Report.Untaken(r.table.UID, m.row))
		}
		m.owe(now, due)

		if state == shardlease.Ended && !m.recorded {
			m.recorded = true
			if serving && m.holds() {
				r.history.record(now, m)
			}
		}
		forget := state == shardlease.Ended && m.row == nil && !m.clock.InSight()
		if forget {
			delete(r.byUID, m.clock.Lease().UID)
		}
		return forget
	})
}

// request picks the most urgent request. next is the table to write, if any.
func (r *Ring) request(now time.Time, next *protocol.Table) *Request {
	if r.needsRead(now) && r.due(now, Read) {
		return r.read(now)
	}
	if req := r.eviction(now); req != nil {
		return req
	}
	switch {
	case next != nil && r.due(now, UpdateTable):
		return &Request{Verb: UpdateTable, Table: next}
	case r.table == nil && r.ring != nil && r.due(now, CreateTable):
		return &Request{Verb: CreateTable, Table: protocol.NewTable(r.ring)}
	case r.table != nil && r.table.UID == r.orphan && r.due(now, DeleteTable):
		return &Request{Verb: DeleteTable, Table: r.table}
	}
	// An ended Lease is the proof that frees its row, so it goes only after the row has.
	for _, m := range r.members {
		if m.state == shardlease.Ended && m.row == nil && r.due(now, DeleteLease) {
			return &Request{Verb: DeleteLease, Lease: new(*m.clock.Lease())}
		}
	}
	return nil
}

func (r *Ring) needsRead(now time.Time) bool {
	// A watch that has missed an object's creation may miss its deletion too.
	if r.ring != nil && r.ring.UID != r.watchedRing || r.table != nil && r.table.UID != r.watchedTable {
		next := r.lastRead.Add(unwatchedRead)
		if !now.Before(next) {
			return true
		}
		r.wakeAt(next)
	}
	switch {
	case r.unsure, r.outage:
		return true
	case r.table == nil, r.table.UID == r.orphan:
	case !r.table.Serves(r.ring), r.table.Settling && r.census.table != r.table.UID:
		return true
	}
	// Silence may be the fault of the watch or of the API server, and not the shard's.
	return slices.ContainsFunc(r.members, func(m *member) bool {
		return m.state == shardlease.Missing || !m.checked && (m.state == shardlease.Late || m.state == shardlease.Expired)
	})
}

func (r *Ring) eviction(now time.Time) *Request {
	if r.unsure || r.outage {
		return nil
	}
	for _, m := range r.members {
		var why protocol.Eviction
		switch {
		case m.state == shardlease.Expired && m.checked:
			why = protocol.EvictionExpired
		case m.state != shardlease.Alive || m.owed.Empty():
			continue
		case now.Before(m.reportDeadline()):
			r.wakeAt(m.reportDeadline())
			continue
		default:
			why = protocol.EvictionUnresponsive
		}
		if !r.due(now, Evict) {
			return nil
		}
		lease := *m.clock.Lease()
		lease.Holder, lease.Evicted = "", why
		return &Request{Verb: Evict, Lease: &lease}
	}
	return nil
}

// plan returns the table that should replace the present one, or nil if that is right as it is.
func (r *Ring) plan(now time.Time) (next *protocol.Table, plan planner.Plan) {
	in := planner.Input{Table: r.table.UID, Generation: r.table.Generation, Partitions: r.table.Partitions}
	if limit := r.ring.Spec.MaxPartitionsPerShard; limit != nil {
		in.MaxPerShard = int(*limit)
	}
	r.cast(now, in.MaxPerShard)
	if r.table.Settling && !r.settled(now) {
		return nil, plan
	}
	in.Expected = r.expected(now)

	// Rows keep their order, so that two sharders make the same plan and leave it alone.
	in.Members = make([]planner.Member, 0, len(r.members))
	for i := range r.table.Rows {
		m := r.byUID[r.table.Rows[i].LeaseUID]
		in.Members = append(in.Members, planner.Member{Row: *m.row, Role: m.role, Report: m.clock.Lease().Report})
	}
	for _, m := range r.members {
		if m.row == nil && m.available() && len(in.Members) < protocol.MaxRows {
			lease := m.clock.Lease()
			row := protocol.Row{Shard: lease.Shard, LeaseUID: lease.UID, LeaseDuration: m.clock.Duration()}
			in.Members = append(in.Members, planner.Member{Row: row, Role: m.role})
		}
	}

	in.Overdue = !r.stepDue.IsZero() && !now.Before(r.stepDue)
	plan = planner.Next(in)
	if plan.Later == 0 {
		r.stepDue = time.Time{}
	} else if !in.Overdue {
		r.stepDue = cmp.Or(r.stepDue, now.Add(stepPatience))
		r.wakeAt(r.stepDue)
	}
	if !r.table.Settling && slices.Equal(plan.Rows, r.table.Rows) {
		return nil, plan
	}
	next = new(*r.table)
	next.Settling, next.Rows = false, plan.Rows
	return next, plan
}
