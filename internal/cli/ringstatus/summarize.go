package ringstatus

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Reading is what was read of a ring. Table and Census may be nil.
type Reading struct {
	Ring    *v1alpha1.ControllerRing
	Table   *protocol.Table
	Leases  []protocol.Lease
	Census  *Census
	Sharder Sharder
}

// Summarize returns the state of the ring at now.
func Summarize(in Reading, now time.Time) Ring {
	spec := &in.Ring.Spec
	r := Ring{
		Name: in.Ring.Name, LeaseNamespace: spec.LeaseNamespace, PartitionBy: spec.PartitionBy, Partitions: int(spec.Partitions),
		Cache:   protocol.CacheInUse(in.Ring, in.Table),
		Sharder: in.Sharder, Conditions: in.Sharder.vouchFor(in.Ring.Status.Conditions),
		Shards: []Shard{}, Moves: []Move{}, Problems: problems(in),
	}
	table := in.Table
	if !table.Serves(in.Ring) {
		table = protocol.NewTable(in.Ring)
	}

	owned, moving := partition.Set{}, map[string]partition.Set{}
	drained := protocol.Drained(in.Ring)
	for _, m := range members(table, in.Leases) {
		census := in.Census.in(table.Sides, m.row.Pool)
		shard := Shard{Name: m.row.Shard, Pool: m.row.Pool, State: m.state(table, now), Lease: protocol.LeaseName(r.Name, m.row.Shard), Partitions: census.of(m.row.Held())}
		if m.lease != nil {
			shard.Lease, shard.Version = m.lease.Name, m.lease.Report.Version
			if m.lease.Renewal != 0 {
				shard.RenewTime = new(metav1.NewTime(time.UnixMicro(m.lease.Renewal)))
			}
		}
		if shard.State.Alive() {
			shard.report, shard.faults, shard.Weight = m.lease.Report, faults(in.Ring, m.lease), m.lease.Report.WeightOrDefault()
		}
		if pinned := shard.report.Declined(table.UID, &m.row); !pinned.Empty() {
			shard.Pinned = &Pinned{Partitions: census.of(pinned), Causes: shard.report.WhyPinned()}
		}
		if _, load := shard.report.Load.Work(); shard.report.Load.Sample != 0 {
			shard.Load = new(math.Round(load*100) / 100)
		}
		shard.Cached = cachedBy(shard.report.Cached)
		r.addPlan(shard.Name, shard.report.Plan)
		shard.Drained = slices.Contains(drained, shard.Name)
		for _, fault := range shard.faults {
			r.Problems = append(r.Problems, fault.Message)
		}
		r.Shards = append(r.Shards, shard)
		for _, move := range m.moves(table, shard.State) {
			if set := move.Partitions.Ranges; !set.Empty() {
				move.Partitions, move.Pool = census.of(set), shard.Pool
				r.Moves, moving[shard.Pool] = append(r.Moves, move), moving[shard.Pool].Union(set)
			}
		}
		if shard.State.Alive() && shard.Pool == "" {
			owned = owned.Union(m.row.Held())
		}
	}
	r.addPools(table.Sides)
	census := in.Census.in(table.Sides, "")
	r.Held, r.Moving = census.of(owned.Minus(moving[""])), census.of(owned.Intersect(moving[""]))
	r.Unowned = census.of(partition.First(r.Partitions).Minus(owned))
	if in.Census != nil {
		r.Resources = append([]Resource{}, in.Census.Resources...)
	}
	return r
}

func (r *Ring) addPlan(shard, text string) {
	var parts []Part
	for line := range strings.Lines(text) {
		name, rest, _ := strings.Cut(strings.TrimSpace(line), "\t")
		if runs, why, _ := strings.Cut(rest, "\t"); name != "" {
			parts = append(parts, Part{name, runs, why})
		}
	}
	if i := slices.IndexFunc(r.Plans, func(p Plan) bool { return slices.Equal(p.Parts, parts) }); i >= 0 {
		r.Plans[i].Shards = append(r.Plans[i].Shards, shard)
	} else if parts != nil {
		r.Plans = append(r.Plans, Plan{[]string{shard}, parts})
	}
}

// cachedBy returns nil if the shard does not say, or caches nothing.
func cachedBy(report protocol.Cached) *Cached {
	if report == (protocol.Cached{}) {
		return nil
	}
	cached := &Cached{Objects: report.Objects, Whole: []WholeType{}}
	for line := range strings.Lines(report.Whole) {
		if kind, cause, _ := strings.Cut(strings.TrimSpace(line), ":"); kind != "" {
			cached.Whole = append(cached.Whole, WholeType{Type: kind, Cause: strings.TrimSpace(cause)})
		}
	}
	return cached
}

func problems(in Reading) []string {
	found := []string{}
	switch {
	case in.Table == nil:
		found = append(found, "The ring has no RingAssignment. If this lasts, check that the sharder runs.")
	case in.Table.Problem != "":
		found = append(found, "The RingAssignment is invalid, and no shard obeys it: "+in.Table.Problem+".")
	case !in.Table.Serves(in.Ring):
		found = append(found, "The RingAssignment is that of an earlier ring of this name. If this lasts, check that the sharder runs.")
	}
	if in.Ring.DeletionTimestamp != nil {
		found = append(found, "The ring is being deleted.")
	}
	if slices.ContainsFunc(in.Ring.Status.Conditions, func(c metav1.Condition) bool { return c.ObservedGeneration < in.Ring.Generation }) {
		found = append(found, "The conditions describe an earlier spec. If this lasts, check that the sharder runs.")
	}
	whole := protocol.CacheInUse(in.Ring, in.Table) == v1alpha1.CacheWhole
	for i := range in.Leases {
		switch lease := &in.Leases[i]; {
		case lease.Problem != "":
			found = append(found, fmt.Sprintf("Lease %s does not follow the protocol: %s.", lease.Name, lease.Problem))
		case lease.Ended():
		case lease.Notice() != "":
			found = append(found, "A shard has not joined: "+lease.Notice()+".")
		case whole && !lease.Report.Whole:
			found = append(found, fmt.Sprintf("Shard %s cannot serve cache Whole, and gets no partitions. Under `ringshard run` it needs labels: set spec.cache to Share.", lease.Shard))
		case lease.Report.Serves.Missing != "":
			found = append(found, fmt.Sprintf("Shard %s has no controller for %s.", lease.Shard, lease.Report.Serves.Missing))
		}
	}
	if in.Census != nil {
		found = append(found, in.Census.Problems...)
	}
	return found
}

// member is a row and its Lease. The Lease is nil if it is missing. The row is empty if there is none.
type member struct {
	row    protocol.Row
	listed bool
	lease  *protocol.Lease
}

func members(table *protocol.Table, leases []protocol.Lease) []member {
	var all []member
	for _, row := range table.Rows {
		m := member{row: row, listed: true}
		if i := slices.IndexFunc(leases, func(l protocol.Lease) bool { return l.UID == row.LeaseUID }); i >= 0 {
			m.lease = &leases[i]
		}
		all = append(all, m)
	}
	for i := range leases {
		if lease := &leases[i]; table.Row(lease.UID) == nil && lease.Notice() == "" {
			all = append(all, member{row: protocol.Row{Shard: cmp.Or(lease.Shard, lease.Name), Pool: lease.Report.Pool.Selector}, lease: lease})
		}
	}
	// By length first, so that a StatefulSet's shard-10 follows shard-9.
	slices.SortStableFunc(all, func(a, b member) int {
		return cmp.Or(len(a.row.Shard)-len(b.row.Shard), strings.Compare(a.row.Shard, b.row.Shard))
	})
	return all
}

// Overdue reports whether a Lease was last renewed more than half its duration ago. One look at a
// Lease has only its timestamp to go by, so this trusts two clocks to agree, as the sharder never does.
func Overdue(lease *protocol.Lease, now time.Time) bool {
	return now.Sub(time.UnixMicro(lease.Renewal)) > lease.Duration/2
}

func (m *member) state(table *protocol.Table, now time.Time) State {
	switch lease := m.lease; {
	case lease == nil:
		return Missing
	case lease.Ended() && lease.Evicted != "":
		return Evicted
	case lease.Problem != "":
		return Invalid
	case lease.Ended():
		return Left
	case Overdue(lease, now):
		return Silent
	case lease.Report.Leaving:
		return Leaving
	case !m.listed || lease.Report.Table != table.UID:
		return Joining
	case m.row.Held().Empty():
		return Standby
	default:
		return Active
	}
}

// Alive reports whether a shard in this state follows the table.
func (s State) Alive() bool { return s == Active || s == Standby || s == Joining || s == Leaving }

// moves returns what the member's partitions can wait for. Some of the sets are empty.
func (m *member) moves(table *protocol.Table, state State) []Move {
	name := m.row.Shard
	from := func(set partition.Set, wait Wait, message string) Move {
		return Move{From: name, Partitions: Partitions{Ranges: set}, WaitingFor: wait, Message: message}
	}
	switch {
	case state == Left, state == Evicted && m.lease.Evicted == protocol.EvictionExpired:
		return []Move{from(m.row.Held(), ForSharder, "the sharder to grant them to another shard")}
	case state == Silent:
		return []Move{from(m.row.Held(), ForLeaseExpiry, fmt.Sprintf("the sharder to evict %s, %s after its last renewal", name, m.row.LeaseDuration))}
	case !state.Alive():
		return []Move{from(m.row.Held(), ForLeaseExpiry, fmt.Sprintf("the lease duration of %s to pass, since %s may still be at work", m.row.LeaseDuration, name))}
	}

	report := &m.lease.Report
	freed, untaken := report.Freed(table.UID, &m.row), report.Untaken(table.UID, &m.row)
	draining := m.row.Releasing.Minus(freed).Minus(report.Declined(table.UID, &m.row))
	loading := report.Unopened(table.UID, &m.row).Minus(untaken)
	var unseen partition.Set
	switch {
	case report.Leaving:
		// A shard that leaves drains all it has without waiting to be asked, unless it goes in steps.
		draining = m.row.Held().Intersect(report.Held)
		freed, untaken, loading = m.row.Held().Minus(draining), partition.Set{}, partition.Set{}
		if report.Step > 0 {
			draining = draining.Minus(m.row.Granted)
		}
	case report.Table != table.UID || report.Generation < m.row.ReleasingSince:
		unseen, draining = draining, partition.Set{}
	}
	offered := draining.Intersect(m.row.Offered)
	return []Move{
		from(unseen, ForRevocation, name+" to see that they were revoked"),
		from(offered, ForDrain, fmt.Sprintf("them to be quiet on %s, which pins them otherwise (drain timeout %ds)", name, report.DrainSeconds)),
		from(draining.Minus(offered), ForDrain, fmt.Sprintf("%s to end its work in them (drain timeout %ds)", name, report.DrainSeconds)),
		from(freed, ForSharder, "the sharder to grant them to another shard"),
		{To: name, Partitions: Partitions{Ranges: untaken}, WaitingFor: ForGrant, Message: name + " to take them up"},
		{To: name, Partitions: Partitions{Ranges: loading}, WaitingFor: ForLoad, Message: name + " to list their objects"},
	}
}
