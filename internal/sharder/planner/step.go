package planner

import "k8s.io/apimachinery/pkg/types"

// step bounds what one plan revokes. Nobody works in a partition from its revocation until it has been
// listed, so a large move is made in steps, each when the one before has arrived.
type step struct {
	// moving is the number of partitions that were on their way before this plan.
	moving  int
	overdue bool
	// taken and later count the partitions that are revoked now, and those that have to wait.
	taken, later int
}

// take returns how many of a shard's n surplus partitions to revoke now. size is the step that the
// shard asks for.
func (s *step) take(n, size int) int {
	if size == 0 {
		return n
	}
	now := 0
	switch {
	case s.moving > size/4 && !s.overdue:
		// A few slow reconciles do not hold up the rest.
	case s.taken == 0:
		// Equal steps keep the longest one short.
		now = divideUp(n, max(1, divideUp(n, size)))
	case s.taken+n <= size:
		// Each shard that gives may cost the taker a list, so a second joins only to be done at once.
		now = n
	}
	s.taken, s.later = s.taken+now, s.later+n-now
	return now
}

func divideUp(a, b int) int { return (a + b - 1) / b }

// follow counts the partitions of the members that are draining, or have yet to open.
func (s *step) follow(table types.UID, members []*taker) {
	for _, m := range members {
		s.moving += m.row.Releasing.Len() + m.report.Unopened(table, m.row).Len()
	}
}
