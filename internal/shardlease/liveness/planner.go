package liveness

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Planner returns the member that writes the table of an embedded ring, or nil if none can. It is the first by
// row, and then by name. Rows keep their order, so that is the eldest, whose clocks have run the longest. A pool's shards come last.
// Shards may disagree, which costs a conflict.
func (t *Tracker) Planner(now time.Time) (planner *Member) {
	rank := func(m *Member) int {
		if t.table == nil {
			return 0
		}
		if m.Row == nil {
			return len(t.table.Rows)
		}
		return slices.Index(t.table.Rows, *m.Row)
	}
	for _, m := range t.members {
		lease := m.Lease()
		if state, _ := m.StateAt(now); state != Alive || m.terminated() || lease.Problem != "" || lease.Report.Health.Fenced {
			continue
		}
		if planner == nil || cmp.Or(strings.Compare(lease.Report.Pool.Selector, planner.Lease().Report.Pool.Selector), rank(m)-rank(planner), strings.Compare(lease.Name, planner.Lease().Name)) < 0 {
			planner = m
		}
	}
	return planner
}
