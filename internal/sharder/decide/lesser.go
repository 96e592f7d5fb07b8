package decide

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder/planner"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

// lesser is a shard that serves fewer of the ring's main resources than another of its pool that is available.
type lesser struct {
	since time.Time
	// overdue says that its grace has run out. It stays so, however many shards come and go.
	overdue bool
}

// demoteLesser lets the lesser shards keep their share by weight at most, and after a grace takes that too. The grace
// is two lease durations for each of them that a better shard must stand in for, so that the first new
// shard of a rolling update is not handed the whole ring just before its peers arrive.
func (r *Ring) demoteLesser(now time.Time, available []*liveness.Member, before map[types.UID]lesser) {
	// best is the highest count, and current that among the shards with the latest spec.
	var best int32
	var current protocol.Serves
	var saying []*liveness.Member
	weights := 0
	for _, m := range available {
		if serves := m.Lease().Report.Serves; serves != (protocol.Serves{}) {
			saying, best = append(saying, m), max(best, serves.Count)
			weights += m.Lease().Report.WeightOrDefault()
			if serves.Generation > current.Generation || serves.Generation == current.Generation && serves.Count > current.Count {
				current = serves
			}
		}
	}

	// Shards take up a new spec one by one. A verdict changes only if both counts agree, or it would flap.
	others := len(r.lesser)
	for _, m := range saying {
		count := m.Lease().Report.Serves.Count
		if l, was := before[m.Lease().UID]; was && count < best {
			r.lesser[m.Lease().UID] = l
		} else if count < current.Count {
			r.lesser[m.Lease().UID] = lesser{since: now}
		}
	}

	worse := len(r.lesser) - others
	better := len(saying) - worse // The one with the best count is among them.
	for _, m := range saying {
		l, is := r.lesser[m.Lease().UID]
		if !is {
			continue
		}
		grace := 2 * m.Duration() * time.Duration((worse+better-1)/better)
		l.overdue = l.overdue || r.alarm.Reached(now, l.since.Add(grace))
		r.lesser[m.Lease().UID] = l
		switch fair := (r.table.Partitions*m.Lease().Report.WeightOrDefault() + weights - 1) / weights; {
		case l.overdue:
			r.roles[m] = planner.Leaving
		case m.Row == nil || m.Row.Granted.Len() <= fair:
			r.roles[m] = planner.Frozen
		}
	}
}
