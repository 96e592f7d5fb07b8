package decide

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder/balance"
	"github.com/ringshard/ringshard/internal/sharder/planner"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

// prunedRetry is how long pools get no rows after the API server has dropped their field, as it does with an older CRD.
const prunedRetry = time.Minute

// pool is what is remembered of the shards that have one selector. They divide all partitions among themselves.
type pool struct {
	arrivals arrivals
	balancer balance.Balancer
	// withheld are the partitions that the latest plan kept for shards that are about to join.
	withheld partition.Set
}

func (r *Ring) pool(selector string) *pool {
	if r.pools[selector] == nil {
		r.pools[selector] = &pool{}
	}
	return r.pools[selector]
}

func inPool(row protocol.Row) bool { return row.Pool != "" }

func (r *Ring) availableByPool() map[string][]*liveness.Member {
	available := map[string][]*liveness.Member{}
	for _, m := range r.leases.Members() {
		if selector := m.Lease().Report.Pool.Selector; r.available(m) {
			available[selector] = append(available[selector], m)
		}
	}
	return available
}

// planPools plans each pool as a ring of its own. The rows keep the members' order.
func (r *Ring) planPools(now time.Time, ring planner.Input, members []planner.Member) (all planner.Plan) {
	byPool, available := map[string][]planner.Member{"": nil}, r.availableByPool()
	for i := range members {
		byPool[members[i].Row.Pool] = append(byPool[members[i].Row.Pool], members[i])
	}
	maps.DeleteFunc(r.pools, func(selector string, _ *pool) bool { return selector != "" && byPool[selector] == nil })
	rows, gathering := map[types.UID]protocol.Row{}, r.gathering(now)
	for selector, some := range byPool {
		p, in := r.pool(selector), ring
		in.Members = some
		stored := slices.DeleteFunc(slices.Clone(r.table.Rows), func(row protocol.Row) bool { return row.Pool != selector })
		if r.expect(now, &p.arrivals, len(available[selector]), gathering, &in); selector != "" {
			in.MaxPerShard, in.Recall = 0, in.Recall || len(r.pooling.older) > 0
			// A row that had lost its pool on the way would share its partitions with an ordinary one.
			if len(stored) == 0 {
				in.Withheld = partition.First(in.Partitions)
			}
		}
		plan := planner.Next(in)
		atRest := !in.Recall && !r.table.Settling && plan.Later == 0 && slices.Equal(plan.Rows, stored)
		if balanced := r.balance(now, &p.balancer, &in, atRest); balanced != nil {
			plan.Rows = balanced
		}
		for _, row := range plan.Rows {
			rows[row.LeaseUID] = row
		}
		p.withheld, all.Deferred, all.Later, all.Stuck = in.Withheld, all.Deferred+plan.Deferred, all.Later+plan.Later, all.Stuck+plan.Stuck
	}
	for i := range members {
		if row, stays := rows[members[i].Row.LeaseUID]; stays {
			all.Rows = append(all.Rows, row)
		}
	}
	return all
}
