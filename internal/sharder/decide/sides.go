package decide

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

// pooling is what the latest plan has found of namespaces.
type pooling struct {
	// older are the shards that would work in every namespace, and cannot read a table in which a pool has partitions.
	older       []*liveness.Member
	pruned      bool
	prunedUntil time.Time
	// moving are on their way to another side, and pinned says for each that cannot go who keeps it and why.
	moving, pinned []string
	// problems keep namespaces from the pools that select them.
	problems []string
}

// poolsInUse returns those that have a namespace, and "".
func (r *Ring) poolsInUse() sets.Set[string] {
	inUse := sets.New("")
	for _, side := range r.table.Sides.All() {
		inUse.Insert(side.Pool)
	}
	return inUse
}

// matches returns the pool of each namespace that one with an available shard selects.
func (r *Ring) matches() map[string]string {
	pools, available, more := map[string]string{}, r.availableByPool(), 0
	var shared []string
	for _, selector := range slices.Sorted(maps.Keys(available)) {
		var latest protocol.Pool
		for i, m := range available[selector] {
			if says := m.Lease().Report.Pool; i == 0 || protocol.After(says.Version, latest.Version) {
				latest = says
			}
		}
		more += latest.More
		for _, name := range latest.Matches.List() {
			other, twice := pools[name]
			if !twice || r.table.Sides.Of(name).Pool == selector {
				pools[name] = selector
			}
			if twice {
				shared = append(shared, fmt.Sprintf("%.63s (%.100s and %.100s)", name, other, selector))
			}
		}
	}
	problem := func(format string, args ...any) {
		r.pooling.problems = append(r.pooling.problems, fmt.Sprintf(format, args...))
	}
	if len(shared) > 0 {
		problem("These namespaces match two pools, and are reconciled by one: %s. Change their labels, or a RINGSHARD_POOL.", list(shared))
	}
	if n := len(pools) + more; n > protocol.MaxPooled {
		problem("The pools select %d namespaces, and can have %d. The ordinary shards reconcile the rest. Narrow a RINGSHARD_POOL.", n, protocol.MaxPooled)
	}
	if r.pooling.pruned {
		problem("Pools get no namespaces, since the CRD of RingAssignment is older than the sharder. Apply the new CRDs.")
	}
	if len(r.pooling.older) > 0 && slices.ContainsFunc(r.leases.Members(), func(m *liveness.Member) bool { return m.Lease().Report.Pool.Selector != "" }) {
		problem("Pools get no namespaces while these shards, whose Ringshard knows no pools, are in the ring: %s. Upgrade them.", names(r.pooling.older))
	}
	return pools
}

// planSides returns the sides for a table with these rows, which are the present ones if nothing changes. A namespace
// is offered to all shards of its side, and changes sides when each has let go of it. If one declines, all keep it.
func (r *Ring) planSides(rows []protocol.Row) *protocol.Sides {
	r.pooling.moving, r.pooling.pinned, r.pooling.problems = nil, nil, nil
	wanted, generation := r.matches(), r.table.Generation+1
	if len(wanted) == 0 && r.table.Sides == nil {
		return nil
	}
	next := *r.table
	next.Rows, next.Sides = rows, &protocol.Sides{Named: map[string]protocol.Side{}, Since: r.table.Sides.Changed(), Unaccounted: r.table.Sides.Lost()}
	sides, present := next.Sides.Named, maps.Collect(r.table.Sides.All())
	maps.Copy(sides, present)

	// mute are the sides with a shard that cannot answer, and unready the pools that have yet to hold every partition.
	mute, unready, pins := sets.New[string](), map[string]bool{}, map[string][]*liveness.Member{}
	// arriving have a shard whose report may not cover what the last side of a namespace wrote.
	arriving := sets.New[string]()
	for i := range rows {
		m := r.leases.Member(rows[i].LeaseUID)
		if report := &m.Lease().Report; rows[i].Held().Empty() {
			continue
		} else if m.State != liveness.Alive || !report.Pools {
			mute.Insert(rows[i].Pool)
		} else if !report.Leaving {
			if report.Arriving(r.table) {
				arriving.Insert(rows[i].Pool)
			}
			for _, name := range report.Namespaces.Pinned.List() {
				pins[name] = append(pins[name], m)
			}
		}
	}
	for selector := range r.pools {
		unready[selector] = selector != "" && !next.Unheld(selector).Empty()
	}

	for _, name := range sets.List(sets.KeySet(wanted).Union(sets.KeySet(sides))) {
		side, named := sides[name]
		switch to := wanted[name]; {
		case to == side.Pool, !named && len(sides) >= protocol.MaxPooled:
			side.ReleasingSince = 0
		case pins[name] != nil:
			why := fmt.Sprintf("%.63s (on %s, by %.400s)", name, names(pins[name]), pins[name][0].Lease().Report.Namespaces.Pins)
			side.ReleasingSince, r.pooling.pinned = 0, append(r.pooling.pinned, why)
		case mute.Has(side.Pool), unready[to], side.ReleasingSince == 0 && arriving.Has(side.Pool):
			side.ReleasingSince, r.pooling.moving = 0, append(r.pooling.moving, name)
		default:
			side.ReleasingSince, r.pooling.moving = cmp.Or(side.ReleasingSince, generation), append(r.pooling.moving, name)
		}
		if sides[name] = side; side == (protocol.Side{}) {
			delete(sides, name)
		}
	}

	r.changeSides(&next, wanted)
	if maps.Equal(sides, present) && next.Sides.Since == r.table.Sides.Changed() {
		return r.table.Sides
	}
	return next.Sides
}

// changeSides completes the moves that every shard of the old side has answered.
func (r *Ring) changeSides(next *protocol.Table, wanted map[string]string) {
	sides, unreleased, accounted := next.Sides, sets.New[string](), map[string]partition.Set{}
	for i := range next.Rows {
		row, report := &next.Rows[i], &r.leases.Member(next.Rows[i].LeaseUID).Lease().Report
		if maps.Copy(unreleased, report.Unreleased(next, row)); !report.Leaving {
			accounted[row.Pool] = accounted[row.Pool].Union(report.Accounted.Intersect(row.Held()))
		}
	}
	for name, side := range sides.Named {
		if side.ReleasingSince == 0 || unreleased.Has(name) {
			continue
		}
		if sides.Since = r.table.Generation + 1; accounted[side.Pool].Len() < next.Partitions {
			sides.Unaccounted = sides.Since
		}
		if sides.Named[name] = (protocol.Side{Pool: wanted[name]}); wanted[name] == "" {
			delete(sides.Named, name)
		}
	}
}

// accountForSides adds to the next table what the new side of a namespace must have seen.
func (r *Ring) accountForSides(next *protocol.Table) {
	overflown := next.Written == "" && r.table.Written != ""
	if next.Sides.Changed() != r.table.Sides.Changed() {
		next.Accounted = partition.Set{} // The partitions have other objects now.
		for i := range next.Rows {
			next.Written = next.Written.Merge(r.leases.Member(next.Rows[i].LeaseUID).Lease().Report.Written)
		}
	}
	if next.Sides != nil && (len(next.Written) > protocol.MaxWritten || overflown) {
		next.Written, next.Sides = "", new(*next.Sides)
		next.Sides.Unaccounted = r.table.Generation + 1
	}
}

// reason returns what keeps the ring from being Balanced, if anything. arriving are shards that have yet to work in a namespace.
func (p *pooling) reason(arriving []string) (reason, message string) {
	switch {
	case len(p.moving) > 0:
		return ReasonNamespacesMoving, "These namespaces are changing pools: " + list(p.moving) + "."
	case len(arriving) > 0:
		return ReasonNamespacesMoving, "Namespaces have changed pools, and wait for a report from: " + list(arriving) + "."
	case len(p.pinned) > 0:
		return ReasonPinned, "A shard has declined to give up a namespace."
	case len(p.problems) > 0:
		return ReasonPoolProblem, "Not every namespace is in the pool that selects it."
	default:
		return "", ""
	}
}

// explain ends the Balanced message.
func (p *pooling) explain() (text string) {
	if len(p.pinned) > 0 {
		text = " These namespaces should change pools, and are reconciled where they are: " + list(p.pinned) + ". Deleting those pods together always frees them."
	}
	return strings.TrimRight(text+" "+strings.Join(p.problems, " "), " ")
}
