package decide

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder/planner"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

// assignRoles gives each member its role in the next plan.
func (r *Ring) assignRoles(now time.Time) {
	delay := r.rebalanceDelay()
	// A rollout waits for a leaver, and so its newcomer's delay must not run out meanwhile.
	if slices.ContainsFunc(r.leases.Members(), stopping) {
		r.lastStopping = now
	}
	calm := r.alarm.Reached(now, r.lastStopping.Add(delay))

	maps.DeleteFunc(r.established, func(uid types.UID, _ bool) bool { return r.leases.Member(uid) == nil })
	clear(r.roles)
	r.unable, r.drained = nil, nil
	drained := protocol.Drained(r.ring)
	r.leases.EveryRenewal = false
	r.pooling.pruned = !r.alarm.Reached(now, r.pooling.prunedUntil)
	r.pooling.older = slices.DeleteFunc(slices.Clone(r.leases.Members()), func(m *liveness.Member) bool {
		return m.State == liveness.Ended || m.Lease().Report.Pools || !m.Lease().Report.Whole
	})
	poolsWork, inUse := r.table.Whole && !r.pooling.pruned && len(r.pooling.older) == 0, r.poolsInUse()
	for _, m := range r.leases.Members() {
		switch lease := m.Lease(); {
		case m.State == liveness.Ended:
			r.roles[m] = planner.Ended
		case m.State != liveness.Alive, lease.Report.Table != r.table.UID, lease.Namespace != r.table.LeaseNamespace:
			r.roles[m] = planner.Frozen
		case lease.Report.Leaving:
			r.roles[m] = planner.Leaving
		case slices.Contains(drained, lease.Shard):
			r.roles[m], r.drained = planner.Leaving, append(r.drained, m)
		case r.table.Whole && !lease.Report.Whole:
			r.roles[m], r.unable = planner.Leaving, append(r.unable, m)
		case lease.Report.Pool.Selector != "" && !poolsWork, m.Row != nil && m.Row.Pool != lease.Report.Pool.Selector:
			r.roles[m] = planner.Leaving
		case !lease.Report.Pools && len(inUse) > 1:
			r.roles[m] = planner.Frozen
		case r.established[lease.UID] || calm && outlasted(m, delay):
			r.roles[m], r.established[lease.UID] = planner.Active, true
		default:
			r.roles[m], r.leases.EveryRenewal = planner.Newcomer, true
		}
	}
	available := r.availableByPool()
	for _, m := range r.drained {
		// Its namespaces go first. One that it pins would otherwise lose its other partitions to nobody.
		if selector := m.Lease().Report.Pool.Selector; selector != "" && inUse.Has(selector) && available[selector] == nil {
			r.roles[m] = planner.Frozen
		}
	}
	before := r.lesser
	r.lesser = map[types.UID]lesser{}
	for _, some := range available {
		r.demoteLesser(now, some, before)
	}
}

func (r *Ring) rebalanceDelay() time.Duration {
	if d := r.ring.Spec.RebalanceDelay; d != nil {
		return d.Duration
	}
	return 0
}

func (r *Ring) available(m *liveness.Member) bool {
	return r.roles[m] == planner.Active || r.roles[m] == planner.Newcomer
}

// outlasted reports whether the member was seen renewing after it had been there for d. The mere
// passing of time would also let in a replica that crashed right after it joined.
func outlasted(m *liveness.Member, d time.Duration) bool {
	return !m.Renewed().Before(m.Joined.Add(d))
}

// stopping reports whether the member is leaving, and works on in partitions that wait for their step.
func stopping(m *liveness.Member) bool {
	report := &m.Lease().Report
	return m.State == liveness.Alive && report.Leaving && report.Step > 0 && m.Row != nil && !m.Row.Granted.Empty()
}
