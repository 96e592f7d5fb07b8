package decide

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/sharder/planner"
	"github.com/ringshard/ringshard/internal/shardlease/liveness"
)

const (
	// Shards start together if each joins within together of the last. The first waits for mostWaits such gaps at most.
	together, mostWaits = 2 * time.Second, 3
	// lately is how many lease durations a pin is remembered for, and a number of shards must stand to be the usual one.
	lately = 4
)

// arrivals is what a ring remembers so that little gets pinned in the wrong place. It decides only when and where
// free partitions go, so a sharder that has just come may do without.
type arrivals struct {
	// begun says that a shard has had partitions since the ring was last without shards.
	begun bool
	// pinned is when a shard last reported pins, and occupied are the partitions that had objects.
	pinned   time.Time
	occupied partition.Set
	// size is the number of available shards, which it has been since resized. usual is the last that stood.
	size, usual int
	resized     time.Time
	// vacancies are the shards that are stopping or have stopped, the latest last.
	vacancies []vacancy
}

type vacancy struct {
	lease      types.UID
	partitions partition.Set
	until      time.Time
}

// expect sets what the plan keeps for shards that are about to join, and what it must place with care.
func (r *Ring) expect(now time.Time, a *arrivals, available int, gathering bool, in *planner.Input) {
	memory := lately * r.leases.LongestDuration()
	if now.Sub(a.resized) >= memory {
		a.usual = a.size
	}
	if a.size != available {
		a.size, a.resized = available, now
	}
	a.begun = a.begun && available > 0 ||
		slices.ContainsFunc(in.Members, func(m planner.Member) bool { return m.Role != planner.Ended && !m.Row.Held().Empty() })
	if slices.ContainsFunc(in.Members, func(m planner.Member) bool { return m.Report.Pins != "" || !m.Report.Pinned.Empty() }) {
		a.pinned = now
	}

	if now.Sub(a.pinned) < memory {
		a.noteObjects(in.Members)
		in.Lasting, in.Withheld = a.occupied, r.keptForReplacements(now, a, in.Members)
	} else {
		a.occupied, a.vacancies = partition.Set{}, nil
	}
	if !a.begun && gathering {
		in.Withheld = partition.First(in.Partitions)
	}
}

// gathering reports whether more shards may be starting with those that have yet to begin, in any pool. The first
// would begin work everywhere, and pin it.
func (r *Ring) gathering(now time.Time) bool {
	available := slices.DeleteFunc(slices.Clone(r.leases.Members()), func(m *liveness.Member) bool {
		return !r.available(m) || r.pool(m.Lease().Report.Pool.Selector).arrivals.begun
	})
	if !slices.ContainsFunc(available, func(m *liveness.Member) bool { return m.Lease().Report.Offers }) {
		return false
	}
	gap := min(together, r.rebalanceDelay())
	first, last := available[0].Joined, available[len(available)-1].Joined
	return !r.alarm.Reached(now, first.Add(mostWaits*gap)) && !r.alarm.Reached(now, last.Add(gap))
}

func (a *arrivals) noteObjects(members []planner.Member) {
	for i := range members {
		load := &members[i].Report.Load
		objects := load.Objects.Of(load.Partitions)
		a.occupied = a.occupied.Minus(load.Partitions)
		for p := range load.Partitions.All() {
			if objects[0] > 0 {
				a.occupied.Add(p)
			}
			objects = objects[1:]
		}
	}
}

// keptForReplacements returns the partitions of the shards that stopped last, for as many as the ring is short of its usual
// number. They wait for a lease duration at most, which is what a crash would cost them.
func (r *Ring) keptForReplacements(now time.Time, a *arrivals, members []planner.Member) (kept partition.Set) {
	for i := range members {
		row := &members[i].Row
		if members[i].Report.Leaving && !slices.ContainsFunc(a.vacancies, func(v vacancy) bool { return v.lease == row.LeaseUID }) {
			a.vacancies = append(a.vacancies, vacancy{row.LeaseUID, row.Held(), now.Add(row.LeaseDuration)})
		}
	}
	short := a.usual - a.size
	for i := range slices.Backward(a.vacancies) {
		if v := &a.vacancies[i]; short > 0 && !r.alarm.Reached(now, v.until) {
			kept, short = kept.Union(v.partitions), short-1
		} else {
			v.until = time.Time{}
		}
	}
	a.vacancies = slices.DeleteFunc(a.vacancies, func(v vacancy) bool { return v.until.IsZero() && r.table.Row(v.lease) == nil })
	return kept
}
