package decide

import (
	"slices"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

// cacheChange is how far the table is from the mode that the ring asks for. An object can have another partition
// in each mode, so the table changes its mode only while no row has a partition.
type cacheChange int

const (
	noChange cacheChange = iota
	changeUnderWay
	// While a change waits, the shards work on in the table's mode.
	changeWaitsForLabels
	changeWaitsForShard
)

const wholeFix = "Shards under `ringshard run` need labels: set spec.cache to Share."

// cacheChange goes by the roles.
func (r *Ring) cacheChange() cacheChange {
	members := r.leases.Members()
	able := func(m *liveness.Member) bool { return r.available(m) && m.Lease().Report.Whole }
	working := func(m *liveness.Member) bool {
		return r.available(m) || m.State != liveness.Ended && m.Row != nil && !m.Row.Granted.Empty()
	}
	switch whole := protocol.CacheOf(r.ring, r.table) == v1alpha1.CacheWhole; {
	case whole == r.table.Whole:
		return noChange
	case !whole && !protocol.Ready(r.ring):
		return changeWaitsForLabels
	case whole && !slices.ContainsFunc(members, able) && slices.ContainsFunc(members, working):
		return changeWaitsForShard
	default:
		return changeUnderWay
	}
}

// explainWait says why the change has not begun.
func (r *Ring) explainWait() string {
	if r.change == changeWaitsForLabels {
		return "The shards work on with cache Whole until the objects are labelled: see the Ready condition."
	}
	var unable []*liveness.Member
	for _, m := range r.leases.Members() {
		if r.available(m) {
			unable = append(unable, m)
		}
	}
	return "The shards work on with cache Share, since none of those available can serve Whole: " + names(unable) + ". " + wholeFix
}
