// Package balance decides which partitions move for their load. It does no I/O and is told the time.
//
// It decides in rounds. A round is one write of the table, which gives rows a Share and Incoming
// partitions; the planner carries it out. So all that another sharder needs is in the table, and safety
// does not rest on anything here. A shard that reports no load takes no part, and keeps its share by weight.
package balance

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ringshard/ringshard/internal/ring/partition"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/internal/sharder/planner"
)

const (
	// A round begins when a shard's load is above tolerance times its fair part, and takes all down to aim.
	// The gap between the two keeps another from following.
	tolerance, aim = 1.1, 1.05
	// A shard that has been left as it is for standingSamples has a wider tolerance. Otherwise a steady
	// load that is just below the first would be moved some day, by noise.
	standingSamples, standingTolerance = 20, 1.14
	// negligible is the load, in workers, that is not worth a move.
	negligible = 0.05
	// A decision rests on fewestSamples of each shard, or on more where those are too noisy to tell.
	fewestSamples, mostSamples = 8, 128
)

// Balancer follows the load of one ring. The zero value is ready for use.
type Balancer struct {
	series map[types.UID]*series
	// fresh says that there is a sample which no decision has seen.
	fresh bool
	// moving says that a round is under way.
	moving bool
	rounds rounds
	tooHot partition.Set
	stuck  partition.Set
}

// Observe takes the members' latest samples. It reports whether any shard has been at work lately, and so
// whether it is worth calling again soon.
func (b *Balancer) Observe(now time.Time, members []planner.Member) (working bool) {
	before, wasMoving := b.series, b.moving
	b.series, b.moving = make(map[types.UID]*series, len(members)), false
	for i := range members {
		m := &members[i]
		b.moving = b.moving || !m.Row.Incoming.Empty()
		working = working || m.Report.Load.Busy != ""
		if m.Report.Load.Sample == 0 || m.Row.Granted.Empty() {
			continue
		}
		s := before[m.Row.LeaseUID]
		if s == nil {
			s = &series{}
		}
		b.series[m.Row.LeaseUID] = s
		b.fresh = s.add(m.Row.Granted, &m.Report.Load) || b.fresh
		working = working || !s.idle()
	}
	b.rounds.follow(now, b.moving && !wasMoving)
	if !working {
		b.tooHot, b.stuck = partition.Set{}, partition.Set{}
	}
	return working
}

// TooHot returns the partitions that each have more load than any shard should.
func (b *Balancer) TooHot() partition.Set { return b.tooHot }

// Stuck returns the pinned partitions of each shard that is overloaded by those alone.
func (b *Balancer) Stuck() partition.Set { return b.stuck }

// Round returns the rows that begin a round, or nil. It is for the input that was last observed, and
// only if the planner leaves that as it is.
func (b *Balancer) Round(in *planner.Input) []protocol.Row {
	members, samples := b.takingPart(in)
	if !b.fresh || samples < fewestSamples {
		return nil
	}
	b.fresh = false
	v := newView(b, members, in)
	work := v.work(min(samples, 2*fewestSamples), 0)
	b.tooHot, b.stuck = v.tooHot(work, b.tooHot), v.stuck(work, b.stuck)
	for n := b.rounds.samples(); n <= samples; n *= 2 {
		im := v.imbalance(n)
		if b.rounds.gaveUpOn(im) {
			continue
		}
		if sets := v.better(n, im.total); sets != nil && b.rounds.allow(im) {
			return rowsOf(in, members, sets)
		}
	}
	if samples < b.rounds.samples() {
		return nil
	}
	sets, moved := v.withoutNeighbours(work, b.tooHot, b.rounds.neighbours, in.Whole)
	if sets == nil {
		return nil
	}
	b.rounds.proposedNeighbours = moved
	return rowsOf(in, members, sets)
}

// takingPart returns the members to balance and the samples that all of them have, or none while
// partitions are moving or about to.
func (b *Balancer) takingPart(in *planner.Input) (members []*planner.Member, samples int) {
	samples = mostSamples
	for i := range in.Members {
		m := &in.Members[i]
		unsteady := m.Role == planner.Newcomer || m.Role != planner.Active && m.Row.Granted != m.Report.Declined(in.Table, &m.Row)
		if unsteady || b.moving || !m.Row.Releasing.Empty() || !m.Report.Unopened(in.Table, &m.Row).Empty() {
			return nil, 0
		}
		if s := b.series[m.Row.LeaseUID]; s != nil && m.Role == planner.Active {
			members, samples = append(members, m), min(samples, len(s.samples))
		}
	}
	if len(members) < 2 {
		b.tooHot, b.stuck = partition.Set{}, partition.Set{}
		return nil, 0
	}
	return members, samples
}

func rowsOf(in *planner.Input, members []*planner.Member, sets []partition.Set) []protocol.Row {
	next := make(map[types.UID]partition.Set, len(members))
	for i, m := range members {
		next[m.Row.LeaseUID] = sets[i]
	}
	rows := make([]protocol.Row, len(in.Members))
	for i := range in.Members {
		rows[i] = in.Members[i].Row
		set := next[rows[i].LeaseUID]
		rows[i].Share, rows[i].Incoming = set.Len(), set.Minus(rows[i].Granted)
	}
	return rows
}
