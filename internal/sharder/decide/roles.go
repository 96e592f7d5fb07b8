package decide

import (
	"slices"
	"time"

	"github.com/ringshard/ringshard/internal/sharder/planner"
	"github.com/ringshard/ringshard/internal/shardlease"
)

// cast gives each member its role in the next plan.
func (r *Ring) cast(now time.Time, maxPerShard int) {
	var delay time.Duration
	if d := r.ring.Spec.RebalanceDelay; d != nil {
		delay = d.Duration
	}
	// A rollout waits for a leaver, and so its newcomer's delay must not run out meanwhile.
	if slices.ContainsFunc(r.members, (*member).lingers) {
		r.lingered = now
	} else if until := r.lingered.Add(delay); now.Before(until) {
		r.wakeAt(until)
	}
	var onProbation []*member
	room := 0
	for _, m := range r.members {
		lease := m.clock.Lease()
		switch {
		case m.state == shardlease.Ended:
			m.role = planner.Ended
		case m.state != shardlease.Alive, lease.Report.Table != r.table.UID, lease.Namespace != r.table.LeaseNamespace:
			m.role = planner.Frozen
		case lease.Report.Leaving:
			m.role = planner.Leaving
		case r.onProbation(m):
			m.role = planner.Frozen
			onProbation = append(onProbation, m)
		case m.established || m.outlasted(delay) && !now.Before(r.lingered.Add(delay)):
			m.role, m.established = planner.Active, true
		default:
			m.role = planner.Newcomer
		}
		if m.available() {
			room += maxPerShard
			if maxPerShard == 0 {
				room = r.table.Partitions
			}
		}
	}
	// A shard that keeps failing is still better than none.
	if room < r.table.Partitions {
		for _, m := range onProbation {
			m.role = planner.Newcomer
		}
	}
}

func (m *member) available() bool { return m.role == planner.Active || m.role == planner.Newcomer }

func (r *Ring) onProbation(m *member) bool {
	return !m.established && !m.holds() && !m.outlasted(r.history.probation(m.clock.Lease().Shard))
}

// expected returns the number of successors that have been standing by, and can join any moment.
func (r *Ring) expected(now time.Time) (n int) {
	for i := range r.history {
		past := &r.history[i]
		if !now.Before(past.heirUntil) {
			continue
		}
		if slices.ContainsFunc(r.members, func(m *member) bool { return m.available() && m.clock.Lease().Shard == past.shard }) {
			past.heirUntil = time.Time{}
			continue
		}
		r.wakeAt(past.heirUntil)
		n++
	}
	return n
}
